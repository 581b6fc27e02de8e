#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "server/scalar/functions.h"
#include "server/scalar/value_text.h"
#include "server/sql/bind/binder.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/functions.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/operators.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

constexpr size_t kMaxArrayElements = 100'000;

// The grammar spells [NOT] [I]LIKE as these operators.
bool IsLike(absl::string_view name) {
  return name == "~~" || name == "!~~" || name == "~~*" || name == "!~~*";
}

Binder::Result Like(Builder& b, absl::string_view name, Operands operands, const Term* escape,
                    int at) {
  if (escape == nullptr) escape = b.Constant(SqlType::kText, std::string("\\"), at);
  Terms args = {operands.left, operands.right, escape};
  for (const Term* arg : args) {
    if (!CastsImplicitly(arg->sql(), SqlType::kText)) {
      return NoSuchOperator(name, {operands.left, arg == escape ? escape : operands.right}, at);
    }
  }
  RETURN_IF_ERROR(CoerceAll(b, args, SqlType::kText));
  if (const Term* pattern =
          b.lifter().Lift(b, args[0], args[1], LiftRule::Fit::kAsItIs, args[1]->type.data)) {
    args[1] = pattern;
  } else if (args[1]->is_constant()) {
    b.lifter().Pin(args[1]);
  }
  const Term* like =
      b.Apply(name.back() == '*' ? Op::kILike : Op::kLike, SqlType::kBool, std::move(args), at);
  return name.front() == '!' ? Not(b, like, at) : like;
}

bool IsRegexMatch(absl::string_view name) {
  return name == "~" || name == "!~" || name == "~*" || name == "!~*";
}

Binder::Result RegexMatch(Builder& b, absl::string_view name, Operands operands, int at) {
  Terms args = {operands.left, operands.right};
  for (const Term* arg : args) {
    if (!CastsImplicitly(arg->sql(), SqlType::kText)) return NoSuchOperator(name, operands, at);
  }
  RETURN_IF_ERROR(CoerceAll(b, args, SqlType::kText));
  ASSIGN_OR_RETURN(const Term* match,
                   BindRegex(b, name.back() == '*' ? Op::kRegexIMatch : Op::kRegexMatch, args, at));
  return name.front() == '!' ? Not(b, match, at) : match;
}

// Either side may be of any type, as long as the other can be text.
Binder::Result Concatenation(Builder& b, Operands operands, int at) {
  Terms args = {operands.left, operands.right};
  const auto can_be_text = [](const Term* arg) {
    return CastsImplicitly(arg->sql(), SqlType::kText);
  };
  if (std::ranges::none_of(args, can_be_text)) return NoSuchOperator("||", operands, at);
  for (const Term*& arg : args) {
    ASSIGN_OR_RETURN(arg, ExplicitCast(b, arg, {.sql = SqlType::kText}, arg->at));
  }
  return b.Apply(Op::kConcat, SqlType::kText, std::move(args), at);
}

Binder::Result InfixOperator(Builder& b, absl::string_view name, Operands operands, int at) {
  if (const std::optional<Op> op = ComparisonNamed(name)) return Comparison(b, *op, operands, at);
  if (IsLike(name)) return Like(b, name, operands, nullptr, at);
  if (IsRegexMatch(name)) return RegexMatch(b, name, operands, at);
  if (const std::optional<Op> op = BitOperatorNamed(name)) return BitOperator(b, *op, operands, at);
  if (name == "||") return Concatenation(b, operands, at);
  return Arithmetic(b, name, operands, at);
}

Binder::Result NotIf(Builder& b, bool negated, Binder::Result term, int at) {
  return negated && term.ok() ? Not(b, *term, at) : term;
}

Binder::Result Within(Builder& b, const Term* term, const Term* low, const Term* high, bool negated,
                      int at) {
  ASSIGN_OR_RETURN(const Term* first,
                   Comparison(b, negated ? Op::kLess : Op::kGreaterOrEqual, {term, low}, at));
  ASSIGN_OR_RETURN(const Term* second,
                   Comparison(b, negated ? Op::kGreater : Op::kLessOrEqual, {term, high}, at));
  return Junction(b, negated ? Op::kOr : Op::kAnd, {first, second}, at);
}

}  // namespace

Binder::Result Binder::BindLogic(const PgQuery__BoolExpr& expression) {
  if (expression.boolop == PG_QUERY__BOOL_EXPR_TYPE__NOT_EXPR) {
    return NotIf(b_, true, BindBool(*expression.args[0], "NOT"), expression.location);
  }
  const bool is_and = expression.boolop == PG_QUERY__BOOL_EXPR_TYPE__AND_EXPR;
  Terms args;
  for (const Node* arg : Nodes(expression.args, expression.n_args)) {
    ASSIGN_OR_RETURN(args.emplace_back(), BindBool(*arg, is_and ? "AND" : "OR"));
  }
  return Junction(b_, is_and ? Op::kAnd : Op::kOr, args, expression.location);
}

