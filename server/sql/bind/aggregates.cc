#include "server/sql/bind/aggregates.h"

#include <algorithm>

#include "server/sql/bind/coercion.h"
#include "server/sql/bind/logic.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

using Recipe = absl::StatusOr<AggregateRecipe>;
using enum AggregateKind;

StateRecipe CountOf(Terms args, const Term* filter) {
  std::erase_if(args, [](const Term* arg) { return arg->is_constant() && !arg->is_null(); });
  return {StateKind::kCount, std::move(args), filter};
}

AggregateRecipe FromOneState(AggregateKind kind, Type type, StateKind state, const Term* x,
                             const Term* filter) {
  return {kind, type, {CountOf({x}, filter), {state, {x}, filter}}};
}

// The type of an average or a variance of `x`: a float8 for floats, and otherwise a numeric.
Type QuotientType(const Builder& b, const Term* x) {
  return IsFloat(x->sql()) ? SqlType::kFloat8 : b.unconstrained();
}

absl::Status CheckNumber(const Call& call) {
  const SqlType type = call.args[0]->sql();
  if (type == SqlType::kUnknown) return call.NotUnique();
  return IsNumber(type) ? absl::OkStatus() : call.NoSuchFunction();
}

Recipe Count(Builder& b, AggregateCall& call) {
  for (const Term*& arg : call.args) arg = UncastInteger(b, arg);
  if (!call.is_distinct) {
    return AggregateRecipe{kCount, SqlType::kInt8, {CountOf(call.args, call.filter)}};
  }
  // A row counts even if its fields are NULL, and a plan knows a row by its having several.
  while (call.takes_row && call.args.size() < 2) call.args.push_back(b.Bool(false, call.at));
  for (const Term*& arg : call.args) {
    ASSIGN_OR_RETURN(arg, ResolveUnknown(b, arg));
  }
  return AggregateRecipe{.kind = kCountDistinct,
                         .type = SqlType::kInt8,
                         .value = call.args[0],
                         .filter = call.filter,
                         .more_fields = {call.args.begin() + 1, call.args.end()}};
}

AggregateRecipe FromSum(Builder& b, AggregateKind kind, Type type, const AggregateCall& call) {
  const Term* x = UncastInteger(b, call.args[0]);
  if (call.is_distinct) return {.kind = kind, .type = type, .value = x, .filter = call.filter};
  return FromOneState(kind, type, StateKind::kSum, x, call.filter);
}

Recipe Sum(Builder& b, AggregateCall& call) {
  RETURN_IF_ERROR(CheckNumber(call));
  const Term* x = call.args[0];
  const Type type = !x->type.data.is_exact_number() ? QuotientType(b, x)
                    : x->sql() < SqlType::kInt8     ? Type(SqlType::kInt8)
                                                    : NumericType(kMaxDigits, x->type.data.scale);
  return FromSum(b, kSum, type, call);
}

Recipe Avg(Builder& b, AggregateCall& call) {
  RETURN_IF_ERROR(CheckNumber(call));
  const Term* x = call.args[0];
  return FromSum(b, kAvg, QuotientType(b, x), call);
}

template <StateKind kExtreme>
Recipe MinOrMax(Builder& b, AggregateCall& call) {
  ASSIGN_OR_RETURN(const Term* x, ResolveUnknown(b, call.args[0]));
  if (x->sql() == SqlType::kBool || x->sql() == SqlType::kUuid) return call.NoSuchFunction();
  x = b.FitRow(x);
  return FromOneState(kState, x->type, kExtreme, x, call.filter);
}

template <StateKind kBits>
Recipe OfBits(Builder& /*b*/, AggregateCall& call) {
  RETURN_IF_ERROR(CheckNumber(call));
  const Term* x = call.args[0];
  if (!IsInteger(x->sql())) return call.NoSuchFunction();
  return FromOneState(kState, x->type, kBits, x, call.filter);
}

template <StateKind kBits>
Recipe OfBools(Builder& b, AggregateCall& call) {
  RETURN_IF_ERROR(call.CoerceTo(b, {SqlType::kBool}));
  return FromOneState(kState, SqlType::kBool, kBits, call.args[0], call.filter);
}

