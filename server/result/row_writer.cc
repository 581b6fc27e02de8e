#include "server/result/row_writer.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "server/base/integers.h"
#include "server/base/limits.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/base/threads.h"

namespace gpuagg::engine::result {
namespace {

// A part that is sent becomes a message, and long messages cost a client less.
constexpr size_t kSentPartBytes = 2 * kMiB;
// A part that is appended to a result should still be in the cache then.
constexpr size_t kAppendedPartBytes = 256 * kKiB;
// The parts that threads are writing should be few beside the limit on a result.
constexpr size_t kMinPartsPerRoom = 16;
constexpr size_t kLikelyTextBytes = 12;

std::span<const GroupId> Slice(std::span<const GroupId> rows, size_t first, size_t most) {
  return rows.subspan(first, std::min(most, rows.size() - first));
}

size_t RowsOfPart(const Plan& plan, size_t part_bytes) {
  size_t row_bytes = 1;
  for (const Output& output : plan.outputs) {
    const DataType type = output.expr.type;
    row_bytes += type.is_text() ? sizeof(int32_t) + kLikelyTextBytes : ValueBytes(type);
  }
  return RoundUp(part_bytes / row_bytes + 1, kCellBatch);
}

void ReserveRows(size_t rows, Column& column) {
  std::string& fixed = column.type.is_text() ? column.offsets : column.values;
  Reserve(fixed, fixed.size() + FixedBytes(column.type, rows));
}

// Appends up to kCellBatch rows. Before it copies texts, it asks `admit` for their bytes.
absl::Status WriteBatch(const Groups& groups, std::span<const GroupId> rows,
                        GroupEvaluator& evaluator, std::span<Column> columns,
                        absl::FunctionRef<absl::Status(size_t text_bytes)> admit) {
  Cell cells[kCellBatch];
  for (size_t output = 0; output < columns.size(); ++output) {
    const Expr& expr = groups.plan->outputs[output].expr;
    Column& column = columns[output];
    if (groups.selected.size() > 0 && expr.op == Op::kAggregate &&
        SelectedRows::IsPlain(expr.type)) {
      groups.selected.AppendTo(column, expr.index, rows);
      continue;
    }
    evaluator.Evaluate(expr, rows, cells);
    if (column.type.is_text()) {
      size_t added = 0;
      for (const Cell& cell : std::span(cells, rows.size())) added += cell.text().size();
      RETURN_IF_ERROR(admit(added));
      Reserve(column.values, column.values.size() + added);
    }
    AppendCells({cells, rows.size()}, column);
    evaluator.ReleaseCells();
  }
  return absl::OkStatus();
}

// Each thread takes a *chunk* of rows, writes it as a part, and waits for its turn at the sink. A
// chunk with long texts becomes several parts.
class PartWriter {
 public:
  PartWriter(Groups& groups, std::span<const GroupId> rows, size_t part_bytes, const PartSink& sink,
             ResultRoom room)
      : groups_(groups),
        rows_(rows),
        sink_(sink),
        room_(room),
        part_bytes_(std::min(part_bytes, room.max_bytes() / kMinPartsPerRoom)) {}

  absl::Status Run(GroupEvaluator& evaluator) {
    const size_t threads =
        std::clamp<size_t>(rows_.size() / kMinItemsPerThread / 2, 1, MaxThreadsPerCall());
    const size_t chunks = DivideUp(rows_.size(), RowsOfPart(*groups_.plan, part_bytes_));
    chunk_rows_ = RoundUp(DivideUp(rows_.size(), RoundUp(chunks, threads)), kCellBatch);
    ThreadEvaluators evaluators(evaluator, threads);
    RunInParallel(threads, [&](size_t thread) { Work(evaluators[thread]); });
    absl::Status error = evaluators.TakeError();
    const absl::MutexLock lock(&mutex_);
    return status_.ok() ? std::move(error) : status_;
  }

 private:
  void Work(GroupEvaluator& evaluator) {
    ResultPart part;
    MemoryCharge charge;
    for (bool goes_on = true; goes_on;) {
      const size_t chunk = next_chunk_++;
      if (chunk * chunk_rows_ >= rows_.size()) break;
      // Other threads wait for this chunk's turn to pass, so nothing may throw past it.
      absl::Status status = CatchOutOfMemory([&] { return Write(chunk, evaluator, part, charge); });
      goes_on = AwaitTurn(chunk) && status.ok();
      const absl::MutexLock lock(&mutex_);
      status_.Update(std::move(status));
      ++turn_;
    }
    RecycleColumns(part);
  }

  // Returns whether all earlier chunks have been taken by the sink.
  bool AwaitTurn(size_t chunk) {
    const auto is_turn = [&] {
      mutex_.AssertReaderHeld();
      return turn_ == chunk || !status_.ok();
    };
    const absl::MutexLock lock(&mutex_, absl::Condition(&is_turn));
    return status_.ok();
  }

