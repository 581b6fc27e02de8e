// Large queries on the table `x`: one at a time, and behind small ones.

#include <atomic>
#include <future>
#include <thread>
#include <utility>

#include "client/cli/bench/answers.h"
#include "client/cli/bench/closed_loop.h"
#include "client/cli/bench/group_query.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

using Kind = GroupQuery::Kind;

class Groups final : public ClosedLoop {
 public:
  Groups(const ClientOptions& server, const BenchTable& table, Kind kind, size_t bytes_per_row)
      : ClosedLoop(server, 1, 1, table.data().seed),
        query_(kind, table),
        bytes_per_call_(bytes_per_row * table.row_count()) {}

  size_t BytesPerCall() const override { return bytes_per_call_; }

  absl::Status Report(Record& record) override {
    return AddSample(client(), {.sql = query_.sql()}, record);
  }

 private:
  void Submit(Client& client, uint32_t choice, Callback callback) const override {
    query_.Submit(client, choice, std::move(callback));
  }

  absl::Status Verify(uint32_t choice, const Result& result) const override {
    return query_.Verify(choice, result);
  }

  const GroupQuery query_;
  const size_t bytes_per_call_;
};

class Isolation final : public Workload {
 public:
  Isolation(const ClientOptions& server, const BenchTable& table, std::unique_ptr<Workload> latency)
      : query_(Kind::kSumsById6, table), latency_(std::move(latency)), client_(server) {}

  void Run(TimedRun& run) override {
    std::atomic<bool> done = false;
    large_queries_ = {};
    std::jthread other_client([&] { run.Check(LoopUntil(done)); });
    latency_->Run(run);
    done = true;
    const Clock::time_point end = Clock::now();
    other_client.join();
    run.measured().checking_time += Clock::now() - end;
  }

  absl::Status Report(Record& record) override {
    record.AddCount("large_queries", large_queries_.count());
    record.AddMeasure("large_query_p50_ms", large_queries_.PercentileMs(50), kMsDecimals);
    return absl::OkStatus();
  }

 private:
  // Checks each answer while the next query runs, so that the server is never left idle.
  absl::Status LoopUntil(const std::atomic<bool>& done) {
    std::future<absl::Status> checked;
    do {
      const auto choice = static_cast<uint32_t>(large_queries_.count());
      std::promise<absl::StatusOr<Result>> promise;
      std::future<absl::StatusOr<Result>> answer = promise.get_future();
      const Clock::time_point start = Clock::now();
      query_.Submit(client_, choice, [promise = std::move(promise)](const auto& result) mutable {
        promise.set_value(result);
      });
      if (checked.valid()) RETURN_IF_ERROR(checked.get());
      ASSIGN_OR_RETURN(const Result result, answer.get());
      large_queries_.Add(Clock::now() - start);
      checked = std::async(std::launch::async, &GroupQuery::Verify, &query_, choice, result);
    } while (!done);
    return checked.get();
  }

  const GroupQuery query_;
  const std::unique_ptr<Workload> latency_;
  Histogram large_queries_;
  Client client_;
};

// The bytes of a row that a grouped query reads: a key, v1, v2 and v3.
constexpr size_t kGroupedRowBytes = 3 * sizeof(int32_t) + sizeof(double);

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> MakeFloatSum(const ClientOptions& server,
                                                       const BenchOptions& /*options*/,
                                                       const BenchTable& table) {
  return std::make_unique<Groups>(server, table, Kind::kFloatSum, sizeof(double));
}

absl::StatusOr<std::unique_ptr<Workload>> MakeGroups100(const ClientOptions& server,
                                                        const BenchOptions& /*options*/,
                                                        const BenchTable& table) {
  return std::make_unique<Groups>(server, table, Kind::kAveragesById4, kGroupedRowBytes);
}

absl::StatusOr<std::unique_ptr<Workload>> MakeGroups1m(const ClientOptions& server,
                                                       const BenchOptions& /*options*/,
                                                       const BenchTable& table) {
  return std::make_unique<Groups>(server, table, Kind::kSumsById6, kGroupedRowBytes);
}

absl::StatusOr<std::unique_ptr<Workload>> MakeIsolation(const ClientOptions& server,
                                                        const BenchOptions& options,
                                                        const BenchTable& table) {
  ASSIGN_OR_RETURN(std::unique_ptr<Workload> latency, MakeLatency(server, {.seed = options.seed}));
  return std::make_unique<Isolation>(server, table, std::move(latency));
}

}  // namespace gpuagg::cli
