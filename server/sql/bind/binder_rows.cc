// Comparisons of row constructors, such as (a, b) < (1, 2). They become comparisons of the fields,
// so their literals are lifted and their conditions give row ranges as any others do.

#include <algorithm>

#include "server/scalar/functions.h"
#include "server/sql/bind/binder.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/operators.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

// Each field of an ordering nests the expression further, and takes two intermediate values.
constexpr size_t kMaxOrderedFields = 20;

// (a, b) < (x, y) is a <= x AND (a < x OR b < y), also where a field is NULL. In this form the
// first field's bound is a filter of its own.
Binder::Result OrderRows(Builder& b, Op op, const Terms& left, const Terms& right, int at) {
  if (left.size() > kMaxOrderedFields) {
    return PastLimit(sql_state::kStatementTooComplex, at,
                     "rows that are compared by order have too many fields; the limit is ",
                     kMaxOrderedFields);
  }
  const int order = FunctionOf(op).orders & ~kernels::kIsEqual;
  ASSIGN_OR_RETURN(const Term* rest, Comparison(b, op, {left.back(), right.back()}, at));
  for (size_t i = left.size() - 1; i-- > 0;) {
    const Operands fields{left[i], right[i]};
    ASSIGN_OR_RETURN(const Term* allows,
                     Comparison(b, ComparisonWith(order | kernels::kIsEqual), fields, at));
    ASSIGN_OR_RETURN(const Term* decides, Comparison(b, ComparisonWith(order), fields, at));
    // Neither of those stops at a NULL, so later fields need another guard if they may raise.
    if (rest->may_raise) {
      ASSIGN_OR_RETURN(const Term* ties, Comparison(b, Op::kEqual, fields, at));
      rest = Case(b, {ties}, {rest, b.Bool(false, at)}, at);
    }
    rest = Junction(b, Op::kAnd, {allows, Junction(b, Op::kOr, {decides, rest}, at)}, at);
  }
  return rest;
}

Binder::Result CompareRows(Builder& b, Op op, const Terms& left, const Terms& right, int at) {
  if (left.size() != right.size()) {
    return Invalid(sql_state::kSyntaxError, at, "unequal number of entries in row expressions");
  }
  if (left.empty() && op != Op::kIsDistinct) return Unsupported(at, "comparing rows of no fields");
  if (op >= Op::kLess && op <= Op::kGreaterOrEqual) return OrderRows(b, op, left, right, at);
  Terms tests;
  for (size_t i = 0; i < left.size(); ++i) {
    ASSIGN_OR_RETURN(tests.emplace_back(), Comparison(b, op, {left[i], right[i]}, at));
  }
  RETURN_IF_ERROR(b.Spend(0, at));
  return Junction(b, op == Op::kEqual ? Op::kAnd : Op::kOr, tests, at);
}

Binder::Result RowWithin(Builder& b, const Terms& row, const Terms& low, const Terms& high,
                         int at) {
  ASSIGN_OR_RETURN(const Term* above, CompareRows(b, Op::kGreaterOrEqual, row, low, at));
  ASSIGN_OR_RETURN(const Term* below, CompareRows(b, Op::kLessOrEqual, row, high, at));
  return Junction(b, Op::kAnd, {above, below}, at);
}

}  // namespace

bool Binder::IsRow(const Node* node) {
  return node != nullptr && node->node_case == PG_QUERY__NODE__NODE_ROW_EXPR;
}

absl::StatusOr<Terms> Binder::BindRow(const Node& node) {
  if (!IsRow(&node)) {
    return Unsupported(std::max(LocationOf(node), at_), "comparing a row with anything but a row");
  }
  const Nodes fields(node.row_expr->args, node.row_expr->n_args);
  // An ordering nests its last field this deep.
  const size_t levels = 2 * std::min(fields.size(), kMaxOrderedFields);
  if (depth_ + levels > limits_.max_sql_depth) return TooDeep(at_, limits_);
  depth_ += levels;
  absl::StatusOr<Terms> terms = BindAllCompared(fields);
  depth_ -= levels;
  return terms;
}

Binder::Result Binder::BindRowOperator(const PgQuery__AExpr& expression) {
  const std::string name = NameOf(Nodes(expression.name, expression.n_name));
  const int at = expression.location;
  ASSIGN_OR_RETURN(const Terms left, BindRow(*expression.lexpr));
  const auto compare = [&](Op op, const Node& other) -> Result {
    ASSIGN_OR_RETURN(const Terms right, BindRow(other));
    return CompareRows(b_, op, left, right, at);
  };
  const auto kind = expression.kind;
  const bool is_negated = kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT ||
                          kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN ||
                          kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN_SYM ||
                          (kind == PG_QUERY__A__EXPR__KIND__AEXPR_IN && name == "<>");
  Terms alternatives;
  switch (kind) {
    case PG_QUERY__A__EXPR__KIND__AEXPR_OP:
      if (const std::optional<Op> op = ComparisonNamed(name))
        return compare(*op, *expression.rexpr);
      return Unsupported(at, "operator ", name, " on a row");
    case PG_QUERY__A__EXPR__KIND__AEXPR_DISTINCT:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT: {
      ASSIGN_OR_RETURN(alternatives.emplace_back(), compare(Op::kIsDistinct, *expression.rexpr));
      break;
    }
    case PG_QUERY__A__EXPR__KIND__AEXPR_IN:
      for (const Node* item : ItemsOf(*expression.rexpr)) {
        ASSIGN_OR_RETURN(alternatives.emplace_back(), compare(Op::kEqual, *item));
      }
      break;
    case PG_QUERY__A__EXPR__KIND__AEXPR_BETWEEN:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN:
    case PG_QUERY__A__EXPR__KIND__AEXPR_BETWEEN_SYM:
    case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN_SYM: {
      ASSIGN_OR_RETURN(const Terms low, BindRow(*ItemsOf(*expression.rexpr)[0]));
      ASSIGN_OR_RETURN(const Terms high, BindRow(*ItemsOf(*expression.rexpr)[1]));
      ASSIGN_OR_RETURN(alternatives.emplace_back(), RowWithin(b_, left, low, high, at));
      if (kind == PG_QUERY__A__EXPR__KIND__AEXPR_BETWEEN_SYM ||
          kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN_SYM) {
        ASSIGN_OR_RETURN(alternatives.emplace_back(), RowWithin(b_, left, high, low, at));
      }
      break;
    }
    default:
      return Unsupported(LocationOf(*expression.lexpr), Describe(*expression.lexpr));
  }
  const Term* any = Junction(b_, Op::kOr, alternatives, at);
  return is_negated ? Not(b_, any, at) : any;
}

// A row with some NULL fields is neither NULL nor NOT NULL.
Binder::Result Binder::BindRowNullTest(const PgQuery__NullTest& test) {
  const bool is_negated = test.nulltesttype == PG_QUERY__NULL_TEST_TYPE__IS_NOT_NULL;
  ASSIGN_OR_RETURN(Terms fields, BindAll({test.arg->row_expr->args, test.arg->row_expr->n_args}));
  for (const Term*& field : fields) {
    field = (is_negated ? IsNotNull : IsNullTerm)(b_, field, test.location);
  }
  return Junction(b_, Op::kAnd, fields, test.location);
}

}  // namespace gpuagg::engine::sql
