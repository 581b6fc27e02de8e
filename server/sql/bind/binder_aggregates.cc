#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "server/sql/bind/binder.h"
#include "server/sql/bind/logic.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

constexpr size_t kMaxGroupingArguments = 31;
constexpr char kTooManyArguments[] = "54023";  // a SQLSTATE

bool IsArray(const Node& node) {
  return node.node_case == PG_QUERY__NODE__NODE_A_ARRAY_EXPR ||
         (node.node_case == PG_QUERY__NODE__NODE_TYPE_CAST &&
          node.type_cast->type_name->n_array_bounds > 0);
}

// The value as an array shows it. That is its cast to text, but for a bool, which is t or f.
const Term* ElementText(Builder& b, const Term* value) {
  const Term* text = Cast(b, value, SqlType::kText);
  if (value->sql() != SqlType::kBool) return text;
  const Term* one = b.Constant(SqlType::kInt4, Int128{1}, value->at);
  return b.Apply(Op::kSubstring, SqlType::kText, {text, one, one}, value->at);
}

}  // namespace

absl::Status RefuseWindow(int at, absl::string_view what) {
  return At(at,
            absl::UnimplementedError(absl::StrCat(
                what,
                " is not supported: window functions stay with the database in front; put the "
                "aggregate in a subquery, and have PostgreSQL or the application run the window "
                "over its rows")));
}

absl::StatusOr<std::optional<Binder::Array>> Binder::BindArguments(const PgQuery__FuncCall& call,
                                                                   AggregateCall& bound) {
  Nodes args(call.args, call.n_args);
  const bool takes_fractions =
      args.size() == 1 && IsArray(*args[0]) && absl::StartsWith(bound.name, "percentile_");
  bound.takes_row = args.size() == 1 && args[0]->node_case == PG_QUERY__NODE__NODE_ROW_EXPR &&
                    bound.is_distinct && bound.name == "count";
  if (b_.is_version_1() && (takes_fractions || bound.takes_row)) {
    return Unsupported(bound.at, Describe(*args[0]));
  }
  if (takes_fractions) {
    ASSIGN_OR_RETURN(Array fractions, BindArray(*args[0], /*is_cast=*/false));
    bound.args = {b_.Null(fractions.type, LocationOf(*args[0]))};
    return fractions;
  }
  if (bound.takes_row) args = {args[0]->row_expr->args, args[0]->row_expr->n_args};
  ASSIGN_OR_RETURN(bound.args, BindAll(args));
  return std::nullopt;
}

// Each fraction gets a percentile of its own. They share the work on the values.
Binder::Result Binder::AddPercentileArray(AggregateCall call, const Array& fractions) {
  const int at = call.at;
  if (fractions.elements.size() > limits_.max_columns) {
    return PastLimit(sql_state::kTooManyColumns, at,
                     "the array has too many fractions; the limit is ", limits_.max_columns);
  }
  ASSIGN_OR_RETURN(const AggregateRecipe of_null, RecipeFor(b_, call));
  Percentiles percentiles;
  // Without the array's value the plan is only described, but must read the same columns.
  percentiles.otherwise =
      fractions.awaits_value ? aggregation_.Add(of_null, at, at) : b_.Null(of_null.type, at);
  const AggregateCall count{{.name = "count", .args = {of_null.value}, .at = at}, call.filter};
  ASSIGN_OR_RETURN(AggregateRecipe counted, RecipeFor(b_, count));
  const Term* values = aggregation_.Add(std::move(counted), at, at);

  Terms args = {fractions.is_null ? b_.Null(SqlType::kInt8, at) : values};
  for (const Term* fraction : fractions.elements) {
    call.args[0] = fraction;
    ASSIGN_OR_RETURN(AggregateRecipe recipe, RecipeFor(b_, call));
    recipe.is_in_array = true;
    // The device takes no NULL fraction, and one would keep the others from it.
    percentiles.elements.push_back(
        fraction->is_null() ? percentiles.otherwise : aggregation_.Add(std::move(recipe), at, at));
    args.push_back(ElementText(b_, percentiles.elements.back()));
  }
  percentiles_[at] = std::move(percentiles);
  return b_.Apply(Op::kArrayText, SqlType::kText, std::move(args), at);
}

Binder::Result Binder::BindSubscript(const Node& node) {
  const PgQuery__AIndirection& subscripted = *node.a_indirection;
  const Node& subscript = *subscripted.indirection[0];
  const int at = LocationOf(*subscripted.arg);
  const bool is_simple = subscripted.arg->node_case == PG_QUERY__NODE__NODE_FUNC_CALL &&
                         subscripted.n_indirection == 1 &&
                         subscript.node_case == PG_QUERY__NODE__NODE_A_INDICES &&
                         !subscript.a_indices->is_slice;
  if (is_simple) RETURN_IF_ERROR(Bind(*subscripted.arg).status());
  if (!is_simple || !percentiles_.contains(at)) return Unsupported(at, Describe(node));

  ASSIGN_OR_RETURN(const Term* index, Bind(*subscript.a_indices->uidx));
  if (index->sql() != SqlType::kUnknown && !IsNumber(index->sql())) {
    return Invalid(sql_state::kDatatypeMismatch, index->at,
                   "array subscript must have type integer");
  }
  ASSIGN_OR_RETURN(index, Coerce(b_, index, SqlType::kInt4));
  ASSIGN_OR_RETURN(const std::optional<Value> value, b_.ValueNow(index, "a subscript"));
  const auto& [elements, otherwise] = percentiles_[at];
  const Int128 place = !value ? 1 : IsNull(*value) ? 0 : std::get<Int128>(*value);
  return place >= 1 && place <= std::ssize(elements) ? elements[static_cast<size_t>(place) - 1]
                                                     : otherwise;
}

Binder::Result Binder::BindGrouping(const PgQuery__GroupingFunc& call) {
  const int at = call.location;
  if (call.n_args > kMaxGroupingArguments) {
    return Invalid(kTooManyArguments, at, "GROUPING must have fewer than ",
                   kMaxGroupingArguments + 1, " arguments");
  }
  if (!clause_without_aggregates_.empty()) {
    return Invalid(sql_state::kGroupingError, at, "grouping operations are not allowed in ",
                   clause_without_aggregates_);
  }
  if (in_aggregate_) {
    return Invalid(sql_state::kGroupingError, at, "aggregate function calls cannot be nested");
  }
  // Each argument must equal a key, whose literals are never lifted.
  const bool was_in_condition = std::exchange(in_condition_, false);
  ASSIGN_OR_RETURN(Terms args, BindAll({call.args, call.n_args}));
  in_condition_ = was_in_condition;
  for (const Term*& arg : args) {
    ASSIGN_OR_RETURN(arg, ResolveUnknown(b_, arg));
  }
  return aggregation_.AddGroupingCall(std::move(args), at);
}

}  // namespace gpuagg::engine::sql
