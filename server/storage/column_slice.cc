#include "server/storage/column_slice.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <span>

#include "server/data/value.h"

namespace gpuagg::engine::table {
namespace {

constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
constexpr int64_t kGreatest = std::numeric_limits<int64_t>::max();

template <typename T>
void UnpackBits(absl::string_view bitmap, size_t first, std::span<T> bits) {
  size_t i = 0;
  for (; i < bits.size() && (first + i) % 8 != 0; ++i) bits[i] = BitAt(bitmap, first + i);
  for (; i + 8 <= bits.size(); i += 8) {
    const auto byte = static_cast<uint8_t>(bitmap[(first + i) / 8]);
    for (size_t bit = 0; bit < 8; ++bit) bits[i + bit] = (byte >> bit) & 1;
  }
  for (; i < bits.size(); ++i) bits[i] = BitAt(bitmap, first + i);
}

template <typename T>
void PackBits(std::span<const T> bits, char* bitmap, size_t first) {
  for (size_t i = 0; i < bits.size();) {
    const size_t start = (first + i) % 8;
    const size_t count = std::min(8 - start, bits.size() - i);
    char& target = bitmap[(first + i) / 8];
    unsigned byte = start == 0 ? 0 : static_cast<uint8_t>(target) & ((1U << start) - 1);
    for (size_t bit = 0; bit < count; ++bit) byte |= bits[i + bit] << (start + bit);
    target = static_cast<char>(byte);
    i += count;
  }
}

template <typename T>
void Widen(absl::string_view buffer, size_t first, std::span<int64_t> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    if constexpr (std::is_floating_point_v<T>) {
      values[i] = ToOrdered(ElementAt<T>(buffer, first + i));
    } else {
      values[i] = ElementAt<T>(buffer, first + i);  // NOLINT(bugprone-signed-char-misuse)
    }
  }
}

template <typename T>
void Narrow(std::span<const int64_t> values, char* buffer, size_t first) {
  for (size_t i = 0; i < values.size(); ++i) {
    const T value = std::is_floating_point_v<T> ? static_cast<T>(FromOrdered(values[i]))
                                                : static_cast<T>(values[i]);
    std::memcpy(buffer + (first + i) * sizeof(T), &value, sizeof(T));
  }
}

// Calls `use` with a value of the encoding's type. REQUIRES: it is neither kBits nor kInt128s.
template <typename Use>
void WithElementType(kernels::Encoding encoding, Use use) {
  if (encoding == kernels::kInt8s) return use(int8_t{});
  if (encoding == kernels::kInt16s) return use(int16_t{});
  if (encoding == kernels::kInt32s) return use(int32_t{});
  if (encoding == kernels::kFloat32s) return use(float{});
  if (encoding == kernels::kFloat64s) return use(double{});
  use(int64_t{});
}

}  // namespace

ValueRange Union(const ValueRange& a, const ValueRange& b) {
  return {std::min(a.least, b.least), std::max(a.greatest, b.greatest)};
}

void ColumnSlice::LoadValidity(absl::string_view validity, size_t first, size_t end) {
  rows = std::min(kMaxRows, end - first);
  is_wide = false;
  if (validity.empty()) {
    std::fill_n(is_valid.begin(), rows, 1);
    has_nulls = false;
    return;
  }
  UnpackBits(validity, first, std::span(is_valid).first(rows));
  has_nulls = std::memchr(is_valid.data(), 0, rows) != nullptr;
}

void ColumnSlice::Load(const ChunkColumn& column, size_t first, size_t end) {
  LoadValidity(column.validity, first, end);
  const std::span<int64_t> loaded(values.data(), rows);
  if (column.encoding == kernels::kBits) {
    UnpackBits(column.values, first, loaded);
  } else if (column.encoding == kernels::kInt128s) {
    for (size_t i = 0; i < rows; ++i) {
      const Int128 value = is_valid[i] != 0 ? ElementAt<Int128>(column.values, first + i) : 0;
      values[i] = static_cast<int64_t>(value);
      high_words[i] = static_cast<int64_t>(value >> 64);
      is_wide |= value != values[i];
    }
  } else {
    WithElementType(column.encoding,
                    [&]<typename T>(T) { Widen<T>(column.values, first, loaded); });
  }
  if (!has_nulls) return;
  for (size_t i = 0; i < loaded.size(); ++i) loaded[i] &= -int64_t{is_valid[i]};
}

void ColumnSlice::KeepHighWords() {
  for (size_t i = 0; i < rows; ++i) values[i] = static_cast<int64_t>(ValueAt(i) >> 64);
  is_wide = false;
}

void ColumnSlice::Filter(const uint8_t* keep) {
  size_t kept = 0;
  for (size_t i = 0, end = rows; i < end; ++i) {
    values[kept] = values[i];
    if (is_wide) high_words[kept] = high_words[i];
    is_valid[kept] = is_valid[i];
    kept += keep[i];
  }
  rows = kept;
  has_nulls = std::memchr(is_valid.data(), 0, rows) != nullptr;
}

void ColumnSlice::StoreValues(kernels::Encoding encoding, char* buffer, size_t first) const {
  const std::span<const int64_t> stored(values.data(), rows);
  if (encoding == kernels::kBits) return PackBits(stored, buffer, first);
  if (encoding != kernels::kInt128s) {
    return WithElementType(encoding, [&]<typename T>(T) { Narrow<T>(stored, buffer, first); });
  }
  for (size_t i = 0; i < rows; ++i) {
    const Int128 value = ValueAt(i);
    std::memcpy(buffer + (first + i) * sizeof value, &value, sizeof value);
  }
}

void ColumnSlice::StoreValidity(char* bitmap, size_t first) const {
  PackBits<uint8_t>({is_valid.data(), rows}, bitmap, first);
}

ValueRange ColumnSlice::Range(size_t first, size_t end) const {
  if (is_wide) {
    ValueRange range = kEmptyRange;
    for (size_t i = first; i < end; ++i) {
      if (is_valid[i] != 0) range = Union(range, {ValueAt(i), ValueAt(i)});
    }
    return range;
  }
  int64_t least = kGreatest;
  int64_t greatest = kLeast;
  if (has_nulls) {
    for (size_t i = first; i < end; ++i) {
      const int64_t if_null = int64_t{is_valid[i]} - 1;
      least = std::min(least, values[i] | (if_null & kGreatest));
      greatest = std::max(greatest, values[i] | (if_null & kLeast));
    }
  } else {
    for (size_t i = first; i < end; ++i) {
      least = std::min(least, values[i]);
      greatest = std::max(greatest, values[i]);
    }
  }
  return least > greatest ? kEmptyRange : ValueRange{least, greatest};
}

ValueRange ColumnSlice::Magnitudes() const {
  uint64_t below_least = ~uint64_t{0};  // the least magnitude minus 1; that of 0 wraps to this
  int64_t greatest = 0;
  for (size_t i = 0; i < rows; ++i) {
    const int64_t magnitude = values[i] < 0 ? -values[i] : values[i];
    const int64_t finite = magnitude < kernels::kOrderedInfinity ? magnitude : 0;
    below_least = std::min(below_least, static_cast<uint64_t>(finite) - 1);
    greatest = std::max(greatest, finite);
  }
  return greatest == 0 ? kEmptyRange : ValueRange{below_least + 1, greatest};
}

}  // namespace gpuagg::engine::table
