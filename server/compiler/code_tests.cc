#include "server/compiler/code_tests.h"

#include <algorithm>

#include "server/compiler/inputs.h"
#include "server/scalar/functions.h"

namespace gpuagg::engine {

bool IsCodeTest(const Expr& expr) {
  // Each member of a list takes one of the program's constants.
  constexpr size_t kMaxListedCodes = 16384;
  const bool tests_identity =
      expr.op == Op::kIsNull || expr.op == Op::kIn ||
      (IsComparison(expr.op) && (expr.op < Op::kLess || expr.op > Op::kGreaterOrEqual));
  const auto is_column = [](const Expr& arg) { return arg.op == Op::kColumn; };
  return tests_identity && expr.args.size() <= 1 + kMaxListedCodes &&
         std::ranges::any_of(expr.args, is_column) &&
         std::ranges::count_if(expr.args, ReadsRows) == 1;
}

}  // namespace gpuagg::engine