  absl::Status Write(size_t chunk, GroupEvaluator& evaluator, ResultPart& part,
                     MemoryCharge& charge) {
    for (std::span rows = Slice(rows_, chunk * chunk_rows_, chunk_rows_); !rows.empty();) {
      ASSIGN_OR_RETURN(const size_t written, Fill(rows, evaluator, part, charge));
      rows = rows.subspan(written);
      // After a row's error the others are still evaluated, since the least error is reported.
      if (evaluator.has_error()) has_row_error_ = true;
      if (!AwaitTurn(chunk)) break;
      if (!has_row_error_) RETURN_IF_ERROR(sink_(part));
    }
    return absl::OkStatus();
  }

  // Makes a part of the first of the rows, and returns how many it has.
  absl::StatusOr<size_t> Fill(std::span<const GroupId> rows, GroupEvaluator& evaluator,
                              ResultPart& part, MemoryCharge& charge) const {
    const std::vector<Output>& outputs = groups_.plan->outputs;
    size_t fixed_bytes = 0;
    for (const Output& output : outputs) fixed_bytes += FixedBytes(output.expr.type, rows.size());
    RETURN_IF_ERROR(charge.Cover(fixed_bytes));
    part.resize(outputs.size());
    for (size_t i = 0; i < part.size(); ++i) {
      part[i].Reset(outputs[i].expr.type);
      ReserveRows(rows.size(), part[i]);
      if (part[i].type.is_text()) Reserve(part[i].values, rows.size() * kLikelyTextBytes);
    }
    size_t text_bytes = 0;
    const auto admit = [&](size_t added) {
      text_bytes += added;
      if (text_bytes > room_.max_bytes()) return room_.Refusal(text_bytes);
      return charge.Cover(fixed_bytes + text_bytes);
    };
    size_t done = 0;
    while (done < rows.size() && text_bytes <= part_bytes_) {
      const std::span batch = Slice(rows, done, kCellBatch);
      if (!RequestScope::Spend(batch.size() * part.size())) return RequestScope::status();
      groups_.Prefetch(batch);
      RETURN_IF_ERROR(WriteBatch(groups_, batch, evaluator, part, admit));
      done += batch.size();
    }
    return done;
  }

  Groups& groups_;
  const std::span<const GroupId> rows_;
  const PartSink& sink_;
  const ResultRoom room_;
  const size_t part_bytes_;
  size_t chunk_rows_ = 0;
  std::atomic<size_t> next_chunk_ = 0;
  std::atomic<bool> has_row_error_ = false;

  absl::Mutex mutex_;
  size_t turn_ ABSL_GUARDED_BY(mutex_) = 0;  // the chunk that may use the sink
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status AppendRows(Groups& groups, std::span<const GroupId> rows, GroupEvaluator& evaluator,
                        std::span<Column> columns, ResultRoom room) {
  size_t bytes = BytesOf(columns);
  for (const Column& column : columns) bytes += FixedBytes(column.type, rows.size());
  if (!room.Fits(bytes)) return room.Refusal(bytes);
  const auto admit = [&](size_t text_bytes) {
    return room.Fits(bytes += text_bytes) ? absl::OkStatus() : room.Refusal(bytes);
  };
  if (rows.size() > kCellBatch) {
    for (Column& column : columns) ReserveRows(rows.size(), column);
  }

  if (rows.size() >= 4 * kMinItemsPerThread) {
    const PartSink append = [&](ResultPart& part) {
      for (const Column& column : part) {
        if (column.type.is_text()) RETURN_IF_ERROR(admit(column.values.size()));
      }
      AppendPart(part, columns);
      return absl::OkStatus();
    };
    return PartWriter(groups, rows, kAppendedPartBytes, append, room).Run(evaluator);
  }
  absl::Status status;
  for (size_t first = 0; first < rows.size() && status.ok(); first += kCellBatch) {
    const std::span batch = Slice(rows, first, kCellBatch);
    if (rows.size() > kCellBatch) groups.Prefetch(batch);
    status = WriteBatch(groups, batch, evaluator, columns, admit);
  }
  status.Update(evaluator.TakeError());
  return status;
}

absl::Status SendRows(Groups& groups, std::span<const GroupId> rows, GroupEvaluator& evaluator,
                      const PartSink& sink, ResultRoom room) {
  if (rows.empty()) return absl::OkStatus();
  return PartWriter(groups, rows, kSentPartBytes, sink, room).Run(evaluator);
}

size_t RowsToFillThreads(const Plan& plan) {
  return RowsOfPart(plan, kSentPartBytes) * MaxThreadsPerCall();
}

}  // namespace gpuagg::engine::result
