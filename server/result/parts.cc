#include "server/result/parts.h"

#include <cstdint>
#include <cstring>
#include <string>

#include "server/result/memory.h"

namespace gpuagg::engine {
namespace {

void AppendBytes(const std::string& from, std::string& to) {
  result::Reserve(to, to.size() + from.size());
  to += from;
}

// Adds `count` bits after the `size` that `to` has. In both, the bits past the last are as in
// `filler`, and so are those that are missing.
void AppendBits(const std::string& from, size_t count, size_t size, char filler, std::string& to) {
  to.resize(BitmapBytes(size + count) + 1, filler);
  char* const first = &to[size / 8];
  for (size_t i = 0; i < from.size(); ++i) {
    const unsigned flipped = unsigned{static_cast<uint8_t>(from[i] ^ filler)} << (size % 8);
    first[i] = static_cast<char>(first[i] ^ flipped);
    first[i + 1] = static_cast<char>(first[i + 1] ^ (flipped >> 8));
  }
  to.pop_back();
}

void AppendOffsets(const Column& from, Column& to) {
  const auto shift = static_cast<int32_t>(to.values.size());
  const size_t start = to.offsets.size();
  to.offsets.resize(start + from.rows * sizeof(int32_t));
  char* const offsets = to.offsets.data() + start;
  for (size_t row = 0; row < from.rows; ++row) {
    const int32_t end = ElementAt<int32_t>(from.offsets, row + 1) + shift;
    std::memcpy(offsets + row * sizeof end, &end, sizeof end);
  }
}

}  // namespace

size_t BytesOf(std::span<const Column> columns) {
  size_t bytes = 0;
  for (const Column& column : columns) bytes += column.bytes();
  return bytes;
}

void AppendPart(const ResultPart& part, std::span<Column> columns) {
  for (size_t i = 0; i < columns.size(); ++i) {
    const Column& from = part[i];
    Column& to = columns[i];
    if (to.type.is_text()) AppendOffsets(from, to);
    if (to.type.id == TypeId::kBool) {
      AppendBits(from.values, from.rows, to.rows, '\0', to.values);
    } else {
      AppendBytes(from.values, to.values);
    }
    if (!from.validity.empty() || !to.validity.empty()) {
      AppendBits(from.validity, from.rows, to.rows, '\xff', to.validity);
    }
    to.rows += from.rows;
  }
}

void RecycleColumns(std::span<Column> columns) {
  for (Column& column : columns) {
    result::Recycle(column.values);
    result::Recycle(column.offsets);
  }
}

}  // namespace gpuagg::engine
