#include "server/storage/text_coder.h"

#include <array>

#include "server/base/status.h"
#include "server/storage/put_ids.h"

namespace gpuagg::engine::table {
namespace {

constexpr int32_t kUnseen = -1;
constexpr int32_t kQueued = -2;

// Strings that are looked up together.
struct Queue {
  // `target` says what the code is wanted for.
  void Add(absl::string_view text, size_t target) {
    texts[size] = text;
    targets[size++] = static_cast<uint32_t>(target);
  }

  // Writes each string's code at its target's index.
  template <typename Code>
  absl::Status Run(TextDictionary& dictionary, Code* by_target) const {
    std::array<int32_t, ColumnSlice::kMaxRows> codes;
    RETURN_IF_ERROR(dictionary.CodeAll({texts.data(), size}, codes));
    for (size_t i = 0; i < size; ++i) by_target[targets[i]] = codes[i];
    return absl::OkStatus();
  }

  size_t size = 0;
  std::array<absl::string_view, ColumnSlice::kMaxRows> texts;
  std::array<uint32_t, ColumnSlice::kMaxRows> targets;
};

}  // namespace

void TextCoder::StartBatch(const ColumnView& column) {
  entry_codes_.assign(column.has_dictionary ? column.strings.size() : 0, kUnseen);
  entry_hashes_.clear();
}

absl::Status TextCoder::Code(const ColumnView& column, size_t first, TextDictionary& dictionary,
                             ColumnSlice& slice) {
  if (column.has_dictionary) return CodeEntries(column, first, dictionary, slice);
  Queue queue;
  for (size_t i = 0, rows = slice.rows; i < rows; ++i) {
    slice.values[i] = 0;
    if (slice.is_valid[i] != 0) queue.Add(column.strings[first + i], i);
  }
  return queue.Run(dictionary, slice.values.data());
}

absl::Status TextCoder::CodeEntries(const ColumnView& column, size_t first,
                                    TextDictionary& dictionary, ColumnSlice& slice) {
  const size_t rows = slice.rows;
  Queue queue;
  for (size_t i = 0; i < rows; ++i) {
    const auto entry = ElementAt<int32_t>(column.values, first + i);
    if (slice.is_valid[i] == 0 || entry_codes_[entry] != kUnseen) continue;
    entry_codes_[entry] = kQueued;
    queue.Add(column.strings[entry], entry);
  }
  RETURN_IF_ERROR(queue.Run(dictionary, entry_codes_.data()));
  for (size_t i = 0; i < rows; ++i) {
    slice.values[i] =
        slice.is_valid[i] == 0 ? 0 : entry_codes_[ElementAt<int32_t>(column.values, first + i)];
  }
  return absl::OkStatus();
}

void TextCoder::Hash(const ColumnView& column, size_t first, const ColumnSlice& slice,
                     uint64_t seed, uint64_t* hashes) {
  entry_hashes_.resize(entry_codes_.size());
  for (size_t i = 0, rows = slice.rows; i < rows; ++i) {
    if (slice.is_valid[i] == 0) {
      hashes[i] = 0;
    } else if (!column.has_dictionary) {
      hashes[i] = StableHash(column.strings[first + i], seed);
    } else {
      const auto entry = ElementAt<int32_t>(column.values, first + i);
      uint64_t& hash = entry_hashes_[entry];
      if (hash == 0) hash = StableHash(column.strings[entry], seed);
      hashes[i] = hash;
    }
  }
}

}  // namespace gpuagg::engine::table
