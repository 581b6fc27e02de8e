// Small sums, many to a request.

#include <algorithm>
#include <utility>

#include "client/cli/bench/closed_loop.h"
#include "client/cli/bench/sum_pool.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kDefaultRowsPerRequest = size_t{1} << 16;
constexpr size_t kDefaultInFlight = 4;

class Tiny final : public ClosedLoop {
 public:
  Tiny(const ClientOptions& server, const BenchOptions& options, size_t calls)
      : ClosedLoop(server, OrDefault(options.streams, std::clamp(CoreCount() / 2, 1, 8)),
                   OrDefault(options.in_flight, kDefaultInFlight), options.seed),
        pool_(options, 2 * calls),
        row_counts_(calls, pool_.rows_per_call()) {}

  absl::Status Report(Record& record) override {
    record.AddCount("rows", pool_.rows_per_call());
    record.AddCount("calls_per_request", row_counts_.size());
    return ClosedLoop::Report(record);
  }

 private:
  size_t FirstCall(uint32_t choice) const {
    return choice % (pool_.size() - row_counts_.size() + 1);
  }

  void Submit(Client& client, uint32_t choice, Callback callback) const override {
    client.Submit({.sql = SumPool::kSql,
                   .columns = {pool_.Rows(FirstCall(choice), row_counts_.size())},
                   .calls = Calls{.row_counts = row_counts_}},
                  std::move(callback));
  }

  absl::Status Verify(uint32_t choice, const Result& result) const override {
    return pool_.Verify(FirstCall(choice), row_counts_.size(), result);
  }

  const SumPool pool_;
  const std::vector<uint64_t> row_counts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> MakeTiny(const ClientOptions& server,
                                                   const BenchOptions& options) {
  const size_t rows = SumPool::RowsPerCall(options);
  const size_t calls =
      OrDefault(options.calls_per_request, std::max<size_t>(kDefaultRowsPerRequest / rows, 1));
  if (calls * rows * sizeof(int64_t) > server.max_message_bytes) {
    return absl::InvalidArgumentError("--calls-per-request times --rows is too much for a message");
  }
  return std::make_unique<Tiny>(server, options, calls);
}

}  // namespace gpuagg::cli
