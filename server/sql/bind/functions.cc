#include "server/sql/bind/functions.h"

#include <algorithm>

#include "server/sql/bind/arithmetic.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/date_functions.h"
#include "server/sql/bind/padding.h"
#include "server/sql/bind/type_name.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

using Result = absl::StatusOr<const Term*>;
using enum SqlType;

// Functions with a numeric and a float8 overload take the second for anything but a numeric.
absl::Status CoerceToNumericOrFloat(Builder& b, Call& call) {
  return call.CoerceTo(b, {call.args[0]->sql() == kNumeric ? kNumeric : kFloat8});
}

Result Abs(Builder& b, Call& call) {
  if (!IsNumber(call.args[0]->sql())) RETURN_IF_ERROR(call.CoerceTo(b, {kFloat8}));
  return ApplyKeepingScale(b, Op::kAbs, call.args[0], call.at);
}

// The type of a number once it has been rounded to this scale.
Type RoundedType(const Term* x, int scale) {
  if (x->type.data.is_float()) return x->type;
  return NumericType(x->type == kUnconstrained ? kMaxDigits : std::max(WholeDigits(x), 0) + 1,
                     scale);
}

template <Op kOp>
Result FloorOrCeil(Builder& b, Call& call) {
  RETURN_IF_ERROR(CoerceToNumericOrFloat(b, call));
  return b.Apply(kOp, RoundedType(call.args[0], 0), call.args, call.at);
}

const Term* RoundToPlaces(Builder& b, const Term* x, int places, int at) {
  const Type type = RoundedType(x, std::max(places, 0));
  // round(f::numeric, n) supplies the scale that the cast lacked, which saves a step.
  if (x->type == kUnconstrained && x->uncast != nullptr && places >= 0) {
    return b.WithCost(Cast(b, x->uncast, type), x->cost + kCallCost);
  }
  const Term* rounded = b.Apply(Op::kRound, type, {x}, at, places);
  if (places != 0 || !type.data.is_float()) return rounded;
  // kRound leaves a float's fraction alone once there are 15 digits before it.
  return b.WithCost(b.Apply(Op::kRoundToEven, type, {rounded}, at), rounded->cost);
}

Result Round(Builder& b, Call& call) {
  if (call.args.size() == 1) {
    RETURN_IF_ERROR(CoerceToNumericOrFloat(b, call));
    if (call.args[0]->sql() == kNumeric) return RoundToPlaces(b, call.args[0], 0, call.at);
    return b.Apply(Op::kRoundToEven, kFloat8, call.args, call.at);
  }
  RETURN_IF_ERROR(call.CoerceTo(b, {IsFloat(call.args[0]->sql()) ? kFloat8 : kNumeric, kInt4}));
  const Term* x = call.args[0];
  ASSIGN_OR_RETURN(const std::optional<Value> value,
                   b.ValueNow(call.args[1], "a number of decimal places"));
  if (value && IsNull(*value)) {
    return b.Apply(Op::kAdd, x->type, {x, b.Null(x->type, call.at)}, call.at);
  }
  const Int128 places = value ? std::get<Int128>(*value) : 0;
  const int most_places = x->type.data.is_float() ? kMaxNarrowDigits : kMaxDigits;
  if (places < -most_places || places > most_places) {
    return Unsupported(call.args[1]->at, "rounding to more than ", most_places, " places");
  }
  return RoundToPlaces(b, x, static_cast<int>(places), call.at);
}

template <Op kOp>
Result Real(Builder& b, Call& call) {
  for (const Term* arg : call.args) {
    if (!CastsImplicitly(arg->sql(), kFloat8)) return call.NoSuchFunction();
  }
  return RealFunction(b, kOp, call.args, call.at);
}

Result Mod(Builder& b, Call& call) {
  for (const Term* arg : call.args) {
    if (!CastsImplicitly(arg->sql(), kNumeric)) return call.NoSuchFunction();
  }
  return Arithmetic(b, "%", {call.args[0], call.args[1]}, call.at);
}

template <Op kOp, SqlType kResult>
Result OfText(Builder& b, Call& call) {
  RETURN_IF_ERROR(call.CoerceTo(b, {kText}));
  return b.Apply(kOp, kResult, call.args, call.at);
}

