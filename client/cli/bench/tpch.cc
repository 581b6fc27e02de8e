// TPC-H's queries 6 and 1. Their answers come from totals for each ship date.

#include <array>
#include <utility>
#include <vector>

#include "absl/strings/substitute.h"
#include "client/cli/bench/answers.h"
#include "client/cli/bench/closed_loop.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kDashboardCallers = 256;

// Element d is the total of the rows shipped before the d-th ship date.
template <typename Total, typename AddRow>
std::vector<Total> RunningTotals(const BenchTable& table, const AddRow& add_row) {
  std::vector<std::vector<Total>> parts(CoreCount(), std::vector<Total>(Lineitem::kShipDates));
  InParallel(table.row_count(), parts.size(), [&](size_t part, size_t first, size_t end) {
    const Lineitem rows(table.data());
    for (size_t row = first; row < end; ++row) {
      add_row(rows, row, parts[part][rows.ShipDate(row) - Lineitem::kFirstShipDate]);
    }
  });
  std::vector<Total> totals(Lineitem::kShipDates + 1);
  for (size_t day = 0; day < Lineitem::kShipDates; ++day) {
    totals[day + 1] = totals[day];
    for (const std::vector<Total>& part : parts) totals[day + 1] += part[day];
  }
  return totals;
}

class Q6 final : public ClosedLoop {
 public:
  Q6(const ClientOptions& server, const BenchTable& table, int streams, size_t in_flight)
      : ClosedLoop(server, streams, in_flight, table.data().seed),
        sql_(absl::Substitute(kSql, table.name())),
        revenues_(RunningTotals<int64_t>(table, AddRow)) {}

  absl::Status Report(Record& record) override {
    RETURN_IF_ERROR(ClosedLoop::Report(record));
    return AddSample(client(), {.sql = sql_, .parameters = {StartDate(0)}}, record);
  }

 private:
  static constexpr char kSql[] =
      "select sum(l_extendedprice * l_discount) as revenue from $0 "
      "where l_shipdate >= $$1 and l_shipdate < $$1 + 365 "
      "and l_discount between 0.05 and 0.07 and l_quantity < 24";
  static constexpr int32_t kStartDates = 2000;

  static void AddRow(const Lineitem& rows, size_t row, int64_t& revenue) {
    const int64_t discount = rows.Discount(row);
    if (discount >= 5 && discount <= 7 && rows.Quantity(row) < 2400) {
      revenue += rows.ExtendedPrice(row) * discount;
    }
  }

  static Value StartDate(uint32_t choice) {
    return Value::Date(Lineitem::kFirstShipDate + static_cast<int32_t>(choice % kStartDates));
  }

  void Submit(Client& client, uint32_t choice, Callback callback) const override {
    client.Submit({.sql = sql_, .parameters = {StartDate(choice)}}, std::move(callback));
  }

  absl::Status Verify(uint32_t choice, const Result& result) const override {
    RETURN_IF_ERROR(CheckShape(result, 1, {TypeId::kNumeric}));
    const size_t day = choice % kStartDates;
    const int64_t revenue = revenues_[day + 365] - revenues_[day];
    const ColumnView column = result.column(0);
    // Every row that passes has some revenue.
    if (revenue != 0) return CheckExact(column, 0, revenue);
    return column.IsNull(0) ? absl::OkStatus() : WrongValue(column, 0, "NULL");
  }

  const std::string sql_;
  const std::vector<int64_t> revenues_;
};

class Q1 final : public ClosedLoop {
 public:
  Q1(const ClientOptions& server, const BenchTable& table)
      : ClosedLoop(server, 1, 1, table.data().seed),
        sql_(absl::Substitute(kSql, table.name())),
        totals_(RunningTotals<Totals>(table, AddRow)) {}

  absl::Status Report(Record& record) override {
    return AddSample(client(), {.sql = sql_, .parameters = {Value::Int4(Delta(0))}}, record);
  }

 private:
  static constexpr char kSql[] =
      "select l_returnflag, l_linestatus, sum(l_quantity) as sum_qty, "
      "sum(l_extendedprice) as sum_base_price, "
      "sum(l_extendedprice * (1 - l_discount)) as sum_disc_price, "
      "sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as sum_charge, "
      "avg(l_quantity) as avg_qty, avg(l_extendedprice) as avg_price, "
      "avg(l_discount) as avg_disc, count(*) as count_order "
      "from $0 where l_shipdate <= date '1998-12-01' - $$1 "
      "group by l_returnflag, l_linestatus order by l_returnflag, l_linestatus";
  static constexpr size_t kStatuses = Lineitem::kLineStatuses.size();
  static constexpr size_t kGroups = Lineitem::kReturnFlags.size() * kStatuses;

