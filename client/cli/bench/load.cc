// Putting lineitem, from memory.

#include <algorithm>
#include <vector>

#include "client/cli/bench/answers.h"
#include "client/cli/bench/workload.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

class Load final : public Workload {
 public:
  Load(const ClientOptions& server, const BenchOptions& options)
      : table_(server, kLineitem, {.row_count = options.rows, .seed = options.seed}),
        streams_(std::min<size_t>(OrDefault(options.streams, 1), table_.chunk_count())),
        chunks_(table_.chunk_count()),
        client_(server) {
    std::vector<absl::int128> checksums(CoreCount());
    InParallel(chunks_.size(), checksums.size(), [&](size_t /*part*/, size_t first, size_t end) {
      for (size_t chunk = first; chunk < end; ++chunk) chunks_[chunk] = table_.Generate(chunk);
    });
    InParallel(table_.row_count(), checksums.size(), [&](size_t part, size_t first, size_t end) {
      checksums[part] = Checksum(Lineitem(table_.data()), first, end);
    });
    for (const absl::int128 checksum : checksums) checksum_ += checksum;
    for (const Rows& chunk : chunks_) bytes_ += chunk.bytes;
  }

  void Run(TimedRun& run) override {
    Measurements& measured = run.measured();
    put_time_ = {};
    do {
      const Clock::time_point start = Clock::now();
      if (!run.Check(table_.Load(streams_, [&](size_t chunk) { return chunks_[chunk]; }))) return;
      const Clock::time_point end = Clock::now();
      if (!run.Check(Verify(measured)) || !run.Check(table_.Drop())) return;
      puts_ = ++measured.calls;
      measured.latency.Add(end - start);
      put_time_ += end - start;
      measured.checking_time += Clock::now() - end;
    } while (!run.IsOver(Clock::now()));
  }

  absl::Status Report(Record& record) override {
    const double rate = GigabytesPerSecond(puts_ * bytes_, put_time_);
    record.AddCount("bytes", bytes_);
    record.AddCount("streams", streams_);
    record.AddMeasure("gb_per_second", rate, 3);
    record.AddMeasure("gb_per_second_per_stream", rate / static_cast<double>(streams_), 3);
    return absl::OkStatus();
  }

 private:
  // A query that reads every column.
  static constexpr char kChecksumSql[] =
      "select count(*), sum(l_extendedprice + l_quantity * (l_shipdate - date '1970-01-01') + "
      "case when l_returnflag = 'R' then l_discount when l_linestatus = 'F' then l_tax else 0 end) "
      "from ";

  static absl::int128 Checksum(const Lineitem& rows, size_t first, size_t end) {
    absl::int128 sum = 0;
    for (size_t row = first; row < end; ++row) {
      sum += rows.ExtendedPrice(row) + rows.Quantity(row) * rows.ShipDate(row);
      if (Lineitem::kReturnFlags[rows.ReturnFlag(row)] == 'R') {
        sum += rows.Discount(row);
      } else if (Lineitem::kLineStatuses[rows.LineStatus(row)] == 'F') {
        sum += rows.Tax(row);
      }
    }
    return sum;
  }

  absl::Status Verify(Measurements& measured) {
    ASSIGN_OR_RETURN(const Result result, client_.Aggregate({.sql = kChecksumSql + table_.name()}));
    measured.device = result.execution().device;
    RETURN_IF_ERROR(CheckShape(result, 1, {TypeId::kInt8, TypeId::kNumeric}));
    RETURN_IF_ERROR(CheckExact(result.column(0), 0, table_.row_count()));
    return CheckExact(result.column(1), 0, checksum_);
  }

  BenchTable table_;
  const size_t streams_;
  std::vector<Rows> chunks_;
  size_t bytes_ = 0;
  absl::int128 checksum_ = 0;
  // How many puts the last run made.
  uint64_t puts_ = 0;
  Clock::duration put_time_{0};
  Client client_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> MakeLoad(const ClientOptions& server,
                                                   const BenchOptions& options) {
  return std::make_unique<Load>(server, options);
}

}  // namespace gpuagg::cli
