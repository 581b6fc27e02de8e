#include "server/compiler/string_reads.h"

#include <algorithm>

#include "server/compiler/pattern.h"

namespace gpuagg::engine {

uint64_t StringCosts::Of(const Expr& expr) const {
  if (IsMatch(expr) || (expr.op == Op::kLength && IsTextColumn(expr.args[0]))) return functions;
  if (expr.op < Op::kEqual || expr.op > Op::kGreaterOrEqual) return 0;
  const auto columns = std::ranges::count_if(expr.args, IsTextColumn);
  // Codes answer whether a column equals a given text.
  const bool orders_given = expr.op >= Op::kLess && std::ranges::any_of(expr.args, IsGiven);
  return columns == 2 || (columns == 1 && orders_given) ? order : 0;
}

bool StringCosts::IsReadIn(const Expr& expr) const {
  return Of(expr) > 0 ||
         std::ranges::any_of(expr.args, [this](const Expr& arg) { return IsReadIn(arg); });
}

bool StringCosts::IsReadFor(const Stage& scan, const State& state) const {
  const bool is_extreme = state.kind == StateKind::kMin || state.kind == StateKind::kMax;
  const bool has_one_row_a_group = !scan.keys.empty() && scan.keys[0].op == Op::kRowPosition;
  return order > 0 && is_extreme && !has_one_row_a_group && IsTextColumn(state.args[0]);
}

}  // namespace gpuagg::engine
