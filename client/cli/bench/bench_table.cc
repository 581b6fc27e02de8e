#include "client/cli/bench/bench_table.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/cli/bench/parallel.h"
#include "client/cli/bench/timed_run.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

// Small enough to be sent while it is still in the cache.
constexpr size_t kChunkRows = size_t{1} << 16;
constexpr size_t kMaxLoadStreams = 8;

std::string UniqueName(const Dataset& dataset) {
  std::random_device random;
  return absl::StrFormat("gpuagg_bench_%s_%08x%08x", dataset.name, random(), random());
}

}  // namespace

BenchTable::BenchTable(const ClientOptions& server, const Dataset& dataset, const DataOptions& data)
    : client_(server), dataset_(dataset), data_(data), name_(UniqueName(dataset)) {}

BenchTable::~BenchTable() { Drop().IgnoreError(); }

size_t BenchTable::chunk_count() const { return (row_count() + kChunkRows - 1) / kChunkRows; }

Rows BenchTable::Generate(size_t chunk) const {
  const size_t first_row = chunk * kChunkRows;
  return dataset_.generate(data_, first_row, std::min(kChunkRows, row_count() - first_row));
}

absl::Status BenchTable::Load(size_t streams, const ChunkSource& source) {
  std::vector<Field> schema;
  for (const ColumnView& column : dataset_.generate(data_, 0, 0).columns) {
    schema.push_back({std::string(column.name()), column.type()});
  }
  RETURN_IF_ERROR(client_.StartPut({.table = name_, .schema = schema, .order_by = data_.order_by})
                      .Commit()
                      .status());
  exists_ = true;

  std::vector<Put> puts;
  while (puts.size() < std::min(streams, chunk_count())) {
    puts.push_back(client_.StartPut({.table = name_, .mode = PutMode::kAppend, .schema = schema}));
  }
  InParallel(chunk_count(), puts.size(), [&](size_t part, size_t first, size_t end) {
    for (size_t chunk = first; chunk < end && CheckNotInterrupted().ok(); ++chunk) {
      // The put keeps its error for `Commit`.
      if (!puts[part].Write(source(chunk).columns).ok()) return;
    }
  });
  RETURN_IF_ERROR(CheckNotInterrupted());
  for (Put& put : puts) RETURN_IF_ERROR(put.Commit().status());
  return absl::OkStatus();
}

absl::Status BenchTable::Load() {
  const Clock::time_point start = Clock::now();
  const size_t streams =
      std::min({kMaxLoadStreams, static_cast<size_t>(CoreCount()), chunk_count()});
  RETURN_IF_ERROR(Load(streams, [&](size_t chunk) { return Generate(chunk); }));
  if (data_.order_by.empty()) return absl::OkStatus();

  // Each stream has left a sorted run, and merging those would compete with the workload. The
  // server merges until each run has over three times the rows of those after it, if it has the
  // memory, so this must not wait for ever.
  const size_t merged_run_count = streams <= 4 ? 1 : 2;
  const Clock::time_point deadline = Clock::now() + 3 * (Clock::now() - start);
  while (Clock::now() < deadline) {
    ASSIGN_OR_RETURN(const size_t run_count, RunCount());
    if (run_count <= merged_run_count) break;
    RETURN_IF_ERROR(CheckNotInterrupted());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> BenchTable::RunCount() {
  ASSIGN_OR_RETURN(const std::vector<Table> tables, client_.ListTables(name_));
  if (tables.empty()) return absl::NotFoundError("table " + name_ + " has been dropped");
  return tables[0].run_count;
}

absl::Status BenchTable::Drop() {
  return std::exchange(exists_, false) ? client_.DropTable(name_) : absl::OkStatus();
}

}  // namespace gpuagg::cli
