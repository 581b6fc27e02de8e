#include "server/storage/put_digest.h"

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

void RowsDigest::AddValues(size_t column, size_t first, const Run& run,
                           std::span<const absl::string_view> strings) {
  const uint64_t seed = columns_[column].seed;
  uint64_t* const rows = rows_.data() + first;
  const size_t count = run.rows;
  // A NULL adds nothing.
  if (columns_[column].is_text) {
    std::vector<uint64_t>& hashes = columns_[column].string_hashes;
    while (hashes.size() < strings.size()) {
      hashes.push_back(StableHash(strings[hashes.size()], seed));
    }
    for (size_t i = 0; i < count; ++i) {
      if (run.is_valid[i] != 0) rows[i] += hashes[run.values[i]];
    }
  } else if (run.is_wide) {
    // A value that fits one word has the same hash in any run.
    for (size_t i = 0; i < count; ++i) {
      const uint64_t extra = run.high_words[i] ^ run.values[i] >> 63;
      rows[i] +=
          HashWord(run.values[i], extra == 0 ? seed : HashWord(extra, seed)) * run.is_valid[i];
    }
  } else if (run.has_nulls) {
    for (size_t i = 0; i < count; ++i) rows[i] += HashWord(run.values[i], seed) * run.is_valid[i];
  } else {
    for (size_t i = 0; i < count; ++i) rows[i] += HashWord(run.values[i], seed);
  }
}

void RowsDigest::EndRows() {
  uint64_t sum = sum_;
  for (const uint64_t row : rows_) sum += HashWord(row, 0);
  sum_ = sum;
}

}  // namespace gpuagg::engine::table