template <AggregateKind kKind>
Recipe Variance(Builder& b, AggregateCall& call) {
  if (!IsNumber(call.args[0]->sql())) RETURN_IF_ERROR(call.CoerceTo(b, {SqlType::kFloat8}));
  const Term* x = UncastInteger(b, call.args[0]);
  AggregateRecipe recipe = FromOneState(kKind, QuotientType(b, x), StateKind::kSum, x, call.filter);
  recipe.states.push_back({StateKind::kSumOfProducts, {x, x}, call.filter});
  return recipe;
}

// The sums that a statistic of (y, x) may use, over the rows where neither is NULL.
enum Moment : uint8_t { kX, kY, kXY, kXX, kYY };

template <AggregateKind kKind, Moment... kMoments>
Recipe Statistic(Builder& b, AggregateCall& call) {
  const auto is_exact = [](const Term* arg) {
    return IsNumber(arg->sql()) && arg->type.data.is_exact_number();
  };
  if (!std::ranges::all_of(call.args, is_exact)) {
    RETURN_IF_ERROR(call.CoerceTo(b, {SqlType::kFloat8, SqlType::kFloat8}));
  }
  const Term* y = UncastInteger(b, call.args[0]);
  const Term* x = UncastInteger(b, call.args[1]);
  const Term* with_y = AllInOrder(b, {call.filter, IsNotNull(b, y, call.at)}, call.at);
  const Term* with_x = AllInOrder(b, {call.filter, IsNotNull(b, x, call.at)}, call.at);
  const StateRecipe moments[] = {
      {StateKind::kSum, {x}, with_y},
      {StateKind::kSum, {y}, with_x},
      {StateKind::kSumOfProducts, {x, y}, call.filter},
      {StateKind::kSumOfProducts, {x, x}, with_y},
      {StateKind::kSumOfProducts, {y, y}, with_x},
  };
  AggregateRecipe recipe{
      kKind, kKind == kCount ? SqlType::kInt8 : SqlType::kFloat8, {CountOf({x, y}, call.filter)}};
  for (const Moment moment : std::initializer_list<Moment>{kMoments...}) {
    recipe.states.push_back(moments[moment]);
  }
  return recipe;
}

template <AggregateKind kKind>
Recipe Percentile(Builder& b, AggregateCall& call) {
  ASSIGN_OR_RETURN(const Term* value,
                   kKind == kPercentileCont ? call.args[1] : ResolveUnknown(b, call.args[1]));
  call.args[1] = value;
  RETURN_IF_ERROR(call.CoerceTo(
      b, {SqlType::kFloat8, kKind == kPercentileCont ? SqlType::kFloat8 : value->sql()}));
  if (call.args[0]->varies) {
    return Unsupported(call.args[0]->at, "a fraction that is not a constant or a parameter");
  }
  value = b.FitRow(call.args[1]);
  return AggregateRecipe{kKind, value->type, {}, value, call.filter, call.args[0], call.descending};
}

Recipe Median(Builder& b, AggregateCall& call) {
  RETURN_IF_ERROR(call.CoerceTo(b, {SqlType::kFloat8}));
  call.args.insert(call.args.begin(), b.Constant(SqlType::kFloat8, 0.5, call.at));
  return Percentile<kPercentileCont>(b, call);
}

Recipe Mode(Builder& b, AggregateCall& call) {
  ASSIGN_OR_RETURN(const Term* value, ResolveUnknown(b, call.args[0]));
  return AggregateRecipe{kMode, value->type, {}, value, call.filter, nullptr, call.descending};
}

enum class Form : uint8_t { kPlain, kMayBeDistinct, kWithinGroup };

struct AggregateInfo {
  absl::string_view name;
  size_t args;
  Recipe (*recipe)(Builder&, AggregateCall&);
  Form form = Form::kPlain;
};

