#pragma once

#include "server/data/types.h"

namespace gpuagg::engine {

inline constexpr DataType kBool{TypeId::kBool};
inline constexpr DataType kInt2{TypeId::kInt2};
inline constexpr DataType kInt4{TypeId::kInt4};
inline constexpr DataType kInt8{TypeId::kInt8};
inline constexpr DataType kFloat4{TypeId::kFloat4};
inline constexpr DataType kFloat8{TypeId::kFloat8};
inline constexpr DataType kDate{TypeId::kDate};
inline constexpr DataType kTimestamp{TypeId::kTimestamp};
inline constexpr DataType kTimestampTz{TypeId::kTimestampTz};
inline constexpr DataType kText{TypeId::kText};

}  // namespace gpuagg::engine
