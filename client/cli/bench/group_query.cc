#include "client/cli/bench/group_query.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "client/cli/bench/answers.h"
#include "client/cli/bench/parallel.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kMaxRowsLeftOut = 255;
// Each thread has its own copy of all the groups.
constexpr int kMaxThreads = 8;

// v3 is 0 or at least 2^-20, so it is a whole multiple of 2^-72, and its sums fit 128 bits.
constexpr int kFractionBits = 72;

absl::uint128 ToFixedPoint(double v3) {
  if (v3 == 0) return 0;
  constexpr uint64_t kLeadingOne = uint64_t{1} << 52;
  const auto bits = std::bit_cast<uint64_t>(v3);
  const int exponent = static_cast<int>(bits >> 52) - 1023 - 52;
  return absl::uint128(bits % kLeadingOne + kLeadingOne) << (exponent + kFractionBits);
}

double FixedPointQuotient(absl::uint128 sum, int64_t divisor) {
  return std::ldexp(RoundedQuotient(sum, divisor), -kFractionBits);
}

std::string SqlOf(GroupQuery::Kind kind, const std::string& table) {
  if (kind == GroupQuery::Kind::kFloatSum) return "select sum(v3) from " + table;
  if (kind == GroupQuery::Kind::kAveragesById4) {
    return "select id4, avg(v1), avg(v2), avg(v3) from " + table + " group by id4";
  }
  return "select id6, sum(v1), sum(v2), sum(v3) from " + table + " group by id6";
}

}  // namespace

void GroupQuery::Group::operator+=(const Group& other) {
  count += other.count;
  v1 += other.v1;
  v2 += other.v2;
  v3 += other.v3;
}

GroupQuery::GroupQuery(Kind kind, const BenchTable& table)
    : kind_(kind),
      rows_(table.data()),
      table_rows_(table.row_count()),
      common_rows_(table_rows_ - std::min(kMaxRowsLeftOut, table_rows_ / 2)),
      sql_(SqlOf(kind, table.name())),
      groups_(1 + (kind == Kind::kSumsById6 ? rows_.id6_values() : X::kId4Values)) {
  std::vector<std::vector<Group>> parts(std::min(CoreCount(), kMaxThreads));
  InParallel(common_rows_, parts.size(), [&](size_t part, size_t first, size_t end) {
    parts[part].resize(groups_.size());
    for (size_t row = first; row < end; ++row) parts[part][KeyOf(row)] += GroupOf(row);
  });
  for (const std::vector<Group>& part : parts) {
    for (size_t key = 0; key < groups_.size(); ++key) groups_[key] += part[key];
  }
}

uint64_t GroupQuery::RowCount(uint32_t choice) const {
  return table_rows_ - choice % (table_rows_ - common_rows_ + 1);
}

size_t GroupQuery::KeyOf(size_t row) const {
  if (kind_ == Kind::kFloatSum) return 0;
  return kind_ == Kind::kAveragesById4 ? rows_.Id4(row) : rows_.Id6(row);
}

GroupQuery::Group GroupQuery::GroupOf(size_t row) const {
  return {1, rows_.V1(row), rows_.V2(row), ToFixedPoint(rows_.V3(row))};
}

void GroupQuery::Submit(Client& client, uint32_t choice, Callback callback) const {
  client.Submit({.sql = sql_, .calls = Calls{.row_counts = {RowCount(choice)}}},
                std::move(callback));
}

absl::Status GroupQuery::Verify(uint32_t choice, const Result& result) const {
  using enum TypeId;
  std::vector<Group> groups = groups_;
  for (size_t row = common_rows_; row < RowCount(choice); ++row) groups[KeyOf(row)] += GroupOf(row);
  if (kind_ == Kind::kFloatSum) {
    RETURN_IF_ERROR(CheckShape(result, 1, {kFloat8}));
    return CheckFloat(result.column(0), 0, FixedPointQuotient(groups[0].v3, 1));
  }

  const TypeId of_integers = kind_ == Kind::kSumsById6 ? kInt8 : kFloat8;
  RETURN_IF_ERROR(CheckShape(
      result, std::ranges::count_if(groups, [](const Group& group) { return group.count > 0; }),
      {kInt4, of_integers, of_integers, kFloat8}));
  const ColumnView keys = result.column(0);
  const ColumnView values[] = {result.column(1), result.column(2), result.column(3)};
  for (size_t row = 0; row < result.row_count(); ++row) {
    const auto key = static_cast<size_t>(keys.GetInt(row));
    if (keys.IsNull(row) || key >= groups.size() || groups[key].count == 0) {
      return WrongValue(keys, row, "a key of the table that no earlier row has");
    }
    RETURN_IF_ERROR(CheckGroup(values, row, std::exchange(groups[key], {})));
  }
  return absl::OkStatus();
}

absl::Status GroupQuery::CheckGroup(absl::Span<const ColumnView> values, size_t row,
                                    const Group& group) const {
  if (kind_ == Kind::kSumsById6) {
    RETURN_IF_ERROR(CheckExact(values[0], row, group.v1));
    RETURN_IF_ERROR(CheckExact(values[1], row, group.v2));
    return CheckFloat(values[2], row, FixedPointQuotient(group.v3, 1));
  }
  RETURN_IF_ERROR(CheckFloat(values[0], row, RoundedQuotient(group.v1, group.count)));
  RETURN_IF_ERROR(CheckFloat(values[1], row, RoundedQuotient(group.v2, group.count)));
  return CheckFloat(values[2], row, FixedPointQuotient(group.v3, group.count));
}

}  // namespace gpuagg::cli
