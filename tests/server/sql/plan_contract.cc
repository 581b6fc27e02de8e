#include "tests/server/sql/plan_contract.h"

#include <algorithm>
#include <set>
#include <span>

#include "absl/strings/str_cat.h"
#include "server/scalar/functions.h"

namespace gpuagg::engine {
namespace {

void CollectColumns(const Expr& expr, std::set<int>& columns) {
  if (expr.op == Op::kColumn) columns.insert(expr.index);
  for (const Expr& arg : expr.args) CollectColumns(arg, columns);
}

bool AllHaveType(std::span<const Expr> exprs, DataType type) {
  return std::ranges::all_of(exprs, [&](const Expr& expr) { return expr.type == type; });
}

bool IsDecimal(DataType type) { return type.is_exact_number() || type.is_unconstrained(); }

bool ArithmeticFits(Op op, DataType result, DataType a, DataType b) {
  if (a.is_float()) return b.is_float() && result.id == std::max(a.id, b.id) && op != Op::kModulo;
  if (result.is_unconstrained()) return IsDecimal(a) && IsDecimal(b);
  if (!a.is_exact_number() || !b.is_exact_number()) return false;
  if (result.is_integer()) return a.is_integer() && b.is_integer();
  if (op == Op::kDivide) return false;
  if (op == Op::kMultiply) return result.is_numeric() && result.scale == a.scale + b.scale;
  return a.is_numeric() && b.is_numeric() && a.scale == result.scale && b.scale == result.scale;
}

bool ArgumentsFit(const Expr& expr) {
  const std::span<const Expr> args = expr.args;
  const DataType a = args.front().type;
  const DataType b = args.back().type;
  if (expr.op >= Op::kEqual && expr.op <= Op::kIsDistinct) {
    return a == b || (a.is_float() && b.is_float()) || (IsDecimal(a) && IsDecimal(b));
  }
  if (expr.op >= Op::kAdd && expr.op <= Op::kModulo) {
    return ArithmeticFits(expr.op, expr.type, a, b);
  }
  switch (expr.op) {
    case Op::kAnd:
    case Op::kOr:
      return args.size() >= 2 && AllHaveType(args, {TypeId::kBool});
    case Op::kCase:
      for (size_t i = 0; i + 1 < args.size(); i += 2) {
        if (args[i].type.id != TypeId::kBool || args[i + 1].type != expr.type) return false;
      }
      return args.size() % 2 == 1 && b == expr.type;
    case Op::kIn:
      return AllHaveType(args, a) && !a.is_unconstrained() &&
             std::ranges::count(args.subspan(1), Op::kConstant, &Expr::op) == std::ssize(args) - 1;
    case Op::kCoalesce:
    case Op::kNot:
    case Op::kNegate:
    case Op::kAbs:
    case Op::kRoundToEven:
    case Op::kSqrt:
    case Op::kPower:
    case Op::kGreatest:
    case Op::kLeast:
    case Op::kConcat:
    case Op::kDateTrunc:
      return AllHaveType(args, expr.type);
    default:
      return true;
  }
}

class Checker {
 public:
  Checker(const Plan& plan, const Schema& schema) : plan_(plan), schema_(schema) {}

  std::string Check() {
    for (const Stage& scan : plan_.scans()) {
      for (const Expr& filter : scan.filters) Check(filter, true);
      for (const Expr& key : scan.keys) Check(key, true);
      for (const State& state : scan.states) {
        for (const Expr& arg : state.args) Check(arg, true);
        if (state.filter) Check(*state.filter, true);
        Require(state.kind != StateKind::kSumOfProducts ||
                    state.args[0].type.is_float() == state.args[1].type.is_float(),
                "a product of a float and an exact number");
      }
    }
    for (const Expr& filter : plan_.last_stage().filters) Check(filter, false);
    for (const Output& output : plan_.outputs) {
      Check(output.expr, false);
      Require(!output.expr.type.is_unconstrained(), "an output that no column can hold");
    }
    for (const SortKey& key : plan_.last_stage().order_by) Check(key.expr, false);
    return broken_;
  }

 private:
  void Require(bool holds, const std::string& otherwise) {
    if (!holds && broken_.empty()) broken_ = otherwise;
  }

  void Check(const Expr& expr, bool per_row) {
    const std::string op = absl::StrCat("operator ", static_cast<int>(expr.op));
    if (expr.op == Op::kColumn) {
      Require(per_row && schema_.at(plan_.columns.at(expr.index)).type == expr.type, "bad column");
    } else if (expr.op == Op::kKey) {
      Require(!per_row && plan_.first_stage().keys.at(expr.index).type == expr.type, "bad key");
    } else if (expr.op == Op::kAggregate) {
      Require(!per_row && plan_.aggregates.at(expr.index).type == expr.type, "bad aggregate");
    }
    if (expr.args.empty()) return;
    Require(ArgumentsFit(expr), op + " has arguments of the wrong types");
    for (const Expr& arg : expr.args) Check(arg, per_row);

    std::set<int> columns;
    CollectColumns(expr, columns);
    if (columns.empty()) return;
    Require(!expr.type.is_unconstrained() || !FunctionOf(expr.op).is_host_only_for(expr.type),
            op + " cannot run per row");
  }

  const Plan& plan_;
  const Schema& schema_;
  std::string broken_;
};

}  // namespace

std::string BrokenPromise(const Plan& plan, const Schema& schema) {
  return Checker(plan, schema).Check();
}

}  // namespace gpuagg::engine
