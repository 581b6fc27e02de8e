#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace gpuagg {

// Each comment gives how a value is stored.
enum class TypeId : uint8_t {
  kBool = 1,  // one bit, lowest first
  kInt2,      // int16_t
  kInt4,      // int32_t
  kInt8,      // int64_t
  kFloat4,    // float
  kFloat8,    // double
  // The value times 10^scale: an int64_t up to precision 18, else 128 bits, low word first.
  kNumeric,
  // int32_t days since 1970-01-01. The least and greatest values are -infinity and infinity.
  kDate,
  // int64_t microseconds since 1970-01-01 00:00:00, with infinities as for kDate.
  kTimestamp,
  kTimestampTz,  // as kTimestamp, in UTC
  kText,         // UTF-8
};

struct Type {
  // The most digits of a numeric that is stored as an int64_t, and of any.
  static constexpr int kMaxInputPrecision = 18;
  static constexpr int kMaxPrecision = 38;

  constexpr Type() = default;
  constexpr Type(TypeId id) : id(id) {}  // NOLINT(google-explicit-constructor)

  static constexpr Type Numeric(uint8_t precision, uint8_t scale) {
    Type type(TypeId::kNumeric);
    type.precision = precision;
    type.scale = scale;
    return type;
  }

  friend constexpr bool operator==(const Type&, const Type&) = default;

  TypeId id = TypeId::kText;
  // kNumeric only.
  uint8_t precision = 0;
  uint8_t scale = 0;
};

struct Field {
  std::string name;
  Type type;
};

// "int8", "numeric(12,2)" and so on.
std::string TypeName(Type type);

// Reads the name of a column's type in any of PostgreSQL's usual spellings.
absl::StatusOr<Type> ParseType(std::string_view name);

}  // namespace gpuagg