Binder::Result Binder::BindNullTest(const PgQuery__NullTest& test) {
  if (IsRow(test.arg)) return BindRowNullTest(test);
  ASSIGN_OR_RETURN(const Term* term, Bind(*test.arg));
  return NotIf(b_, test.nulltesttype == PG_QUERY__NULL_TEST_TYPE__IS_NOT_NULL,
               IsNullTerm(b_, term, test.location), test.location);
}

Binder::Result Binder::BindBoolTest(const PgQuery__BooleanTest& test) {
  // In the order of PgQuery__BoolTestType.
  constexpr absl::string_view kTests[] = {"IS TRUE",      "IS NOT TRUE", "IS FALSE",
                                          "IS NOT FALSE", "IS UNKNOWN",  "IS NOT UNKNOWN"};
  const absl::string_view name = kTests[test.booltesttype - PG_QUERY__BOOL_TEST_TYPE__IS_TRUE];
  const int at = test.location;
  ASSIGN_OR_RETURN(const Term* term, BindBool(*test.arg, name));
  if (absl::EndsWith(name, "FALSE")) term = Not(b_, term, at);
  term = absl::EndsWith(name, "UNKNOWN") ? IsNullTerm(b_, term, at) : IsTrue(b_, term, at);
  return NotIf(b_, absl::StartsWith(name, "IS NOT"), term, at);
}

Binder::Result Binder::BindOperator(const PgQuery__AExpr& expression) {
  if (IsRow(expression.lexpr)) return BindRowOperator(expression);
  const std::string name = NameOf(Nodes(expression.name, expression.n_name));
  const int at = expression.location;
  switch (expression.kind) {
    case PG_QUERY__A__EXPR__KIND__AEXPR_OP: {
      const auto bind = [&, compares = ComparisonNamed(name) || IsLike(name)](const Node& node) {
        return compares ? BindCompared(node) : Bind(node);
      };
      const Term* left = nullptr;
      if (expression.lexpr != nullptr) {
        ASSIGN_OR_RETURN(left, bind(*expression.lexpr));
      }
      ASSIGN_OR_RETURN(const Term* right, bind(*expression.rexpr));
      if (left == nullptr && name == "~") return Complement(b_, right, at);
      return left == nullptr ? PrefixOperator(b_, name, right, at)
                             : InfixOperator(b_, name, {left, right}, at);
    }
    case PG_QUERY__A__EXPR__KIND__AEXPR_DISTINCT:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NULLIF: {
      ASSIGN_OR_RETURN(const Term* left, Bind(*expression.lexpr));
      if (expression.kind == PG_QUERY__A__EXPR__KIND__AEXPR_NULLIF) {
        ASSIGN_OR_RETURN(const Term* right, Bind(*expression.rexpr));
        return NullIf(b_, {left, right}, at);
      }
      ASSIGN_OR_RETURN(const Term* right, BindCompared(*expression.rexpr));
      return NotIf(b_, expression.kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT,
                   Comparison(b_, Op::kIsDistinct, {left, right}, at), at);
    }
    case PG_QUERY__A__EXPR__KIND__AEXPR_IN: {
      ASSIGN_OR_RETURN(const Term* left, Bind(*expression.lexpr));
      ASSIGN_OR_RETURN(const Terms items, BindAllCompared(ItemsOf(*expression.rexpr)));
      return NotIf(b_, name == "<>", In(b_, left, items, at), at);
    }
    case PG_QUERY__A__EXPR__KIND__AEXPR_OP_ANY:
    case PG_QUERY__A__EXPR__KIND__AEXPR_OP_ALL:
      return BindQuantified(expression, name);
    case PG_QUERY__A__EXPR__KIND__AEXPR_LIKE:
    case PG_QUERY__A__EXPR__KIND__AEXPR_ILIKE:
      return BindLike(expression, name);
    case PG_QUERY__A__EXPR__KIND__AEXPR_SIMILAR:
      return Unsupported(at, "SIMILAR TO");
    default:
      return BindBetween(expression);
  }
}

Binder::Result Binder::BindLike(const PgQuery__AExpr& expression, absl::string_view name) {
  ASSIGN_OR_RETURN(const Term* text, Bind(*expression.lexpr));
  // With an ESCAPE, the grammar wraps both in a call.
  const PgQuery__FuncCall* call = expression.rexpr->node_case == PG_QUERY__NODE__NODE_FUNC_CALL
                                      ? expression.rexpr->func_call
                                      : nullptr;
  const bool has_escape = call != nullptr && call->n_args == 2 &&
                          NameOf(Nodes(call->funcname, call->n_funcname)) == "like_escape";
  ASSIGN_OR_RETURN(const Term* pattern,
                   BindCompared(has_escape ? *call->args[0] : *expression.rexpr));
  const Term* escape = nullptr;
  if (has_escape) {
    ASSIGN_OR_RETURN(escape, Bind(*call->args[1]));
  }
  return Like(b_, name, {text, pattern}, escape, expression.location);
}

