#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "gpuagg/types.h"

// The SQL texts of the mixed workload, each beside a plain statement of what it computes.
namespace gpuagg::cli::mixed {

// A column's values are whole numbers from `least` to `greatest`, in units of 1 / `units_per_one`.
// Floats are multiples of a power of two, so that adding the units gives their exact sum.
struct ColumnSpec {
  std::string_view name;
  Type type;
  int64_t least;
  int64_t greatest;
  int64_t units_per_one = 1;
};

enum ColumnId : uint8_t {
  kAccount,
  kQuantity,
  kStore,
  kPrice,
  kReading,
  kRatio,
  kDay,
  kSeenAt,
  kPaid,
  kRegion,
  kBonus,  // the only one with NULLs
  kColumnCount,
};

inline constexpr std::array<ColumnSpec, kColumnCount> kColumns = {{
    {"account", TypeId::kInt8, -(int64_t{1} << 62), int64_t{1} << 62},
    {"quantity", TypeId::kInt4, -1000, 1000},
    {"store", TypeId::kInt2, 1, 6},
    {"price", Type::Numeric(12, 2), 1, 10'000'000, 100},
    {"reading", TypeId::kFloat8, -(int64_t{1} << 32), int64_t{1} << 32, 1 << 20},
    {"ratio", TypeId::kFloat4, 0, 1 << 20, 1 << 20},
    {"day", TypeId::kDate, 19'000, 20'000},
    {"seen_at", TypeId::kTimestamp, 1'700'000'000'000'000, 1'730'000'000'000'000},
    {"paid", TypeId::kBool, 0, 1},
    {"region", TypeId::kText, 0, 3},
    {"bonus", TypeId::kInt4, 0, 500},
}};

// The regions are sorted, so that their indexes sort as they do.
inline constexpr std::array<std::string_view, 4> kRegions = {"east", "north", "south", "west"};

// A NULL is stored as this, which no column's range holds.
inline constexpr int64_t kNull = INT64_MIN;

using Row = std::array<int64_t, kColumnCount>;

enum Function : uint8_t { kCount, kSum, kMin, kMax, kAvg };

struct Aggregate {
  Function function;
  ColumnId column;
};

struct Query {
  std::string_view sql;
  // The columns to send.
  std::vector<ColumnId> columns;
  std::vector<Aggregate> aggregates;
  // $1 is a random value of this column.
  std::optional<ColumnId> parameter;
  // The filter, or null if every row passes.
  bool (*where)(const Row& row, int64_t parameter) = nullptr;
  // The first column of the result, which is in its order.
  std::optional<ColumnId> key;
};

const std::vector<Query>& Queries();

}  // namespace gpuagg::cli::mixed
