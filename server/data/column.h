#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "absl/strings/string_view.h"
#include "server/data/types.h"
#include "server/data/value.h"

namespace gpuagg::engine {

constexpr size_t BitmapBytes(size_t rows) { return (rows + 7) / 8; }

inline bool BitAt(absl::string_view bitmap, size_t index) {
  return ((static_cast<uint8_t>(bitmap[index / 8]) >> (index % 8)) & 1) != 0;
}

// Buffers from the wire are not aligned.
template <typename T>
T ElementAt(absl::string_view buffer, size_t index) {
  T element;
  std::memcpy(&element, buffer.data() + index * sizeof(T), sizeof(T));
  return element;
}

// Arrow's string layout: size() + 1 int32 offsets into `bytes`.
struct StringsView {
  absl::string_view offsets;
  absl::string_view bytes;

  size_t size() const { return offsets.empty() ? 0 : offsets.size() / sizeof(int32_t) - 1; }
  absl::string_view operator[](size_t index) const {
    const auto begin = ElementAt<int32_t>(offsets, index);
    return bytes.substr(begin, ElementAt<int32_t>(offsets, index + 1) - begin);
  }
};

// A column in Arrow's layout, in memory that someone else owns. Buffer lengths and offsets have
// been checked; dictionary indexes have not.
struct ColumnView {
  DataType type;
  size_t rows = 0;
  absl::string_view values;    // for text, int32 indexes into `strings`, if it has a dictionary
  absl::string_view validity;  // empty if no row is NULL
  StringsView strings;         // text only: the dictionary, or else the rows themselves
  bool has_dictionary = false;

  bool IsNull(size_t row) const { return !validity.empty() && !BitAt(validity, row); }
  Value ValueAt(size_t row) const;
};

// An owned column in Arrow's layout, without a dictionary. The buffers are strings so that they
// can be swapped into a reply.
struct Column {
  DataType type;
  size_t rows = 0;
  std::string values;
  std::string validity;  // empty until a row is NULL
  std::string offsets;   // text only

  // Empties the column and keeps its memory.
  void Reset(DataType new_type);
  void Append(const Value& value);
  // Appends `count` zeroed rows of a fixed-width type and returns where they start.
  char* Extend(size_t count);
  void SetNull(size_t row);
  // Drops the rows from `new_rows` on.
  void Truncate(size_t new_rows);

  size_t bytes() const { return values.size() + validity.size() + offsets.size(); }
  ColumnView view() const;
};

}  // namespace gpuagg::engine
