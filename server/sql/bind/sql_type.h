#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "server/data/types.h"

namespace gpuagg::engine::sql {

// The type that PostgreSQL gives an expression. A number casts implicitly to any later number, and
// a date or time to any later one.
enum class SqlType : uint8_t {
  kUnknown,  // a quoted literal, NULL or an undeclared parameter, until its use decides
  kBool,
  kInt2,
  kInt4,
  kInt8,
  kNumeric,
  kFloat4,
  kFloat8,
  kDate,
  kTimestamp,
  kTimestampTz,
  kText,
  kInterval,
  kTime,
  kUuid,
  kEnum,
};

constexpr bool IsInteger(SqlType type) { return type >= SqlType::kInt2 && type <= SqlType::kInt8; }
constexpr bool IsFloat(SqlType type) {
  return type == SqlType::kFloat4 || type == SqlType::kFloat8;
}
constexpr bool IsNumber(SqlType type) { return type >= SqlType::kInt2 && type <= SqlType::kFloat8; }
constexpr bool IsDateOrTime(SqlType type) {
  return type >= SqlType::kDate && type <= SqlType::kTimestampTz;
}

bool CastsImplicitly(SqlType from, SqlType to);
bool CastsExplicitly(SqlType from, SqlType to);

absl::string_view NameOf(SqlType type);
// The type that has a name such as "int8" or "date". Those names also serve as functions.
std::optional<SqlType> SqlTypeNamed(absl::string_view name);

// What PostgreSQL calls a value, which decides how it may be used, and how the engine holds it.
struct Type {
  Type(DataType data);   // NOLINT(google-explicit-constructor)
  Type(SqlType of_sql);  // NOLINT(google-explicit-constructor)
  // The field's EnumType must outlive the binding.
  explicit Type(const Field& field);
  constexpr Type(SqlType of_sql, DataType data, const EnumType* enum_type = nullptr)
      : sql(of_sql), data(data), enum_type(enum_type) {}

  bool operator==(const Type& other) const;

  SqlType sql;
  DataType data;
  const EnumType* enum_type = nullptr;  // only for kEnum
};

// Like NameOf(type.sql), but an enum has its own name.
absl::string_view NameOfType(const Type& type);

// The column that holds values of this type.
Field FieldOf(std::string name, const Type& type);

// A numeric with no fixed scale, such as an average or a quotient.
inline constexpr Type kUnconstrained(SqlType::kNumeric, DataType{TypeId::kUnconstrained});

}  // namespace gpuagg::engine::sql
