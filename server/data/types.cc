#include "server/data/types.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/data/enum_type.h"
#include "server/data/interval.h"

namespace gpuagg::engine {

std::string TypeName(DataType type) {
  // In the order of TypeId.
  constexpr const char* kNames[] = {
      "boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric", "date",
      // Times, text, and numerics with no fixed scale.
      "timestamp without time zone", "timestamp with time zone", "text", "numeric",
      "time without time zone", "interval", "uuid"};
  const char* name = kNames[static_cast<int>(type.id) - static_cast<int>(TypeId::kBool)];
  return type.is_numeric() ? absl::StrCat(name, "(", type.precision, ",", type.scale, ")") : name;
}

bool Field::HasTypeOf(const Field& other) const {
  return type == other.type && IsSameEnum(enum_type.get(), other.enum_type.get());
}

std::string TypeNameOf(const Field& field) {
  if (field.enum_type == nullptr) return TypeName(field.type);
  return absl::StrCat("enum(", absl::StrJoin(field.enum_type->labels(), ","), ")");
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

namespace {

template <typename T>
constexpr ValueRange kRangeOf{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};

}  // namespace

ValueRange RangeOfType(DataType type) {
  switch (type.id) {
    case TypeId::kBool:
      return {0, 1};
    case TypeId::kInt2:
      return kRangeOf<int16_t>;
    case TypeId::kInt4:
    case TypeId::kDate:
      return kRangeOf<int32_t>;
    case TypeId::kText:
      return {0, std::numeric_limits<int32_t>::max()};
    case TypeId::kTime:
      return {0, kMicrosPerDay};
    case TypeId::kInterval:
    case TypeId::kUuid:
      return {~kGreatestInt128, kGreatestInt128};
    case TypeId::kNumeric: {
      const Int128 greatest = PowerOfTen(type.precision) - 1;
      return {-greatest, greatest};
    }
    default:
      return kRangeOf<int64_t>;
  }
}

}  // namespace gpuagg::engine