  enum Sum : uint8_t { kQuantity, kPrice, kDiscountedPrice, kCharge, kDiscount, kCount, kSums };
  using Group = std::array<absl::int128, kSums>;

  struct Totals {
    void operator+=(const Totals& other) {
      for (size_t group = 0; group < kGroups; ++group) {
        for (size_t sum = 0; sum < kSums; ++sum) groups[group][sum] += other.groups[group][sum];
      }
    }

    std::array<Group, kGroups> groups = {};
  };

  static void AddRow(const Lineitem& rows, size_t row, Totals& totals) {
    Group& group = totals.groups[rows.ReturnFlag(row) * kStatuses + rows.LineStatus(row)];
    const int64_t discounted = rows.ExtendedPrice(row) * (100 - rows.Discount(row));
    const int64_t charge = discounted * (100 + rows.Tax(row));
    group[kQuantity] += rows.Quantity(row);
    group[kPrice] += rows.ExtendedPrice(row);
    group[kDiscountedPrice] += discounted;
    group[kCharge] += charge;
    group[kDiscount] += rows.Discount(row);
    group[kCount] += 1;
  }

  static int32_t Delta(uint32_t choice) { return 60 + static_cast<int32_t>(choice % 61); }

  static absl::Status CheckLetter(const ColumnView& column, size_t row, char letter) {
    const std::string expected(1, letter);
    return column.GetText(row) == expected ? absl::OkStatus() : WrongValue(column, row, expected);
  }

  void Submit(Client& client, uint32_t choice, Callback callback) const override {
    client.Submit({.sql = sql_, .parameters = {Value::Int4(Delta(choice))}}, std::move(callback));
  }

  absl::Status Verify(uint32_t choice, const Result& result) const override {
    using enum TypeId;
    const auto& groups = totals_[Lineitem::kShipDates - Delta(choice)].groups;
    RETURN_IF_ERROR(CheckShape(
        result, std::ranges::count_if(groups, [](const Group& sums) { return sums[kCount] > 0; }),
        {kText, kText, kNumeric, kNumeric, kNumeric, kNumeric, kFloat8, kFloat8, kFloat8, kInt8}));
    for (size_t group = 0, row = 0; group < kGroups; ++group) {
      const Group& sums = groups[group];
      if (sums[kCount] == 0) continue;
      size_t column = 0;
      const auto next = [&] { return result.column(column++); };
      RETURN_IF_ERROR(CheckLetter(next(), row, Lineitem::kReturnFlags[group / kStatuses]));
      RETURN_IF_ERROR(CheckLetter(next(), row, Lineitem::kLineStatuses[group % kStatuses]));
      for (const Sum sum : {kQuantity, kPrice, kDiscountedPrice, kCharge}) {
        RETURN_IF_ERROR(CheckExact(next(), row, sums[sum]));
      }
      for (const Sum sum : {kQuantity, kPrice, kDiscount}) {
        RETURN_IF_ERROR(CheckFloat(next(), row, RoundedQuotient(sums[sum], 100 * sums[kCount])));
      }
      RETURN_IF_ERROR(CheckExact(next(), row++, sums[kCount]));
    }
    return absl::OkStatus();
  }

  const std::string sql_;
  const std::vector<Totals> totals_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> MakeQ6(const ClientOptions& server,
                                                 const BenchOptions& /*options*/,
                                                 const BenchTable& table) {
  return std::make_unique<Q6>(server, table, 1, 1);
}

absl::StatusOr<std::unique_ptr<Workload>> MakeDashboard(const ClientOptions& server,
                                                        const BenchOptions& options,
                                                        const BenchTable& table) {
  const int streams = OrDefault(options.streams, 4);
  return std::make_unique<Q6>(server, table, streams,
                              OrDefault(options.in_flight, kDashboardCallers / streams));
}

absl::StatusOr<std::unique_ptr<Workload>> MakeQ1(const ClientOptions& server,
                                                 const BenchOptions& /*options*/,
                                                 const BenchTable& table) {
  return std::make_unique<Q1>(server, table);
}

}  // namespace gpuagg::cli
