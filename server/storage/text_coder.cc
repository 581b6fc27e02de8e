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

absl::StatusOr<TextCoder> TextCoder::Make(HostMemory& memory, const ColumnView& column,
                                          TextDictionary& dictionary,
                                          std::optional<uint64_t> seed) {
  const size_t entries = column.strings.size();
  const bool keeps_hashes = seed.has_value() && column.has_dictionary;
  Charge charge(memory);
  RETURN_IF_ERROR(charge.Add(entries * (sizeof(int32_t) + (keeps_hashes ? sizeof(uint64_t) : 0))));
  TextCoder coder(column, dictionary, seed.value_or(0), std::move(charge));
  coder.codes_ = std::make_unique_for_overwrite<int32_t[]>(entries);
  if (keeps_hashes) coder.hashes_ = std::make_unique_for_overwrite<uint64_t[]>(entries);
  return coder;
}

size_t TextCoder::parts() const { return DivideUp(column_.strings.size(), kEntriesPerPart); }

void TextCoder::LookUp(size_t part) {
  const size_t first = part * kEntriesPerPart;
  const size_t count = std::min(kEntriesPerPart, column_.strings.size() - first);
  std::array<absl::string_view, kEntriesPerPart> texts;
  for (size_t i = 0; i < count; ++i) texts[i] = column_.strings[first + i];
  dictionary_->FindAll({texts.data(), count}, {&codes_[first], count});
  if (hashes_ == nullptr) return;
  for (size_t i = 0; i < count; ++i) hashes_[first + i] = StableHash(texts[i], seed_);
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
  RETURN_IF_ERROR(dictionary_->CodeAll({texts.data(), missed}, codes));
  for (size_t i = 0; i < missed; ++i) {
    codes_[EntryOf(first + missed_rows[i])] = codes[i];
    slice.values[missed_rows[i]] = codes[i];
  }
  return absl::OkStatus();
}

void TextCoder::AddHashes(size_t first, const ColumnSlice& slice, std::span<uint64_t> sums) const {
  const size_t entries = column_.strings.size();
  for (size_t i = 0, rows = slice.rows; i < rows; ++i) {
    const size_t entry = EntryOf(first + i);
    if (slice.is_valid[i] == 0 || entry >= entries) continue;
    sums[i] += hashes_ != nullptr ? hashes_[entry] : StableHash(column_.strings[entry], seed_);
  }
}

}  // namespace gpuagg::engine::table
