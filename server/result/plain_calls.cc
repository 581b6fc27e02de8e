#include "server/result/plain_calls.h"

#include <algorithm>

#include "server/result/cell.h"
#include "server/result/entry_state.h"
#include "server/result/finalize.h"

namespace gpuagg::engine {
namespace {

using result::Cell;

// Returns how many of the texts fit in `room`, and takes their bytes from it.
size_t TextsThatFit(std::span<const Cell> cells, size_t& room) {
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i].text().size() > room) return i;
    room -= cells[i].text().size();
  }
  return cells.size();
}

// Appends up to `rows` rows, from entry `first` on, and returns how many.
size_t FinishBatch(const Plan& plan, const Entries& entries, size_t first, size_t rows,
                   std::span<Column> columns, size_t max_result_bytes) {
  size_t bytes = 0;
  for (const Column& column : columns) {
    bytes += column.bytes() + result::FixedBytes(column.type, rows);
  }
  if (bytes > max_result_bytes) return 0;
  size_t room = max_result_bytes - bytes;

  const Stage& scan = plan.first_stage();
  const auto state_at = [&](int state) { return result::EntryState(scan, entries, state); };
  const auto row_at = [words = entries[first], stride = entries.stride](size_t i) {
    return words + i * stride;
  };
  Cell cells[result::kCellBatch];
  for (size_t output = 0; output < columns.size(); ++output) {
    const Aggregate& aggregate = plan.aggregates[plan.outputs[output].expr.index];
    result::Finalizer(scan, aggregate, state_at, row_at, {cells, rows}).Run();
    size_t good =
        std::ranges::find(cells, cells + rows, Cell::Kind::kOverflow, &Cell::kind) - cells;
    if (aggregate.type.is_text()) good = TextsThatFit({cells, good}, room);
    if (good < rows) {
      for (Column& column : columns.first(output)) column.Truncate(column.rows - (rows - good));
      rows = good;
    }
    result::AppendCells({cells, rows}, columns[output]);
  }
  return rows;
}

}  // namespace

bool HasPlainCalls(const Plan& plan) {
  const Stage& last = plan.last_stage();
  return plan.explain == Explain::kNo && plan.scan_count == 1 && plan.first_stage().keys.empty() &&
         last.filters.empty() && last.sink == Sink::kRows && !last.offset && !last.limit &&
         std::ranges::all_of(plan.outputs,
                             [](const Output& output) { return output.expr.op == Op::kAggregate; });
}

size_t FinishPlainCalls(const Plan& plan, const Entries& entries, std::span<Column> columns,
                        size_t max_result_bytes) {
  // With candidates, a call has more than one entry.
  if (entries.layout->candidate_words > 0) return 0;
  size_t done = 0;
  while (done < entries.count) {
    const size_t rows = std::min(result::kCellBatch, entries.count - done);
    const size_t appended = FinishBatch(plan, entries, done, rows, columns, max_result_bytes);
    done += appended;
    if (appended < rows) break;
  }
  return done;
}

}  // namespace gpuagg::engine
