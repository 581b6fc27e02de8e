#include "server/storage/text_coder.h"

#include <algorithm>
#include <array>
#include <span>

#include "server/base/integers.h"
#include "server/base/status.h"
#include "server/storage/put_ids.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kEntriesPerPart = 1024;

}  // namespace

TextCoder::TextCoder(const ColumnView& column, TextDictionary& dictionary,
                     std::optional<uint64_t> seed)
    : column_(column),
      dictionary_(dictionary),
      seed_(seed),
      codes_(column.strings.size()),
      hashes_(seed ? column.strings.size() : 0) {}

size_t TextCoder::parts() const { return DivideUp(codes_.size(), kEntriesPerPart); }

void TextCoder::LookUp(size_t part) {
  const size_t first = part * kEntriesPerPart;
  const size_t count = std::min(kEntriesPerPart, codes_.size() - first);
  std::array<absl::string_view, kEntriesPerPart> texts;
  for (size_t i = 0; i < count; ++i) texts[i] = column_.strings[first + i];
  dictionary_.FindAll({texts.data(), count}, std::span(codes_).subspan(first));
  if (!seed_) return;
  for (size_t i = 0; i < count; ++i) hashes_[first + i] = StableHash(texts[i], *seed_);
}

absl::Status TextCoder::Code(size_t first, ColumnSlice& slice) {
  std::array<uint16_t, ColumnSlice::kMaxRows> missed_rows;
  size_t missed = 0;
  for (size_t i = 0, rows = slice.rows; i < rows; ++i) {
    const int32_t code = slice.is_valid[i] != 0 ? codes_[EntryOf(first + i)] : 0;
    slice.values[i] = code;
    missed_rows[missed] = static_cast<uint16_t>(i);
    missed += code == TextDictionary::kAbsent ? 1 : 0;
  }
  if (missed == 0) return absl::OkStatus();

  std::array<absl::string_view, ColumnSlice::kMaxRows> texts;
  std::array<int32_t, ColumnSlice::kMaxRows> codes;
  for (size_t i = 0; i < missed; ++i) texts[i] = column_.strings[EntryOf(first + missed_rows[i])];
  RETURN_IF_ERROR(dictionary_.CodeAll({texts.data(), missed}, codes));
  for (size_t i = 0; i < missed; ++i) {
    codes_[EntryOf(first + missed_rows[i])] = codes[i];
    slice.values[missed_rows[i]] = codes[i];
  }
  return absl::OkStatus();
}

void TextCoder::Hash(size_t first, const ColumnSlice& slice, uint64_t* hashes) const {
  for (size_t i = 0, rows = slice.rows; i < rows; ++i) {
    hashes[i] = slice.is_valid[i] != 0 ? hashes_[EntryOf(first + i)] : 0;
  }
}

}  // namespace gpuagg::engine::table
