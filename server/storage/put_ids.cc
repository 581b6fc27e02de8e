#include "server/storage/put_ids.h"

// Inlined, the hash of a word is a few instructions.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace gpuagg::engine::table {
namespace {

[[gnu::flatten]] inline uint64_t HashWord(uint64_t word, uint64_t seed) {
  return XXH3_64bits_withSeed(&word, sizeof word, seed);
}

}  // namespace

uint64_t StableHash(absl::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

RowsDigest::RowsDigest(const Schema& schema) {
  columns_.reserve(schema.size());
  for (const Field& field : schema) {
    columns_.push_back({StableHash(field.name), field.type.is_text()});
  }
}

void RowsDigest::AddValues(size_t column, size_t first, const ColumnSlice& slice,
                           std::span<const absl::string_view> strings) {
  const uint64_t seed = columns_[column].seed;
  uint64_t* const rows = rows_.data() + first;
  const size_t count = slice.rows;
  // A NULL adds nothing.
  if (columns_[column].is_text) {
    std::vector<uint64_t>& hashes = columns_[column].string_hashes;
    while (hashes.size() < strings.size()) {
      hashes.push_back(StableHash(strings[hashes.size()], seed));
    }
    for (size_t i = 0; i < count; ++i) {
      if (slice.is_valid[i] != 0) rows[i] += hashes[slice.values[i]];
    }
  } else if (slice.is_wide) {
    // A value that fits one word has the same hash in any slice.
    for (size_t i = 0; i < count; ++i) {
      const uint64_t extra = slice.high_words[i] ^ slice.values[i] >> 63;
      rows[i] +=
          HashWord(slice.values[i], extra == 0 ? seed : HashWord(extra, seed)) * slice.is_valid[i];
    }
  } else if (slice.has_nulls) {
    for (size_t i = 0; i < count; ++i)
      rows[i] += HashWord(slice.values[i], seed) * slice.is_valid[i];
  } else {
    for (size_t i = 0; i < count; ++i) rows[i] += HashWord(slice.values[i], seed);
  }
}

void RowsDigest::EndRows() {
  uint64_t sum = sum_;
  for (const uint64_t row : rows_) sum += HashWord(row, 0);
  sum_ = sum;
}

}  // namespace gpuagg::engine::table
