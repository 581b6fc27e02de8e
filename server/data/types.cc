#include "server/data/types.h"

#include "absl/strings/str_cat.h"

namespace gpuagg::engine {

std::string TypeName(DataType type) {
  switch (type.id) {
    case TypeId::kBool:
      return "boolean";
    case TypeId::kInt2:
      return "smallint";
    case TypeId::kInt4:
      return "integer";
    case TypeId::kInt8:
      return "bigint";
    case TypeId::kFloat4:
      return "real";
    case TypeId::kFloat8:
      return "double precision";
    case TypeId::kNumeric:
      return absl::StrCat("numeric(", type.precision, ",", type.scale, ")");
    case TypeId::kUnconstrained:
      return "numeric";
    case TypeId::kDate:
      return "date";
    case TypeId::kTimestamp:
      return "timestamp without time zone";
    case TypeId::kTimestampTz:
      return "timestamp with time zone";
    case TypeId::kText:
      break;
  }
  return "text";
}

int ValueBytes(DataType type) {
  switch (type.id) {
    case TypeId::kBool:
    case TypeId::kText:
      return 0;
    case TypeId::kInt2:
      return 2;
    case TypeId::kInt4:
    case TypeId::kFloat4:
    case TypeId::kDate:
      return 4;
    default:
      return type.is_wide() ? 16 : 8;
  }
}

}  // namespace gpuagg::engine
