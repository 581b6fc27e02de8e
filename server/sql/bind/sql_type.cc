#include "server/sql/bind/sql_type.h"

#include <algorithm>
#include <array>

namespace gpuagg::engine::sql {
namespace {

struct TypeInfo {
  absl::string_view name;
  absl::string_view spelling;  // what the grammar makes of the name
  DataType data;
};

// Indexed by SqlType. Unknown values and intervals arrive as text.
constexpr std::array<TypeInfo, 13> kTypes = {{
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
    {"interval", "interval", {TypeId::kText}},
}};

SqlType SqlTypeOf(TypeId id) {
  if (id == TypeId::kUnconstrained) return SqlType::kNumeric;
  size_t index = static_cast<size_t>(SqlType::kBool);
  while (index < static_cast<size_t>(SqlType::kText) && kTypes[index].data.id != id) ++index;
  return static_cast<SqlType>(index);
}

bool InOneFamily(SqlType a, SqlType b) {
  return a == b || (IsNumber(a) && IsNumber(b)) || (IsDateOrTime(a) && IsDateOrTime(b));
}

}  // namespace

Type::Type(DataType data) : sql(SqlTypeOf(data.id)), data(data) {}

Type::Type(SqlType of_sql) : sql(of_sql), data(kTypes[static_cast<size_t>(of_sql)].data) {}

bool CastsImplicitly(SqlType from, SqlType to) {
  return from == SqlType::kUnknown || (InOneFamily(from, to) && from <= to);
}

bool CastsExplicitly(SqlType from, SqlType to) {
  return InOneFamily(from, to) || from == SqlType::kUnknown || from == SqlType::kText ||
         to == SqlType::kText || (from == SqlType::kBool && to == SqlType::kInt4) ||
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