Binder::Result Binder::BindBetween(const PgQuery__AExpr& expression) {
  const int at = expression.location;
  const bool negated = expression.kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN ||
                       expression.kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN_SYM;
  const bool symmetric = expression.kind == PG_QUERY__A__EXPR__KIND__AEXPR_BETWEEN_SYM ||
                         expression.kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN_SYM;
  ASSIGN_OR_RETURN(const Term* term, BindCompared(*expression.lexpr));
  ASSIGN_OR_RETURN(const Terms ends, BindAllCompared(ItemsOf(*expression.rexpr)));
  ASSIGN_OR_RETURN(const Term* forward, Within(b_, term, ends[0], ends[1], negated, at));
  if (!symmetric) return forward;
  ASSIGN_OR_RETURN(const Term* backward, Within(b_, term, ends[1], ends[0], negated, at));
  return Junction(b_, negated ? Op::kAnd : Op::kOr, {forward, backward}, at);
}

Binder::Result Binder::BindQuantified(const PgQuery__AExpr& expression, absl::string_view name) {
  const int at = expression.location;
  const bool is_any = expression.kind == PG_QUERY__A__EXPR__KIND__AEXPR_OP_ANY;
  if (!ComparisonNamed(name) && !IsLike(name) && !IsRegexMatch(name)) {
    return Unsupported(at, "operator ", name, " with ANY or ALL");
  }
  ASSIGN_OR_RETURN(const Term* left, Bind(*expression.lexpr));
  const bool was_tracked = std::exchange(in_tracked_operand_, IsTracked(*expression.rexpr));
  ASSIGN_OR_RETURN(Array array, BindArray(*expression.rexpr, false));
  in_tracked_operand_ = was_tracked;
  // The types are checked, and a parameter's inferred, even if there are no elements.
  ASSIGN_OR_RETURN(const Operands resolved,
                   ResolveOperands(b_, name, {left, b_.Null(array.type, at)}, at));
  left = resolved.left;
  // Without the array's value the plan is only described, so any test of the left side will do.
  if (array.awaits_value) return IsNullTerm(b_, left, at);
  if (array.is_null) array.elements = {resolved.right};
  RETURN_IF_ERROR(CoerceAll(b_, array.elements, resolved.right->type));
  if (name == (is_any ? "=" : "<>")) {
    return NotIf(b_, !is_any, EqualsAny(b_, left, array.elements, at), at);
  }
  for (const Term*& element : array.elements) {
    ASSIGN_OR_RETURN(element, InfixOperator(b_, name, {left, element}, at));
  }
  return Junction(b_, is_any ? Op::kOr : Op::kAnd, array.elements, at);
}

absl::StatusOr<Binder::Array> Binder::BindArray(const Node& node, bool is_cast) {
  Array array;
  if (node.node_case == PG_QUERY__NODE__NODE_TYPE_CAST &&
      node.type_cast->type_name->n_array_bounds > 0) {
    ASSIGN_OR_RETURN(const NamedType type, ReadTypeName(*node.type_cast->type_name, b_.enums()));
    ASSIGN_OR_RETURN(array, BindArray(*node.type_cast->arg, true));
    for (const Term*& element : array.elements) {
      ASSIGN_OR_RETURN(element, ExplicitCast(b_, element, type, LocationOf(node)));
    }
    array.type = type.type();
    RETURN_IF_ERROR(b_.Spend(array.elements.size(), LocationOf(node)));
    return array;
  }
  if (node.node_case == PG_QUERY__NODE__NODE_A_ARRAY_EXPR) {
    const PgQuery__AArrayExpr& list = *node.a_array_expr;
    ASSIGN_OR_RETURN(array.elements, BindAll({list.elements, list.n_elements}));
    if (is_cast) return array;
    if (list.n_elements == 0) {
      return Invalid(sql_state::kIndeterminateDatatype, list.location,
                     "cannot determine type of empty array");
    }
    ASSIGN_OR_RETURN(array.type, CommonType(array.elements, "ARRAY"));
    RETURN_IF_ERROR(CoerceAll(b_, array.elements, array.type));
    if (array.type.sql == SqlType::kEnum) array.type = array.elements[0]->type;
    return array;
  }

  ASSIGN_OR_RETURN(const Term* text, Bind(node));
  const bool is_text = text->sql() == SqlType::kText && (is_cast || text->op == Op::kParameter);
  if (text->sql() != SqlType::kUnknown && !is_text) {
    return Invalid(sql_state::kWrongObjectType, at_,
                   "op ANY/ALL (array) requires array on right side");
  }
  ASSIGN_OR_RETURN(text, ResolveUnknown(b_, text));
  ASSIGN_OR_RETURN(const std::optional<Value> value, b_.ValueNow(text, "an array"));
  if (!value) {
    array.awaits_value = true;
    return array;
  }
  array.is_null = IsNull(*value);
  if (array.is_null) return array;
  absl::StatusOr<std::vector<Value>> elements =
      ParseArray(std::get<std::string>(*value), kMaxArrayElements);
  if (!elements.ok()) return At(text->at, elements.status());
  for (Value& element : *elements) {
    array.elements.push_back(b_.Constant(SqlType::kUnknown, std::move(element), text->at));
  }
  if (in_tracked_operand_) b_.lifter().TrackElements(b_, text, array.elements);
  return array;
}

}  // namespace gpuagg::engine::sql
