// Aggregates over row ranges of a resident table, many calls a request.

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/bench/answers.h"
#include "client/cli/bench/closed_loop.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

// Each request is a random stretch of a pool of ranges.
class RangePool : public ClosedLoop {
 public:
  absl::Status Report(Record& record) final {
    record.AddCount("rows_per_call", row_counts_[0]);
    record.AddCount("calls_per_request", row_counts_.size());
    RETURN_IF_ERROR(ClosedLoop::Report(record));
    return AddSample(client(), {.sql = sql_, .calls = Calls{.row_counts = {row_counts_[0]}}},
                     record);
  }

 protected:
  RangePool(const ClientOptions& server, const BenchOptions& options, std::string sql,
            size_t rows_per_call)
      : ClosedLoop(server, options.streams, options.in_flight, options.seed),
        sql_(std::move(sql)),
        row_counts_(options.calls_per_request, rows_per_call) {}

  size_t call_count() const { return row_counts_.size(); }
  size_t rows_per_call() const { return row_counts_[0]; }
  size_t FirstCall(uint32_t choice) const { return choice % (starts_.size() - call_count() + 1); }

  // Sets the first row of each range in the pool. REQUIRES: there are enough for one request.
  void SetStarts(std::vector<uint64_t> starts) { starts_ = std::move(starts); }

 private:
  void Submit(Client& client, uint32_t choice, Callback callback) const final {
    client.Submit({.sql = sql_,
                   .calls = Calls{.row_starts = {&starts_[FirstCall(choice)], call_count()},
                                  .row_counts = row_counts_}},
                  std::move(callback));
  }

  const std::string sql_;
  const std::vector<uint64_t> row_counts_;
  std::vector<uint64_t> starts_;
};

// Ranges of lineitem that start anywhere.
class Ranges final : public RangePool {
 public:
  Ranges(const ClientOptions& server, const BenchOptions& options, const BenchTable& table)
      : RangePool(server, options,
                  "select sum(l_extendedprice), min(l_quantity), count(*) from " + table.name(),
                  std::min(kRows, table.row_count())),
        ranges_(std::max(2 * call_count(), table.row_count() / kRowsPerPooledRange)) {
    std::mt19937_64 random(options.seed);
    for (Range& range : ranges_) range.start = random() % (table.row_count() - rows_per_call() + 1);
    std::ranges::sort(ranges_, {}, &Range::start);
    InParallel(ranges_.size(), CoreCount(), [&](size_t /*part*/, size_t first, size_t end) {
      WorkOut(Lineitem(table.data()), absl::MakeSpan(ranges_).subspan(first, end - first));
    });
    std::ranges::shuffle(ranges_, random);
    std::vector<uint64_t> starts(ranges_.size());
    std::ranges::transform(ranges_, starts.begin(), &Range::start);
    SetStarts(std::move(starts));
  }

 private:
  static constexpr size_t kRows = 4096;
  static constexpr size_t kRowsPerPooledRange = 128;

  struct Range {
    uint64_t start = 0;
    int64_t price = 0;
    int64_t least_quantity = 0;
  };

  // The ranges are sorted, so each sum is the difference of two prefix sums that only move forward.
  void WorkOut(const Lineitem& rows, absl::Span<Range> ranges) const {
    if (ranges.empty()) return;
    size_t start = ranges[0].start;
    size_t end = start;
    int64_t price = 0;
    for (Range& range : ranges) {
      for (; end < range.start + rows_per_call(); ++end) price += rows.ExtendedPrice(end);
      for (; start < range.start; ++start) price -= rows.ExtendedPrice(start);
      range.price = price;
      int64_t& least = range.least_quantity = rows.Quantity(start);
      for (size_t row = start; row < end && least > Lineitem::kLeastQuantity; ++row) {
        least = std::min(least, rows.Quantity(row));
      }
    }
  }

  absl::Status Verify(uint32_t choice, const Result& result) const override {
    RETURN_IF_ERROR(
        CheckShape(result, call_count(), {TypeId::kNumeric, TypeId::kNumeric, TypeId::kInt8}));
    const ColumnView prices = result.column(0);
    const ColumnView quantities = result.column(1);
    const ColumnView counts = result.column(2);
    const Range* ranges = &ranges_[FirstCall(choice)];
    for (size_t call = 0; call < call_count(); ++call) {
      RETURN_IF_ERROR(CheckExact(prices, call, ranges[call].price));
      RETURN_IF_ERROR(CheckExact(quantities, call, ranges[call].least_quantity));
      RETURN_IF_ERROR(CheckExact(counts, call, rows_per_call()));
    }
    return absl::OkStatus();
  }

  std::vector<Range> ranges_;
};

// Short ranges of one int8 column, each following the last, as in a segmented sum.
class Segments final : public RangePool {
 public:
  static constexpr size_t kRows = 16;

  Segments(const ClientOptions& server, const BenchOptions& options, const BenchTable& table)
      : RangePool(server, options, "select sum(word) from " + table.name(), kRows),
        sums_(table.row_count() / kRows) {
    std::vector<uint64_t> starts(sums_.size());
    InParallel(sums_.size(), CoreCount(), [&](size_t /*part*/, size_t first, size_t end) {
      const uint64_t seed = table.data().seed;
      for (size_t segment = first; segment < end; ++segment) {
        starts[segment] = segment * kRows;
        for (size_t i = 0; i < kRows; ++i) sums_[segment] += WordAt(seed, segment * kRows + i);
      }
    });
    SetStarts(std::move(starts));
  }

  size_t BytesPerCall() const override { return kRows * sizeof(int64_t); }

 private:
  absl::Status Verify(uint32_t choice, const Result& result) const override {
    RETURN_IF_ERROR(CheckShape(result, call_count(), {TypeId::kNumeric}));
    const ColumnView column = result.column(0);
    const int64_t* sums = &sums_[FirstCall(choice)];
    for (size_t call = 0; call < call_count(); ++call) {
      RETURN_IF_ERROR(CheckExact(column, call, sums[call]));
    }
    return absl::OkStatus();
  }

  std::vector<int64_t> sums_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> MakeRanges(const ClientOptions& server,
                                                     const BenchOptions& options,
                                                     const BenchTable& table) {
  BenchOptions settings = options;
  settings.streams = OrDefault(options.streams, std::clamp(CoreCount() / 2, 1, 8));
  settings.in_flight = OrDefault(options.in_flight, 4);
  settings.calls_per_request = OrDefault(options.calls_per_request, 4096);
  return std::make_unique<Ranges>(server, settings, table);
}

absl::StatusOr<std::unique_ptr<Workload>> MakeSegments(const ClientOptions& server,
                                                       const BenchOptions& options,
                                                       const BenchTable& table) {
  const size_t segments = table.row_count() / Segments::kRows;
  if (segments < 2) {
    return absl::InvalidArgumentError(
        absl::StrCat("segments needs --rows ", 2 * Segments::kRows, " or more"));
  }
  // One request at a time, so that no other shares the kernel time that it reports.
  BenchOptions settings = options;
  settings.streams = 1;
  settings.in_flight = 1;
  settings.calls_per_request =
      std::min(OrDefault(options.calls_per_request, 1 << 20), segments / 2);
  return std::make_unique<Segments>(server, settings, table);
}

}  // namespace gpuagg::cli
