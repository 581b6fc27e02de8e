#pragma once

#include <cstdint>

namespace gpuagg::cli {

// A random number for every row, made from the row's index alone: any thread can make any part of
// a table, and so can other systems. tests/bench/duckdb_peer.py has the same steps in SQL.
class RandomColumn {
 public:
  // `index` is below 16, and differs between the columns of a table.
  constexpr RandomColumn(uint64_t seed, uint32_t index)
      : key_(Mix(static_cast<uint32_t>(seed) * 16 + index)) {}

  constexpr uint32_t Bits(uint64_t row) const { return Mix(static_cast<uint32_t>(row) ^ key_); }

  // From 0 to count - 1.
  constexpr int32_t Below(uint32_t count, uint64_t row) const {
    return static_cast<int32_t>(uint64_t{Bits(row)} * count >> 32);
  }

 private:
  // MurmurHash3's finalizer.
  static constexpr uint32_t Mix(uint32_t x) {
    x = (x ^ x >> 16) * 0x85ebca6bU;
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return x ^ x >> 16;
  }

  uint32_t key_;
};

// The one column of the table `words`. 16 of its 59-bit values add up within 64 bits.
constexpr int64_t WordAt(uint64_t seed, uint64_t row) {
  return int64_t{RandomColumn(seed, 0).Bits(row)} << 27 ^ RandomColumn(seed, 1).Bits(row);
}

}  // namespace gpuagg::cli