constexpr AggregateInfo kAggregates[] = {
    {"count", 1, Count, Form::kMayBeDistinct},
    {"sum", 1, Sum, Form::kMayBeDistinct},
    {"avg", 1, Avg, Form::kMayBeDistinct},
    {"min", 1, MinOrMax<StateKind::kMin>, Form::kMayBeDistinct},
    {"max", 1, MinOrMax<StateKind::kMax>, Form::kMayBeDistinct},

    {"bool_and", 1, OfBools<StateKind::kBitAnd>, Form::kMayBeDistinct},
    {"every", 1, OfBools<StateKind::kBitAnd>, Form::kMayBeDistinct},
    {"bool_or", 1, OfBools<StateKind::kBitOr>, Form::kMayBeDistinct},
    {"bit_and", 1, OfBits<StateKind::kBitAnd>, Form::kMayBeDistinct},
    {"bit_or", 1, OfBits<StateKind::kBitOr>, Form::kMayBeDistinct},
    {"bit_xor", 1, OfBits<StateKind::kBitXor>},

    {"var_pop", 1, Variance<kVarPop>},
    {"var_samp", 1, Variance<kVarSamp>},
    {"variance", 1, Variance<kVarSamp>},
    {"stddev_pop", 1, Variance<kStddevPop>},
    {"stddev_samp", 1, Variance<kStddevSamp>},
    {"stddev", 1, Variance<kStddevSamp>},

    {"regr_count", 2, Statistic<kCount>},
    {"regr_avgx", 2, Statistic<kAvg, kX>},
    {"regr_avgy", 2, Statistic<kAvg, kY>},
    {"regr_sxx", 2, Statistic<kSumOfSquaredDeviations, kX, kXX>},
    {"regr_syy", 2, Statistic<kSumOfSquaredDeviations, kY, kYY>},
    {"regr_sxy", 2, Statistic<kRegrSxy, kX, kY, kXY>},
    {"covar_pop", 2, Statistic<kCovarPop, kX, kY, kXY>},
    {"covar_samp", 2, Statistic<kCovarSamp, kX, kY, kXY>},
    {"regr_slope", 2, Statistic<kRegrSlope, kX, kY, kXY, kXX>},
    {"regr_intercept", 2, Statistic<kRegrIntercept, kX, kY, kXY, kXX>},
    {"regr_r2", 2, Statistic<kRegrR2, kX, kY, kXY, kXX, kYY>},
    {"corr", 2, Statistic<kCorr, kX, kY, kXY, kXX, kYY>},

    {"percentile_cont", 2, Percentile<kPercentileCont>, Form::kWithinGroup},
    {"percentile_disc", 2, Percentile<kPercentileDisc>, Form::kWithinGroup},
    {"median", 1, Median},
    {"mode", 1, Mode, Form::kWithinGroup},
};

}  // namespace

bool IsAggregate(absl::string_view name) {
  return std::ranges::count(kAggregates, name, &AggregateInfo::name) > 0;
}

absl::StatusOr<AggregateRecipe> RecipeFor(Builder& b, AggregateCall call) {
  const AggregateInfo& info = *std::ranges::find(kAggregates, call.name, &AggregateInfo::name);
  if (call.takes_row) return Count(b, call);
  const bool counts_rows = info.recipe == Count && call.args.empty();
  if (counts_rows && !call.is_star) {
    return Invalid(sql_state::kWrongObjectType, call.at,
                   "count(*) must be used to call a parameterless aggregate function");
  }
  if (!counts_rows && call.args.size() != info.args) return call.NoSuchFunction();
  if (call.is_within_group && info.form != Form::kWithinGroup) {
    return Invalid(sql_state::kWrongObjectType, call.at, call.name,
                   " is not an ordered-set aggregate, so it cannot have WITHIN GROUP");
  }
  if (!call.is_within_group && info.form == Form::kWithinGroup) {
    return Invalid(sql_state::kWrongObjectType, call.at,
                   "WITHIN GROUP is required for ordered-set aggregate ", call.name);
  }
  if (call.is_distinct && info.form != Form::kMayBeDistinct) {
    return Unsupported(call.at, call.name, "(DISTINCT ...)");
  }
  return info.recipe(b, call);
}

AggregateRecipe RecipeForOnlyValue(Builder& b, const Term* term) {
  return FromOneState(kState, term->type, StateKind::kMin, term, b.Bool(true, term->at));
}

}  // namespace gpuagg::engine::sql
