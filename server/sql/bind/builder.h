#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "server/base/request_scope.h"
#include "server/sql/bind/parameters.h"
#include "server/sql/bind/term.h"

namespace gpuagg::engine::sql {

// The most nodes in all of a plan's expressions. Long text counts as several.
inline constexpr size_t kMaxPlanNodes = size_t{1} << 18;

// Makes and owns the terms of one statement.
class Builder {
 public:
  explicit Builder(std::span<const Parameter> parameters) : parameters_(parameters) {}

  Parameters& parameters() { return parameters_; }

  const Term* Constant(Type type, Value value, int at);
  const Term* Null(Type type, int at) { return Constant(type, {}, at); }
  const Term* Bool(bool value, int at) { return Constant(SqlType::kBool, Int128{value}, at); }
  const Term* Leaf(Op op, Type type, int index, int at);
  // Stands for a constant that could not be computed.
  const Term* Failure(Type type, absl::Status failure, int at, absl::string_view wide_literal = {});

  // Applies an operator to arguments of the types that it asks for. Folds constants.
  const Term* Apply(Op op, Type type, Terms args, int at, int index = 0);

  // A copy, for adjusting what does not change its meaning.
  Term* Copy(const Term* term);
  const Term* WithLocation(const Term* term, int at);
  // For a rewrite whose shape differs from PostgreSQL's.
  const Term* WithCost(const Term* term, size_t cost);

  // Expands a term for the plan. Fails if folding did, or past kMaxPlanNodes.
  absl::StatusOr<Expr> Emit(const Term* term);
  // The same for work that a device does.
  absl::StatusOr<Expr> EmitPerRow(const Term* term);

  // The value of a term that shapes the plan, called `what` in errors. Its parameters become
  // structural; nullopt if one has no value yet.
  absl::StatusOr<std::optional<Value>> ValueNow(const Term* term, absl::string_view what);

  // Counts work, in nodes. Fails once far more has been done than a plan may hold.
  absl::Status Spend(size_t work, int at);

 private:
  const Term* Add(Term term);
  Expr Expand(const Term& term);
  const Term* Fold(const Term& term);

  Parameters parameters_;
  std::deque<Term> terms_;
  // Not Abseil's, which a failed allocation leaves unsafe to destroy: this one can be large.
  std::unordered_map<std::string, int> ids_;
  size_t work_ = 0;
  MemoryCharge charge_;
  absl::Status charge_status_;  // a refusal is final, as too much work is
  size_t emitted_ = 0;
};

}  // namespace gpuagg::engine::sql
