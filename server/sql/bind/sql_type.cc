#include "server/sql/bind/sql_type.h"

#include <algorithm>
#include <array>
#include <utility>

#include "server/data/enum_type.h"

namespace gpuagg::engine::sql {
namespace {

struct TypeInfo {
  absl::string_view name;
  absl::string_view spelling;  // what the grammar makes of the name
  DataType data;
};

// Indexed by SqlType. Unknown values arrive as text.
constexpr std::array<TypeInfo, 16> kTypes = {{
    {"unknown", "", {TypeId::kText}},
    {"boolean", "bool", {TypeId::kBool}},
    {"smallint", "int2", {TypeId::kInt2}},
    {"integer", "int4", {TypeId::kInt4}},
    {"bigint", "int8", {TypeId::kInt8}},
    {"numeric", "numeric", DataType::Numeric(kMaxNarrowDigits, 0)},
    {"real", "float4", {TypeId::kFloat4}},
    {"double precision", "float8", {TypeId::kFloat8}},
    {"date", "date", {TypeId::kDate}},
    {"timestamp without time zone", "timestamp", {TypeId::kTimestamp}},
    {"timestamp with time zone", "timestamptz", {TypeId::kTimestampTz}},
    {"text", "text", {TypeId::kText}},
    {"interval", "interval", {TypeId::kInterval}},
    {"time without time zone", "time", {TypeId::kTime}},
    {"uuid", "uuid", {TypeId::kUuid}},
    {"enum", "", {TypeId::kInt4}},
}};

SqlType SqlTypeOf(TypeId id) {
  if (id == TypeId::kUnconstrained) return SqlType::kNumeric;
  size_t index = static_cast<size_t>(SqlType::kBool);
  while (index < static_cast<size_t>(SqlType::kEnum) && kTypes[index].data.id != id) ++index;
  return static_cast<SqlType>(index);
}

bool InOneFamily(SqlType a, SqlType b) {
  return a == b || (IsNumber(a) && IsNumber(b)) || (IsDateOrTime(a) && IsDateOrTime(b));
}

}  // namespace

Type::Type(DataType data) : sql(SqlTypeOf(data.id)), data(data) {}

Type::Type(SqlType of_sql) : sql(of_sql), data(kTypes[static_cast<size_t>(of_sql)].data) {}

Type::Type(const Field& field) : Type(field.type) {
  if (field.enum_type != nullptr) *this = {SqlType::kEnum, data, field.enum_type.get()};
}

bool Type::operator==(const Type& other) const {
  return sql == other.sql && data == other.data && IsSameEnum(enum_type, other.enum_type);
}

absl::string_view NameOfType(const Type& type) {
  return type.enum_type != nullptr ? type.enum_type->name() : NameOf(type.sql);
}

Field FieldOf(std::string name, const Type& type) {
  return {std::move(name), type.data,
          type.enum_type != nullptr ? type.enum_type->shared_from_this() : nullptr};
}

bool CastsImplicitly(SqlType from, SqlType to) {
  return from == SqlType::kUnknown || (InOneFamily(from, to) && from <= to) ||
         (from == SqlType::kTime && to == SqlType::kInterval);
}

bool CastsExplicitly(SqlType from, SqlType to) {
  const bool has_time =
      from == SqlType::kTimestamp || from == SqlType::kTimestampTz || from == SqlType::kInterval;
  return InOneFamily(from, to) || CastsImplicitly(from, to) || (has_time && to == SqlType::kTime) ||
         from == SqlType::kText || to == SqlType::kText ||
         (from == SqlType::kBool && to == SqlType::kInt4) ||
         (from == SqlType::kInt4 && to == SqlType::kBool);
}

absl::string_view NameOf(SqlType type) { return kTypes[static_cast<size_t>(type)].name; }

std::optional<SqlType> SqlTypeNamed(absl::string_view name) {
  if (name == "varchar") return SqlType::kText;
  const auto* type = std::ranges::find(kTypes.begin() + 1, kTypes.end(), name, &TypeInfo::spelling);
  if (type == kTypes.end()) return std::nullopt;
  return static_cast<SqlType>(type - kTypes.begin());
}

}  // namespace gpuagg::engine::sql
