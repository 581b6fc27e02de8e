#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "server/plan/entries.h"

// How to read the rows that a device's Rows sink returns: see kernels/operators/rows.cl. Each
// segment gives a *run* of rows, as columns that lie one after another. A column's *offset* is the
// bytes that a row takes in all the columns before it.

namespace gpuagg::engine {

inline constexpr int kNoColumn = -1;

// One value of each row, as a signed integer of `bytes` bytes in the form that entries.h describes.
// Where the row is NULL, it may be anything.
struct RowField {
  int offset = 0;
  int bytes = 0;
  // If not 0, a numeric has this many columns of parts, and then one of scales, of a word each.
  int parts = 0;
  int nulls_offset = kNoColumn;  // a byte for each row, which is 1 if the value is NULL
  int domain = kNoDomain;
};

struct RowLayout {
  std::vector<RowField> fields;  // as Plan::aggregates
  // If a run's rows may be out of order: the low 32 bits of their positions.
  int positions_offset = kNoColumn;
  int row_bytes = 0;
};

struct RowRun {
  const char* columns = nullptr;
  size_t capacity = 0;  // the rows that each column has room for
  size_t count = 0;

  template <typename T>
  const T* column(int offset) const {
    return reinterpret_cast<const T*>(columns + offset * capacity);
  }
};

// Runs that follow one another in the input. It views memory that someone else owns.
struct RowRuns {
  const RowLayout* layout = nullptr;
  std::span<const RowRun> runs;
  std::span<const Texts> texts;  // by domain
  bool texts_stay = false;       // as in Entries
};

}  // namespace gpuagg::engine
