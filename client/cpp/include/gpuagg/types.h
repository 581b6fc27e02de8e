#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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
  kTime = 13,    // int64_t microseconds since midnight, up to a whole day
  kInterval,     // an Interval
  kUuid,         // a Uuid
};

struct Interval {
  int32_t months = 0;
  int32_t days = 0;
  int64_t microseconds = 0;

  // Compares the parts, so one day differs from 24 hours.
  friend constexpr bool operator==(const Interval&, const Interval&) = default;
};

// In the order in which its bytes are written.
using Uuid = std::array<uint8_t, 16>;

// Makes a text column an enum, whose values are the labels and sort in their order. The rows are
// sent and returned as text. Without labels it has no effect.
struct EnumType {
  std::vector<std::string> labels;
  // For casts and errors. It defaults to the column's.
  std::string name = {};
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
  EnumType enum_type = {};
};

// "int8", "numeric(12,2)" and so on.
std::string TypeName(Type type);
// Like TypeName(field.type), but an enum is "enum(low,high)".
std::string TypeNameOf(const Field& field);

// Reads the name of a column's type in any of PostgreSQL's usual spellings.
absl::StatusOr<Type> ParseType(std::string_view name);

}  // namespace gpuagg
