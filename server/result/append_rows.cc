#include "server/result/append_rows.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <utility>
#include <vector>

namespace gpuagg::engine::result {
namespace {

// Fewer take little longer than starting a thread does.
constexpr size_t kMinRowsForThreads = 32768;
constexpr size_t kMaxThreads = 8;

size_t ThreadCount(const Plan& plan, size_t rows) {
  static const size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
  // Scans of values are gathered by one evaluator, for itself.
  if (rows < kMinRowsForThreads || plan.scans.size() > 1) return 1;
  return std::min({plan.outputs.size(), cores, kMaxThreads});
}

struct RowWriter {
  // Fills every `step`th column from `first` on. Stops once the result is too large.
  void Fill(size_t first, size_t step, GroupEvaluator& evaluator) {
    Cell cells[kCellBatch];
    for (size_t row = 0; row < rows.size(); row += kCellBatch) {
      const std::span batch = rows.subspan(row, std::min(kCellBatch, rows.size() - row));
      // The processor foresees a run of neighbours by itself.
      if (rows.size() > kCellBatch && batch.back() - batch.front() != batch.size() - 1) {
        for (const GroupId group : batch) groups.Prefetch(group);
      }
      const std::span<const Cell> results(cells, batch.size());
      for (size_t output = first; output < columns.size(); output += step) {
        evaluator.Evaluate(groups.plan->outputs[output].expr, batch, cells);
        if (columns[output].type.is_text() && !MakeRoomForTexts(results, columns[output])) return;
        AppendCells(results, columns[output]);
        evaluator.ReleaseCells();
      }
    }
  }

  bool MakeRoomForTexts(std::span<const Cell> cells, Column& column) {
    size_t added = 0;
    for (const Cell& cell : cells) added += cell.text().size();
    if ((bytes += added) > max_bytes) return false;
    Reserve(column.values, column.values.size() + added);
    return true;
  }

  const Groups& groups;
  const std::span<const GroupId> rows;
  const std::span<Column> columns;
  const size_t max_bytes;
  std::atomic<size_t> bytes;
};

}  // namespace

absl::Status AppendRows(Groups& groups, std::span<const GroupId> rows, GroupEvaluator& evaluator,
                        std::span<Column> columns, size_t max_result_bytes) {
  size_t bytes = 0;
  for (const Column& column : columns) {
    bytes += column.bytes() + FixedBytes(column.type, rows.size());
  }
  if (bytes > max_result_bytes) return ResultTooLarge(max_result_bytes);
  if (rows.size() > kCellBatch) {
    for (Column& column : columns) {
      std::string& fixed = column.type.is_text() ? column.offsets : column.values;
      Reserve(fixed, fixed.size() + FixedBytes(column.type, rows.size()));
    }
  }

  RowWriter writer{groups, rows, columns, max_result_bytes, bytes};
  const size_t threads = ThreadCount(*groups.plan, rows.size());
  std::vector<std::future<absl::Status>> others;
  for (size_t thread = 1; thread < threads; ++thread) {
    others.push_back(std::async([&, thread, budget = groups.budget.Share(threads)]() mutable {
      GroupEvaluator own(groups, budget);
      writer.Fill(thread, threads, own);
      return own.TakeError();
    }));
  }
  writer.Fill(0, threads, evaluator);
  for (std::future<absl::Status>& other : others) {
    if (const absl::Status status = other.get(); !status.ok()) evaluator.Fail(status);
  }
  absl::Status status = evaluator.TakeError();
  return writer.bytes > max_result_bytes ? ResultTooLarge(max_result_bytes) : std::move(status);
}

}  // namespace gpuagg::engine::result
