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
  seeds_.reserve(schema.size());
  for (const Field& field : schema) seeds_.push_back(StableHash(field.name));
}

void RowsDigest::AddToSums(size_t column, const ColumnSlice& slice,
                           std::span<uint64_t> sums) const {
  const uint64_t seed = seeds_[column];
  const size_t count = slice.rows;
  // A NULL adds nothing.
  if (slice.is_wide) {
    // A value that fits one word has the same hash in any slice.
    for (size_t i = 0; i < count; ++i) {
      const uint64_t extra = slice.high_words[i] ^ slice.values[i] >> 63;
      sums[i] +=
          HashWord(slice.values[i], extra == 0 ? seed : HashWord(extra, seed)) * slice.is_valid[i];
    }
  } else if (slice.has_nulls) {
    for (size_t i = 0; i < count; ++i)
      sums[i] += HashWord(slice.values[i], seed) * slice.is_valid[i];
  } else {
    for (size_t i = 0; i < count; ++i) sums[i] += HashWord(slice.values[i], seed);
  }
}

void RowsDigest::AddRows(std::span<const uint64_t> sums) {
  uint64_t total = 0;
  for (const uint64_t sum : sums) total += HashWord(sum, 0);
  value_ += total;
}

}  // namespace gpuagg::engine::table
