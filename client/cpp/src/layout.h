#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "gpuagg/column.h"
#include "gpuagg/types.h"

// Reading and writing Arrow's buffers.
namespace gpuagg::internal {

static_assert(std::endian::native == std::endian::little, "columns are sent as they lie in memory");

// The bytes in one value; 0 for bool and text, which have no fixed width in bytes.
constexpr size_t WidthOf(Type type) {
  switch (type.id) {
    case TypeId::kInt2:
      return 2;
    case TypeId::kInt4:
    case TypeId::kFloat4:
    case TypeId::kDate:
      return 4;
    case TypeId::kInt8:
    case TypeId::kFloat8:
    case TypeId::kTimestamp:
    case TypeId::kTimestampTz:
    case TypeId::kTime:
      return 8;
    case TypeId::kInterval:
    case TypeId::kUuid:
      return 16;
    case TypeId::kNumeric:
      return type.precision > Type::kMaxInputPrecision ? 16 : 8;
    default:
      return 0;
  }
}

constexpr size_t BytesForBits(size_t bits) { return bits / 8 + (bits % 8 != 0 ? 1 : 0); }

template <typename T>
T Load(const void* values, size_t index) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(values) + index * sizeof(T),
              sizeof(T));
  return value;
}

inline bool LoadBit(const void* bits, size_t index) {
  return (Load<uint8_t>(bits, index / 8) >> (index % 8) & 1) != 0;
}

inline bool IsDictionary(const ColumnView& column) {
  return column.type().id == TypeId::kText && column.buffers().dictionary_size >= 0;
}

// The bytes of all the rows of a valid column of fixed width or of plain text.
inline std::string_view ContiguousBytes(const ColumnView& column) {
  const ColumnView::Buffers& buffers = column.buffers();
  if (column.row_count() == 0) return {};
  if (const size_t width = WidthOf(column.type()); width != 0) {
    return {static_cast<const char*>(buffers.values) + buffers.first_row * width,
            column.row_count() * width};
  }
  const auto begin = Load<int32_t>(buffers.offsets, buffers.first_row);
  const auto end = Load<int32_t>(buffers.offsets, buffers.first_row + column.row_count());
  return buffers.text.substr(begin, end - begin);
}

// Adds a bit to `out`, whose last byte holds `used % 8` bits and then zeros, or is full.
inline void AppendBit(bool bit, size_t used, std::string& out) {
  if (used % 8 == 0) out.push_back(0);
  out.back() = static_cast<char>(out.back() | static_cast<int>(bit) << (used % 8));
}

// As AppendBit, for `count` bits of `bits` from `first`. Null `bits` stands for all ones.
inline void AppendBits(const void* bits, size_t first, size_t count, size_t used,
                       std::string& out) {
  size_t done = 0;
  const auto append_one = [&] {
    AppendBit(bits == nullptr || LoadBit(bits, first + done), used + done, out);
    ++done;
  };
  while (done < count && (used + done) % 8 != 0) append_one();
  const size_t whole_bytes = (count - done) / 8;
  const size_t from = (first + done) / 8;
  const size_t shift = (first + done) % 8;
  if (bits == nullptr) {
    out.append(whole_bytes, '\xff');
  } else if (shift == 0) {
    out.append(static_cast<const char*>(bits) + from, whole_bytes);
  } else {
    for (size_t i = from; i < from + whole_bytes; ++i) {
      out.push_back(static_cast<char>(Load<uint8_t>(bits, i) >> shift | Load<uint8_t>(bits, i + 1)
                                                                            << (8 - shift)));
    }
  }
  done += whole_bytes * 8;
  while (done < count) append_one();
}

}  // namespace gpuagg::internal