template <TrimSide kSide>
Result Trim(Builder& b, Call& call) {
  RETURN_IF_ERROR(call.CoerceTo(b, {kText, kText}));
  if (call.args.size() == 1) call.args.push_back(b.Constant(kText, std::string(" "), call.at));
  return b.Apply(Op::kTrim, kText, call.args, call.at, static_cast<int>(kSide));
}

Result Substr(Builder& b, Call& call) {
  RETURN_IF_ERROR(call.CoerceTo(b, {kText, kInt4, kInt4}));
  return b.Apply(Op::kSubstring, kText, call.args, call.at);
}

Result Substring(Builder& b, Call& call) {
  const auto is_pattern = [](const Term* arg) {
    return arg->sql() == kText || (arg->sql() == kUnknown && arg->is_constant() && !arg->is_null());
  };
  if (std::all_of(call.args.begin() + 1, call.args.end(), is_pattern)) {
    return Unsupported(call.at, "substring with a pattern");
  }
  return Substr(b, call);
}

Result SplitPart(Builder& b, Call& call) {
  RETURN_IF_ERROR(call.CoerceTo(b, {kText, kText, kInt4}));
  return b.Apply(Op::kSplitPart, kText, call.args, call.at);
}

// As in date(x).
Result CastByName(Builder& b, Call& call) {
  const SqlType type = SqlTypeNamed(call.name).value_or(kText);
  if (!CastsExplicitly(call.args[0]->sql(), type)) return call.NoSuchFunction();
  return ExplicitCast(b, call.args[0], {.sql = type}, call.at);
}

struct Function {
  absl::string_view name;
  size_t least_args;
  size_t most_args;
  Result (*bind)(Builder&, Call&);
};

constexpr Function kFunctions[] = {
    {"abs", 1, 1, Abs},
    {"floor", 1, 1, FloorOrCeil<Op::kFloor>},
    {"ceil", 1, 1, FloorOrCeil<Op::kCeil>},
    {"ceiling", 1, 1, FloorOrCeil<Op::kCeil>},
    {"round", 1, 2, Round},
    {"mod", 2, 2, Mod},
    {"sqrt", 1, 1, Real<Op::kSqrt>},
    {"power", 2, 2, Real<Op::kPower>},
    {"pow", 2, 2, Real<Op::kPower>},

    {"date_trunc", 2, 3, DateTrunc},
    {"extract", 2, 2, Extract},
    {"date_part", 2, 2, DatePartAsFloat},

    {"length", 1, 1, OfText<Op::kLength, kInt4>},
    {"char_length", 1, 1, OfText<Op::kLength, kInt4>},
    {"character_length", 1, 1, OfText<Op::kLength, kInt4>},
    {"lower", 1, 1, OfText<Op::kLower, kText>},
    {"upper", 1, 1, OfText<Op::kUpper, kText>},
    // The grammar spells trim(...) as one of these.
    {"btrim", 1, 2, Trim<TrimSide::kBoth>},
    {"ltrim", 1, 2, Trim<TrimSide::kLeading>},
    {"rtrim", 1, 2, Trim<TrimSide::kTrailing>},
    {"substring", 2, 3, Substring},
    {"substr", 2, 3, Substr},
    {"split_part", 3, 3, SplitPart},
};

constexpr Function kCastByName = {"", 1, 1, CastByName};

const Function* FunctionNamed(absl::string_view name) {
  const auto* function = std::ranges::find(kFunctions, name, &Function::name);
  if (function != std::end(kFunctions)) return function;
  return SqlTypeNamed(name).value_or(kInterval) != kInterval ? &kCastByName : nullptr;
}

}  // namespace

bool IsScalarFunction(absl::string_view name) { return FunctionNamed(name) != nullptr; }

absl::StatusOr<const Term*> CallScalarFunction(Builder& b, Call call) {
  const Function* function = FunctionNamed(call.name);
  if (function == nullptr || call.args.size() < function->least_args ||
      call.args.size() > function->most_args) {
    return call.NoSuchFunction();
  }
  return function->bind(b, call);
}

}  // namespace gpuagg::engine::sql
