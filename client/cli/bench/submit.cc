// Small sums, from one thread that makes single asynchronous calls.

#include <algorithm>
#include <utility>

#include "client/cli/bench/sum_pool.h"
#include "client/cli/bench/workload.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kDefaultInFlight = size_t{1} << 15;
// Roughly what the client counts for a call besides its rows.
constexpr size_t kCallOverheadBytes = 42;
// Reading the clock takes about as long as a call, so only one in this many is timed.
constexpr int kCallsPerTiming = 256;

class SingleCalls final : public Workload {
 public:
  SingleCalls(Client client, Statement statement, const BenchOptions& options)
      : options_(options),
        pool_(options, 2),
        statement_(std::move(statement)),
        client_(std::move(client)) {}

  void Run(TimedRun& run) override {
    run_ = &run;
    size_t call = 0;
    Clock::time_point now = Clock::now();
    do {
      statement_.Submit({pool_.Rows(call, 1)}, {}, [this, call, now](const auto& result) {
        if (Receive(call, result))
          run_->measured().AddTiming(Clock::now() - now, result->execution());
      });
      for (int i = 1; i < kCallsPerTiming; ++i) {
        call = After(call);
        statement_.Submit({pool_.Rows(call, 1)}, {},
                          [this, call](const auto& result) { Receive(call, result); });
      }
      call = After(call);
      now = Clock::now();
    } while (!run.IsOver(now));
    client_.Wait();
  }

  absl::Status Report(Record& record) override {
    record.AddCount("rows", pool_.rows_per_call());
    record.AddCount("streams", options_.streams);
    record.AddCount("in_flight", options_.in_flight);
    return absl::OkStatus();
  }

 private:
  size_t After(size_t call) const { return call + 1 == pool_.size() ? 0 : call + 1; }

  bool Receive(size_t call, const absl::StatusOr<Result>& result) {
    if (!run_->Check(result.status()) || !run_->Check(pool_.Verify(call, 1, *result))) {
      return false;
    }
    ++run_->measured().calls;
    return true;
  }

  const BenchOptions options_;
  const SumPool pool_;
  const Statement statement_;
  TimedRun* run_ = nullptr;
  Client client_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> MakeSubmit(const ClientOptions& server,
                                                     const BenchOptions& options) {
  BenchOptions settings = options;
  const size_t call_bytes = SumPool::RowsPerCall(options) * sizeof(int64_t) + kCallOverheadBytes;
  settings.streams = OrDefault(options.streams, std::clamp(CoreCount() / 4, 1, 2));
  settings.in_flight = OrDefault(options.in_flight,
                                 std::min(kDefaultInFlight, server.max_pending_bytes / call_bytes));
  ClientOptions tuned = server;
  tuned.streams = settings.streams;
  tuned.max_pending_bytes = settings.streams * settings.in_flight * call_bytes;
  Client client(tuned);
  ASSIGN_OR_RETURN(Statement statement,
                   client.Prepare({.sql = SumPool::kSql, .schema = {{"x", TypeId::kInt8}}}));
  return std::make_unique<SingleCalls>(std::move(client), std::move(statement), settings);
}

}  // namespace gpuagg::cli
