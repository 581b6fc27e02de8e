#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// server/data says how values are held in memory.
//
// A *DataType* is a SQL type, and a *Value* (value.h) is one value on the host. A *Column* owns
// many values in Arrow's layout, and a *ColumnView* points into memory that someone else owns
// (column.h). A *Source* (source.h) is the input of a query, whether a resident table or a
// request's batch. It is a list of *chunks* of rows, in which text is held as codes into a
// *Dictionary* (dictionary.h). *ColumnStats* bound a column's values, which lets
// the compiler write faster code.

namespace gpuagg::engine {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

inline constexpr Int128 kGreatestInt128 = static_cast<Int128>(~UInt128{0} >> 1);

// Numbered as on the wire.
enum class TypeId : uint8_t {
  kBool = 1,
  kInt2,
  kInt4,
  kInt8,
  kFloat4,
  kFloat8,
  kNumeric,      // the value times 10^scale
  kDate,         // days since 1970; the least and greatest int32 are the infinities
  kTimestamp,    // microseconds since 1970; the least and greatest int64 are the infinities
  kTimestampTz,  // the same, in UTC
  kText,
  // A numeric with no fixed scale, such as a quotient. Only expressions have it, never a column.
  kUnconstrained,
  kTime,      // microseconds since midnight
  kInterval,  // an Int128: see interval.h
  kUuid,      // an Int128: see uuid.h
};

// The most digits of a narrow numeric, which is an int64, and of a wide one, which is an Int128.
inline constexpr int kMaxNarrowDigits = 18;
inline constexpr int kMaxDigits = 38;

struct DataType {
  TypeId id = TypeId::kInt8;
  // Both are 0 unless the type is numeric. The scale may exceed the precision.
  uint8_t precision = 0;
  uint8_t scale = 0;

  static constexpr DataType Numeric(int precision, int scale) {
    return {TypeId::kNumeric, static_cast<uint8_t>(precision), static_cast<uint8_t>(scale)};
  }

  constexpr bool is_integer() const { return id >= TypeId::kInt2 && id <= TypeId::kInt8; }
  constexpr bool is_float() const { return id == TypeId::kFloat4 || id == TypeId::kFloat8; }
  constexpr bool is_numeric() const { return id == TypeId::kNumeric; }
  // Whether a value is an Int128.
  constexpr bool is_wide() const { return precision > kMaxNarrowDigits || is_word_pair(); }
  // Whether it is wide, but no number. Its high word then sorts nearly as well as the whole does.
  constexpr bool is_word_pair() const { return id == TypeId::kInterval || id == TypeId::kUuid; }
  constexpr bool is_unconstrained() const { return id == TypeId::kUnconstrained; }
  // An integer, or a numeric with a fixed scale.
  constexpr bool is_exact_number() const { return is_integer() || is_numeric(); }
  constexpr bool is_text() const { return id == TypeId::kText; }

  bool operator==(const DataType&) const = default;
};

// PostgreSQL's name for the type, such as "bigint" or "numeric(12,2)".
std::string TypeName(DataType type);

// The bytes that one value takes in a column; 0 for bool and text.
int ValueBytes(DataType type);

// For 0 <= exponent <= kMaxDigits.
constexpr Int128 PowerOfTen(int exponent) {
  Int128 power = 1;
  for (int i = 0; i < exponent; ++i) power *= 10;
  return power;
}

// The same powers, for code that runs for each value.
inline constexpr auto kPowersOfTen = [] {
  std::array<Int128, kMaxDigits + 1> powers{};
  for (int i = 0; i <= kMaxDigits; ++i) powers[i] = PowerOfTen(i);
  return powers;
}();

class EnumType;  // enum_type.h

struct Field {
  std::string name;
  DataType type;
  // Set if it is an enum, whose `type` is int4.
  std::shared_ptr<const EnumType> enum_type = nullptr;

  bool HasTypeOf(const Field& other) const;
  bool operator==(const Field& other) const { return name == other.name && HasTypeOf(other); }
};

// Like TypeName() of its type, but an enum is "enum(low,high)".
std::string TypeNameOf(const Field& field);

using Schema = std::vector<Field>;

// Bounds on values as a kernel holds them. The default is all that one word holds.
struct ValueRange {
  Int128 least = std::numeric_limits<int64_t>::min();
  Int128 greatest = std::numeric_limits<int64_t>::max();

  bool Contains(const ValueRange& other) const {
    return least <= other.least && other.greatest <= greatest;
  }
  // It saturates at the least Int128, which is the nil uuid.
  Int128 magnitude() const {
    const Int128 below = least < -kGreatestInt128 ? kGreatestInt128 : -least;
    return greatest > below ? greatest : below;
  }

  bool operator==(const ValueRange&) const = default;
};

// Every value that a row can have in this type.
ValueRange RangeOfType(DataType type);

// What is known of a column's values that are not NULL. Floats are in ordered form, so NaN counts.
struct ColumnStats {
  bool has_nulls = true;
  // Only if it has been measured. The precision that a type declares is never taken on trust.
  std::optional<ValueRange> range;
  // Floats only: the least and greatest magnitudes that are neither zero nor infinite nor NaN.
  std::optional<ValueRange> magnitudes;

  bool operator==(const ColumnStats&) const = default;
};

}  // namespace gpuagg::engine
