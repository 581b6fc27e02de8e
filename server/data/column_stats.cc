#include "server/data/column_stats.h"

namespace gpuagg::engine {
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
    case TypeId::kNumeric: {
      const Int128 greatest = PowerOfTen(type.precision) - 1;
      return {-greatest, greatest};
    }
    default:
      return kRangeOf<int64_t>;
  }
}

}  // namespace gpuagg::engine
