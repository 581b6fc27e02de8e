#include "server/scheduler/scan_facts.h"

#include <array>
#include <optional>

#include "server/core/program/windows.h"

namespace gpuagg::engine {
namespace {

// A column that spans much more than the default has outliers, which must not widen every group.
constexpr int kMostExtraDigits = 2;

std::optional<ValueRange> MagnitudesOf(const Expr& expr, const Facts& facts) {
  const bool only_widens = expr.op == Op::kCast && expr.type.id == TypeId::kFloat8;
  const Expr& inner = only_widens ? expr.args[0] : expr;
  if (inner.op != Op::kColumn || !inner.type.is_float()) return std::nullopt;
  return facts.columns[inner.index].magnitudes;
}

std::optional<ExponentWindow> MeasuredWindow(const State& state, const Facts& facts) {
  if (!HasWindow(state)) return std::nullopt;
  const std::optional<ValueRange> first = MagnitudesOf(state.args.front(), facts);
  const std::optional<ValueRange> second = MagnitudesOf(state.args.back(), facts);
  if (!first || !second || first->least > first->greatest || second->least > second->greatest) {
    return std::nullopt;
  }
  const auto term = [](Int128 a, Int128 b) {
    return Outlier{0, static_cast<int64_t>(a), static_cast<int64_t>(b)};
  };
  const ExponentWindow window = NarrowestWindow(state.kind, term(first->least, second->least),
                                                term(first->greatest, second->greatest));
  if (window.digits > DefaultWindow(state.kind).digits + kMostExtraDigits) return std::nullopt;
  return window;
}

}  // namespace

Facts FactsOf(const Query& query, size_t scan, RowRange rows) {
  const Int128 first_position = Int128{query.source.first_position} + rows.first;
  Facts facts{.rows = std::min(rows.count, kMaxRowsPerTable),
              .positions = {first_position, first_position + rows.count - 1}};
  for (const int column : query.plan().columns) {
    facts.columns.push_back(query.source.columns[column].facts);
  }
  for (const State& state : query.plan().scans[scan].states) {
    facts.windows.push_back(MeasuredWindow(state, facts));
  }
  return facts;
}

bool MayPass(const SourceChunk& chunk, const Plan& plan, const Program& program,
             std::span<const kernels::Cell> cells) {
  return std::ranges::all_of(program.column_bounds, [&](const ColumnBounds& bounds) {
    const kernels::Cell& least = cells[bounds.least];
    const kernels::Cell& greatest = cells[bounds.greatest];
    const std::optional<ValueRange>& range = chunk.columns[plan.columns[bounds.column]].range;
    if (!range || least.error != 0 || greatest.error != 0) return true;
    return least.is_null == 0 && greatest.is_null == 0 &&
           std::max<Int128>(least.value, range->least) <=
               std::min<Int128>(greatest.value, range->greatest);
  });
}

}  // namespace gpuagg::engine
