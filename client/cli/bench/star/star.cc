#include "client/cli/bench/star/star.h"

#include <chrono>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/bench/star/star_query.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

using Milliseconds = std::chrono::duration<double, std::milli>;

class Star final : public Workload {
 public:
  Star(const ClientOptions& server, const BenchOptions& options)
      : client_(server), tables_(server, {.row_count = options.rows, .seed = options.seed}) {}

  // Loads the tables, works out the answers, and times the first run of each query.
  absl::Status Prepare() {
    const Clock::time_point start = Clock::now();
    RETURN_IF_ERROR(tables_.Load());
    load_time_ = Clock::now() - start;
    for (const StarShape& shape : StarShapes()) {
      RETURN_IF_ERROR(CheckNotInterrupted());
      queries_.push_back({.name = shape.name, .query = StarQuery(shape, tables_)});
    }
    // This connects, which is not to be counted in a first run.
    const std::string count = tables_.WithNames("select count(*) from {sales}");
    RETURN_IF_ERROR(client_.Aggregate({.sql = count}).status());
    for (TimedQuery& timed : queries_) {
      Measurements first;
      ASSIGN_OR_RETURN(const Result result, Call(timed, 0, first));
      timed.first_ms = first.latency.PercentileMs(50);
      const ColumnView sums = result.column(result.column_count() - 1);
      for (size_t row = 0; row < sums.row_count(); ++row) {
        if (!sums.IsNull(row)) timed.sample += static_cast<int64_t>(sums.GetNumeric(row));
      }
    }
    return absl::OkStatus();
  }

  void Run(TimedRun& run) override {
    for (TimedQuery& timed : queries_) timed.measured = {};
    do {
      variant_ = (variant_ + 1) % StarQuery::kVariants;
      for (TimedQuery& timed : queries_) {
        if (!run.Check(Call(timed, variant_, run.measured()).status())) return;
      }
    } while (!run.IsOver(Clock::now()));
  }

  absl::Status Report(Record& record) override {
    double log_sum = 0;
    double first_log_sum = 0;
    std::vector<int64_t> samples;
    for (const TimedQuery& timed : queries_) {
      const Histogram& latency = timed.measured.latency;
      const std::string prefix = absl::StrCat("q", timed.name);
      const double kernel_ms =
          Milliseconds(timed.measured.kernel_time).count() / static_cast<double>(latency.count());
      record.AddMeasure(prefix + "_ms", latency.PercentileMs(50), kMsDecimals);
      record.AddMeasure(prefix + "_kernel_ms", kernel_ms, kMsDecimals);
      record.AddMeasure(prefix + "_first_ms", timed.first_ms, kMsDecimals);
      log_sum += std::log(latency.PercentileMs(50));
      first_log_sum += std::log(timed.first_ms);
      samples.push_back(timed.sample);
    }
    const auto count = static_cast<double>(queries_.size());
    record.AddMeasure("geometric_mean_ms", std::exp(log_sum / count), kMsDecimals);
    record.AddMeasure("first_geometric_mean_ms", std::exp(first_log_sum / count), kMsDecimals);
    record.AddMeasure("load_seconds", load_time_.count(), 3);
    record.AddText("sample", absl::StrJoin(samples, " "));
    return absl::OkStatus();
  }

  int ScanCount() const override { return static_cast<int>(queries_.size()); }

 private:
  struct TimedQuery {
    const char* name;
    StarQuery query;
    double first_ms = 0;
    // The total of the sums that the first variant gives.
    int64_t sample = 0;
    // Of this query alone, in the latest run.
    Measurements measured;
  };

  // Runs a variant, checks its answer, and adds its times to the query's own and to `total`.
  absl::StatusOr<Result> Call(TimedQuery& timed, size_t variant, Measurements& total) {
    const Clock::time_point start = Clock::now();
    ASSIGN_OR_RETURN(Result result, client_.Aggregate({.sql = timed.query.sql(variant)}));
    const Clock::time_point end = Clock::now();
    RETURN_IF_ERROR(timed.query.Check(variant, result));
    timed.measured.AddTiming(end - start, result.execution());
    total.AddTiming(end - start, result.execution());
    ++total.calls;
    total.checking_time += Clock::now() - end;
    return result;
  }

  Client client_;
  StarTables tables_;
  std::chrono::duration<double> load_time_{0};
  std::vector<TimedQuery> queries_;
  size_t variant_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> MakeStar(const ClientOptions& server,
                                                   const BenchOptions& options) {
  auto star = std::make_unique<Star>(server, options);
  RETURN_IF_ERROR(star->Prepare());
  return star;
}

}  // namespace gpuagg::cli
