#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "server/data/source.h"
#include "server/data/types.h"

namespace gpuagg::engine::table {

inline constexpr ValueRange kEmptyRange{kGreatestInt128, ~kGreatestInt128};

inline bool IsEmpty(const ValueRange& range) { return range.least > range.greatest; }
ValueRange Union(const ValueRange& a, const ValueRange& b);

// Some rows of one column, decoded to the values that a kernel works on, and few enough to stay in
// the nearest cache. Every row that is stored or rewritten passes through a slice, so each encoding
// needs only a load and a store.
struct ColumnSlice {
  static constexpr size_t kMaxRows = 1024;

  // Loads rows from `first`, up to `end` or kMaxRows of them. NULLs get the value 0.
  void Load(const ChunkColumn& column, size_t first, size_t end);
  // Like Load(), but only sets `rows` and the validity.
  void LoadValidity(absl::string_view validity, size_t first, size_t end);
  // Replaces each value with its high word.
  void KeepHighWords();
  // Keeps row i where `keep[i]` is 1, and drops it where it is 0.
  void Filter(const uint8_t* keep);

  // These write rows from `first` on, in a buffer whose earlier rows are written.
  void StoreValues(kernels::Encoding encoding, char* buffer, size_t first) const;
  void StoreValidity(char* bitmap, size_t first) const;

  // As in ColumnStats; empty if there is no such value.
  ValueRange Range(size_t first, size_t end) const;
  ValueRange Magnitudes() const;

  Int128 ValueAt(size_t row) const {
    return is_wide ? Int128{high_words[row]} << 64 | static_cast<uint64_t>(values[row])
                   : values[row];
  }

  size_t rows = 0;
  bool is_wide = false;  // some value needs its high word
  bool has_nulls = false;
  std::array<int64_t, kMaxRows> values;
  std::array<int64_t, kMaxRows> high_words;  // only if is_wide
  std::array<uint8_t, kMaxRows> is_valid;
};

}  // namespace gpuagg::engine::table
