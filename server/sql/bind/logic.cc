#include "server/sql/bind/logic.h"

#include <algorithm>

#include "server/scalar/functions.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/padding.h"

namespace gpuagg::engine::sql {
namespace {

// Applies kCase or kCoalesce, and gives the result a twin if an arm has one.
const Term* Choice(Builder& b, Op op, Terms args, int at) {
  const Term* choice = b.Apply(op, args.back()->type, args, at);
  if (std::ranges::none_of(args, &Term::unpadded)) return choice;
  const bool pads_only_zero = std::ranges::all_of(args, PadsOnlyZero);
  for (const Term*& arg : args) {
    if (arg->sql() == SqlType::kNumeric) arg = Cast(b, Unpadded(arg), kUnconstrained);
  }
  return WithUnpadded(b, choice, b.Apply(op, kUnconstrained, std::move(args), at), pads_only_zero);
}

}  // namespace

const Term* Junction(Builder& b, Op op, const Terms& args, int at) {
  const bool decisive = op == Op::kOr;
  Terms kept;
  bool has_failed = false;
  for (const Term* arg : args) {
    at = std::min(at, arg->at);
    has_failed |= !arg->failure.ok();
    if (!arg->is_constant() || arg->is_null()) {
      kept.push_back(arg);
    } else if (arg->is_true() == decisive && !has_failed) {
      return b.Bool(decisive, at);
    }
  }
  if (kept.empty()) return b.Bool(!decisive, at);
  return kept.size() == 1 ? kept[0] : b.Apply(op, SqlType::kBool, std::move(kept), at);
}

const Term* Not(Builder& b, const Term* term, int at) {
  if (term->op == Op::kNot) return term->args[0];
  if (IsComparison(term->op) && term->op != Op::kIsDistinct) {
    constexpr int kAnyOrder = kernels::kIsLess | kernels::kIsEqual | kernels::kIsGreater;
    const Op opposite = ComparisonWith(FunctionOf(term->op).orders ^ kAnyOrder);
    return b.WithCost(b.Apply(opposite, SqlType::kBool, term->args, at), term->cost);
  }
  return b.Apply(Op::kNot, SqlType::kBool, {term}, at);
}

const Term* IsNullTerm(Builder& b, const Term* term, int at) {
  // A device cannot join texts, but it can test the values that they are made from.
  if (term->op == Op::kConcat && term->needs_host && !term->may_raise && term->failure.ok()) {
    Terms tests;
    for (const Term* side : term->args) {
      tests.push_back(IsNullTerm(b, side->op == Op::kCast ? side->args[0] : side, at));
    }
    return Junction(b, Op::kOr, tests, at);
  }
  return b.Apply(Op::kIsNull, SqlType::kBool, {term}, at);
}

const Term* IsNotNull(Builder& b, const Term* term, int at) {
  return Not(b, IsNullTerm(b, term, at), at);
}

const Term* IsTrue(Builder& b, const Term* term, int at) {
  return Coalesce(b, {term, b.Bool(false, at)}, at);
}

const Term* Case(Builder& b, const Terms& conditions, const Terms& results, int at) {
  Terms args;
  size_t arm = 0;
  for (; arm < conditions.size() && !conditions[arm]->is_true(); ++arm) {
    if (conditions[arm]->is_constant()) continue;
    args.push_back(conditions[arm]);
    args.push_back(results[arm]);
  }
  if (args.empty()) return results[arm];
  args.push_back(results[arm]);
  return Choice(b, Op::kCase, std::move(args), at);
}

const Term* Coalesce(Builder& b, const Terms& args, int at) {
  Terms kept;
  for (const Term* arg : args) {
    if (arg->is_null()) continue;
    kept.push_back(arg);
    if (arg->is_constant()) break;
  }
  if (kept.empty()) return args[0];
  return kept.size() == 1 ? kept[0] : Choice(b, Op::kCoalesce, kept, at);
}

}  // namespace gpuagg::engine::sql
