#include "server/exec/table_statistics.h"

#include <algorithm>

#include "server/base/request_scope.h"
#include "server/plan/entries.h"

namespace gpuagg::engine {
namespace {

bool IsStatistic(const State& state) {
  if (state.filter || state.args.size() > 1) return false;
  if (state.args.empty()) return true;
  const bool is_extreme = state.kind == StateKind::kMin || state.kind == StateKind::kMax;
  return state.args[0].op == Op::kColumn && (is_extreme || state.kind == StateKind::kCount);
}

// The state of `rows` of a chunk's rows. REQUIRES: IsStatistic().
std::optional<uint64_t> StateOf(const State& state, const Plan& plan, const SourceChunk& chunk,
                                uint64_t rows) {
  if (state.args.empty()) return rows;
  const ChunkColumn& column = chunk.columns[plan.columns[state.args[0].index]];
  const bool counts = state.kind == StateKind::kCount;
  if (counts && column.validity.empty()) return rows;
  if (rows < chunk.rows) return std::nullopt;
  if (counts) return column.null_rows ? std::optional(rows - *column.null_rows) : std::nullopt;
  if (!column.range) return std::nullopt;
  if (column.range->least > column.range->greatest) return 0;
  const Int128 value = state.kind == StateKind::kMin ? column.range->least : column.range->greatest;
  // See Node::is_wide().
  if (state.args[0].type.is_wide() && ValueRange{value, value}.magnitude() >= ValueRange().greatest)
    return std::nullopt;
  return static_cast<uint64_t>(value) ^ StateMask(state.kind);
}

}  // namespace

std::optional<std::vector<uint64_t>> StatesFromStatistics(const Query& query, RowRange rows) {
  const Plan& plan = query.plan();
  const Stage& scan = plan.first_stage();
  if (query.table == nullptr || !plan.joins.empty() || plan.scan_count > 1 || !scan.keys.empty() ||
      !scan.filters.empty() || !std::ranges::all_of(scan.states, IsStatistic)) {
    return std::nullopt;
  }
  std::vector<uint64_t> words(scan.states.size());
  for (uint64_t next = rows.first; next < rows.end();) {
    if (!RequestScope::Spend(words.size())) return std::nullopt;
    const SourceChunk& chunk = ChunkOf(query.source.chunks, next);
    const uint64_t count = std::min(rows.end(), chunk.first_row + chunk.rows) - next;
    for (size_t i = 0; i < words.size(); ++i) {
      const std::optional<uint64_t> word = StateOf(scan.states[i], plan, chunk, count);
      if (!word) return std::nullopt;
      const bool counts = scan.states[i].kind == StateKind::kCount;
      words[i] = kernels::merged(counts ? kernels::kMergeAdd : kernels::kMergeMax, words[i], *word);
    }
    next += count;
  }
  return words;
}

absl::Status AddStatistics(const std::vector<uint64_t>& states, Accumulator& accumulator) {
  EntryLayout layout;
  while (layout.words < std::ssize(states)) layout.states.push_back({.word = layout.words++});
  return accumulator.Add(0, {&layout, states.data(), 1, states.size()}, /*keys_are_new=*/false);
}

}  // namespace gpuagg::engine
