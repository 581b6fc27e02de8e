#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "server/base/request_scope.h"
#include "server/sql/bind/lifter.h"
#include "server/sql/bind/parameters.h"
#include "server/sql/bind/term.h"
#include "server/sql/bind/version_1.h"

namespace gpuagg::engine::sql {

// The most nodes in all of a plan's expressions. Long text counts as several.
inline constexpr size_t kMaxPlanNodes = size_t{1} << 18;

// While a statement is bound, the parameters for its subqueries' values are numbered from here.
inline constexpr int kFirstSubqueryParameter = 1 << 24;
constexpr bool IsSubqueryParameter(int index) { return index / kFirstSubqueryParameter == 1; }

// Makes and owns the terms of one statement.
class Builder {
 public:
  Builder(std::span<const Parameter> parameters, Lifter& lifter, bool is_version_1,
          TimeZone time_zone)
      : parameters_(parameters, time_zone), lifter_(lifter), is_version_1_(is_version_1) {}

  Parameters& parameters() { return parameters_; }
  const Parameters& parameters() const { return parameters_; }
  // Those of the columns of the statement's tables, which a cast may name.
  std::vector<const EnumType*>& enums() { return enums_; }
  Lifter& lifter() { return lifter_; }
  TimeZone time_zone() const { return parameters_.time_zone(); }  // the request's
  // Whether the statement is bound under the rules in version_1.h.
  bool is_version_1() const { return is_version_1_; }
  // The type to give a numeric that has no fixed scale.
  Type unconstrained() const { return is_version_1_ ? kFloatNumeric : kUnconstrained; }

  const Term* Constant(Type type, Value value, int at);
  const Term* Null(Type type, int at) { return Constant(type, {}, at); }
  const Term* Bool(bool value, int at) { return Constant(SqlType::kBool, Int128{value}, at); }
  const Term* Leaf(Op op, Type type, int index, int at);
  const Term* LiftedParameter(DataType type, int index, int at);
  // A constant that could not be computed. It raises `failure` only if it ends up in the plan.
  const Term* Failure(Type type, absl::Status failure, int at, absl::string_view wide_literal = {});

  // Applies an operator to arguments of the types that it asks for. Folds constants.
  const Term* Apply(Op op, Type type, Terms args, int at, int index = 0);

  // Under version 1, casts a wide numeric to 18 digits. Otherwise returns the term.
  const Term* FitRow(const Term* term);

  // Copies a term, so that the caller can set fields that do not change its value.
  Term* Copy(const Term* term);
  const Term* WithLocation(const Term* term, int at);
  // Sets Term::formula, if the term is a constant that is not NULL.
  const Term* WithFormula(const Term* term, Expr formula);
  const Term* WithStandIn(const Term* term, const Term* stand_in);
  // Gives a rewritten term the cost of PostgreSQL's form, so that filters are ordered alike.
  const Term* WithCost(const Term* term, size_t cost);

  // Expands a term for the plan. Fails if folding did, or past kMaxPlanNodes.
  absl::StatusOr<Expr> Emit(const Term* term);
  // Like Emit(), for an expression of a scan. Also fails if no device can compute it.
  absl::StatusOr<Expr> EmitPerRow(const Term* term);

  // The value of a term that shapes the plan, called `what` in errors. Its parameters become
  // structural; nullopt if one has no value yet.
  absl::StatusOr<std::optional<Value>> ValueNow(const Term* term, absl::string_view what);

  // Counts work, in nodes. Fails once far more has been done than a plan may hold.
  absl::Status Spend(size_t work, int at);

 private:
  const Term* Add(Term term);
  Expr Expand(const Term& term);
  absl::StatusOr<Value> Compute(Expr expr) const;
  const Term* Fold(const Term& term);
  std::optional<Expr> FormulaOf(const Term& term);

  Parameters parameters_;
  std::vector<const EnumType*> enums_;
  Lifter& lifter_;
  const bool is_version_1_;
  std::deque<Term> terms_;
  // Term::id by signature. A failed allocation would leave Abseil's map unsafe to destroy.
  std::unordered_map<std::string, int> ids_;
  size_t work_ = 0;
  MemoryCharge charge_;
  absl::Status charge_status_;  // the first refusal of memory, which ends the planning
  size_t emitted_ = 0;
};

}  // namespace gpuagg::engine::sql
