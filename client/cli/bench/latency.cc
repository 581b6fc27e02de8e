// One small sum at a time, each by a unary RPC.

#include <algorithm>

#include "client/cli/bench/sum_pool.h"
#include "client/cli/bench/workload.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

class Latency final : public Workload {
 public:
  Latency(const ClientOptions& server, const BenchOptions& options)
      : comparison_seconds_(std::min(options.seconds, 1.0)), pool_(options, 2), client_(server) {}

  void Run(TimedRun& run) override { RunWith(&Client::AggregateUnary, run); }

  // For comparison: the same call over a stream, and a gRPC call that does nothing.
  absl::Status Report(Record& record) override {
    TimedRun streamed(comparison_seconds_);
    RunWith(&Client::Aggregate, streamed);
    ASSIGN_OR_RETURN(const Measurements measured, streamed.Total());
    record.AddMeasure("streamed_p50_ms", measured.latency.PercentileMs(50), kMsDecimals);

    Histogram empty_calls;
    const TimedRun run(comparison_seconds_);
    do {
      const Clock::time_point start = Clock::now();
      RETURN_IF_ERROR(client_.CheckHealth());
      empty_calls.Add(Clock::now() - start);
    } while (!run.IsOver(Clock::now()));
    record.AddMeasure("empty_call_p50_ms", empty_calls.PercentileMs(50), kMsDecimals);
    record.AddMeasure("empty_call_p99_ms", empty_calls.PercentileMs(99), kMsDecimals);
    record.AddCount("rows", pool_.rows_per_call());
    return absl::OkStatus();
  }

 private:
  void RunWith(absl::StatusOr<Result> (Client::*aggregate)(const Request&), TimedRun& run) {
    Measurements& measured = run.measured();
    do {
      const size_t call = measured.calls % pool_.size();
      const Clock::time_point start = Clock::now();
      const absl::StatusOr<Result> result =
          (client_.*aggregate)({.sql = SumPool::kSql, .columns = {pool_.Rows(call, 1)}});
      const Clock::duration elapsed = Clock::now() - start;
      if (!run.Check(result.status()) || !run.Check(pool_.Verify(call, 1, *result))) return;
      ++measured.calls;
      measured.AddTiming(elapsed, result->execution());
    } while (!run.IsOver(Clock::now()));
  }

  const double comparison_seconds_;
  const SumPool pool_;
  Client client_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> MakeLatency(const ClientOptions& server,
                                                      const BenchOptions& options) {
  return std::make_unique<Latency>(server, options);
}

}  // namespace gpuagg::cli
