#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/result/group_evaluator.h"

namespace gpuagg::engine::result {
namespace {

// The rows that a thread finalises before it appends them. Their cells still fit its cache.
constexpr size_t kChunkRows = 8192;
// Fewer chunks than this take little longer than handing work to a thread does.
constexpr size_t kMinChunksPerThread = 2;

size_t ThreadCount(const Plan& plan, size_t rows) {
  // Only the evaluator that was prepared has the ValueCounts.
  if (plan.scan_count > 1) return 1;
  return std::min(rows / kChunkRows / kMinChunksPerThread, MaxThreadsPerCall());
}

class RowWriter {
 public:
  RowWriter(Groups& groups, std::span<Column> columns, size_t bytes, ResultRoom room)
      : groups_(groups), columns_(columns), room_(room), bytes_(bytes) {}

  bool is_too_large() const { return refused_bytes_ > 0; }
  absl::Status Refusal() const { return room_.Refusal(refused_bytes_); }

  void Write(std::span<const GroupId> rows, GroupEvaluator& evaluator) {
    Cell cells[kCellBatch];
    for (size_t first = 0; first < rows.size() && !is_too_large(); first += kCellBatch) {
      const std::span batch = Part(rows, first, kCellBatch);
      if (rows.size() > kCellBatch) Prefetch(batch);
      for (size_t output = 0; output < columns_.size(); ++output) {
        evaluator.Evaluate(groups_.plan->outputs[output].expr, batch, cells);
        Append({cells, batch.size()}, columns_[output]);
        evaluator.ReleaseCells();
      }
    }
  }

  // Threads finalise chunks at once, and take turns at each column to append them in order.
  void WriteOnThreads(std::span<const GroupId> rows, size_t threads, GroupEvaluator& evaluator) {
    std::atomic<size_t> next_row = 0;
    std::vector<Turn> turns(columns_.size());
    const auto work = [&](GroupEvaluator& own) {
      std::vector<Cell> cells(kChunkRows);
      while (!is_too_large()) {
        const size_t first = next_row.fetch_add(kChunkRows);
        if (first >= rows.size()) break;
        WriteChunk(Part(rows, first, kChunkRows), first / kChunkRows, turns, cells, own);
      }
    };
    std::vector<absl::Status> errors(threads);
    const MemoryBudget share = groups_.budget.Share(threads);
    RunInParallel(threads, [&](size_t thread) {
      if (thread == 0) return work(evaluator);
      MemoryBudget budget = share;
      GroupEvaluator own(groups_, budget);
      work(own);
      errors[thread] = own.TakeError();
    });
    for (const absl::Status& error : errors) {
      if (!error.ok()) evaluator.Fail(error);
    }
  }

 private:
  // Which chunk a column takes next.
  struct Turn {
    absl::Mutex mutex;
    size_t chunk ABSL_GUARDED_BY(mutex) = 0;
  };

  static std::span<const GroupId> Part(std::span<const GroupId> rows, size_t first, size_t most) {
    return rows.subspan(first, std::min(most, rows.size() - first));
  }

  void Prefetch(std::span<const GroupId> batch) const {
    for (const GroupId group : batch) groups_.Prefetch(group);
  }

  void WriteChunk(std::span<const GroupId> rows, size_t chunk, std::span<Turn> turns,
                  std::span<Cell> cells, GroupEvaluator& evaluator) {
    for (size_t output = 0; output < columns_.size(); ++output) {
      // Other threads wait for this chunk's turn to pass, so nothing here may throw.
      absl::Status status = CatchOutOfMemory([&] {
        for (size_t first = 0; first < rows.size(); first += kCellBatch) {
          const std::span batch = Part(rows, first, kCellBatch);
          if (output == 0) Prefetch(batch);
          evaluator.Evaluate(groups_.plan->outputs[output].expr, batch, &cells[first]);
        }
      });
      Turn& turn = turns[output];
      const auto is_mine = [&] {
        turn.mutex.AssertReaderHeld();
        return turn.chunk == chunk;
      };
      const absl::MutexLock lock(&turn.mutex, absl::Condition(&is_mine));
      ++turn.chunk;
      if (status.ok() && !is_out_of_memory_) {
        status = CatchOutOfMemory([&] { Append(cells.first(rows.size()), columns_[output]); });
      }
      if (!status.ok()) {
        is_out_of_memory_ = true;
        evaluator.Fail(status);
      }
      evaluator.ReleaseCells();
    }
  }

  // Leaves out text that would take the result past its limit.
  void Append(std::span<const Cell> cells, Column& column) {
    if (column.type.is_text()) {
      size_t added = 0;
      for (const Cell& cell : cells) added += cell.text().size();
      if (const size_t bytes = bytes_ += added; !room_.Fits(bytes)) refused_bytes_ = bytes;
      if (is_too_large()) return;
      Reserve(column.values, column.values.size() + added);
    }
    AppendCells(cells, column);
  }

  Groups& groups_;
  const std::span<Column> columns_;
  const ResultRoom room_;
  std::atomic<size_t> bytes_;
  std::atomic<size_t> refused_bytes_ = 0;
  std::atomic<bool> is_out_of_memory_ = false;  // so a column may be only partly written
};

}  // namespace

absl::Status AppendRows(Groups& groups, std::span<const GroupId> rows, GroupEvaluator& evaluator,
                        std::span<Column> columns, ResultRoom room) {
  size_t bytes = 0;
  for (const Column& column : columns) {
    bytes += column.bytes() + FixedBytes(column.type, rows.size());
  }
  if (!room.Fits(bytes)) return room.Refusal(bytes);
  if (rows.size() > kCellBatch) {
    for (Column& column : columns) {
      std::string& fixed = column.type.is_text() ? column.offsets : column.values;
      Reserve(fixed, fixed.size() + FixedBytes(column.type, rows.size()));
    }
  }

  RowWriter writer(groups, columns, bytes, room);
  if (const size_t threads = ThreadCount(*groups.plan, rows.size()); threads > 1) {
    writer.WriteOnThreads(rows, threads, evaluator);
  } else {
    writer.Write(rows, evaluator);
  }
  absl::Status status = evaluator.TakeError();
  return writer.is_too_large() ? writer.Refusal() : std::move(status);
}

}  // namespace gpuagg::engine::result
