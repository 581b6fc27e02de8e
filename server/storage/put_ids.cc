#include "server/storage/put_ids.h"

#include <algorithm>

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

void RowsDigest::StartRows(size_t count, size_t lanes) {
  rows_ = count;
  lanes_.resize(std::max(lanes_.size(), lanes));
}

// A lane's own thread clears it, which leaves it in that core's cache.
uint64_t* RowsDigest::RowsOf(size_t lane) {
  lanes_[lane].resize(rows_);
  return lanes_[lane].data();
}

void RowsDigest::AddHashes(size_t lane, size_t first, std::span<const uint64_t> hashes) {
  uint64_t* const rows = RowsOf(lane) + first;
  for (size_t i = 0; i < hashes.size(); ++i) rows[i] += hashes[i];
}

void RowsDigest::AddValues(size_t lane, size_t column, size_t first, const ColumnSlice& slice) {
  const uint64_t seed = seeds_[column];
  uint64_t* const rows = RowsOf(lane) + first;
  const size_t count = slice.rows;
  // A NULL adds nothing.
  if (slice.is_wide) {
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
  uint64_t* const rows = RowsOf(0);
  for (std::vector<uint64_t>& lane : std::span(lanes_).subspan(1)) {
    for (size_t i = 0; i < lane.size(); ++i) rows[i] += lane[i];
    lane.clear();
  }
  uint64_t sum = sum_;
  for (const uint64_t row : lanes_[0]) sum += HashWord(row, 0);
  lanes_[0].clear();
  sum_ = sum;
}

}  // namespace gpuagg::engine::table
