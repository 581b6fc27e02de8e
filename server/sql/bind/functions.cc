#include "server/sql/bind/functions.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_join.h"
#include "server/scalar/functions.h"
#include "server/scalar/number_functions.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/interval_functions.h"
#include "server/sql/bind/operators.h"
#include "server/sql/bind/padding.h"
#include "server/sql/bind/time_functions.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

using Result = absl::StatusOr<const Term*>;
using enum SqlType;

SqlType SqlTypeFor(TypeId id) { return Type(DataType{id}).sql; }

// How well an overload suits a call, by PostgreSQL's rules: first the number of arguments that need
// no cast, and then the casts to a preferred type, of which text ranks highest. Negative if the
// overload does not suit at all.
std::pair<int, int> Suitability(const Overload& overload, const Terms& args) {
  if (overload.arguments.size() != args.size()) return {-1, 0};
  int exact = 0;
  int preferred = 0;
  for (size_t i = 0; i < args.size(); ++i) {
    const SqlType wanted = SqlTypeFor(overload.arguments.begin()[i]);
    if (!CastsImplicitly(args[i]->sql(), wanted)) return {-1, 0};
    if (args[i]->sql() == wanted) {
      ++exact;
    } else if (wanted == kText || wanted == kFloat8 || wanted == kTimestampTz) {
      preferred += wanted == kText ? 2 : 1;
    }
  }
  return {exact, preferred};
}

// The type of a numeric. A constant's has just the digits of its value.
DataType NarrowestType(const Term* x) {
  return x->type == kUnconstrained ? x->type.data : NumericType(WholeDigits(x), x->type.data.scale);
}

// A numeric of a fixed scale to a small whole power is a product, which a device can compute. It
// has the same digits if PostgreSQL's 16 places hold it. Returns null for any other power.
const Term* PowerAsProduct(Builder& b, const Term* base, const Term* exponent, int at) {
  constexpr int kPowerScale = 16;
  constexpr int kMostFactors = 4;
  const auto* digits = exponent->is_constant() ? std::get_if<Int128>(&exponent->value) : nullptr;
  if (digits == nullptr || !base->reads_column() || !base->type.data.is_numeric()) return nullptr;
  const Int128 unit = PowerOfTen(exponent->type.data.scale);
  const Int128 factors = *digits / unit;
  if (factors * unit != *digits || factors < 1 || factors > kMostFactors) return nullptr;
  const int zeros = kPowerScale - static_cast<int>(factors) * base->type.data.scale;
  if (zeros < 0) return nullptr;
  const Term* product = b.Constant(NumericType(1, zeros), PowerOfTen(zeros), at);
  for (int i = 0; i < factors; ++i) {
    product = b.Apply(Op::kMultiply, kUnconstrained, {product, base}, at);
  }
  return b.WithCost(product, base->cost + kCallCost);
}

Result BindOverloads(Builder& b, const Function& function, Call& call) {
  const auto suitability = [&](const Overload& overload) {
    return Suitability(overload, call.args);
  };
  const Overload& best = *std::ranges::max_element(function.overloads, {}, suitability);
  if (suitability(best).first < 0) return call.NoSuchFunction();
  if (std::ranges::count(function.overloads, suitability(best), suitability) > 1)
    return call.NotUnique();

  if (function.op == Op::kPower && best.result == TypeId::kUnconstrained && !b.is_version_1()) {
    RETURN_IF_ERROR(CoerceAll(b, call.args, kNumeric));
    if (const Term* product = PowerAsProduct(b, call.args[0], call.args[1], call.at))
      return product;
  }
  const TypeId* wanted = best.arguments.begin();
  for (const Term*& arg : call.args) {
    ASSIGN_OR_RETURN(arg, Coerce(b, arg, SqlTypeFor(*wanted)));
    if (*wanted++ == TypeId::kUnconstrained) arg = Cast(b, Unpadded(arg), b.unconstrained());
  }
  if (function.op == Op::kRegexReplace) return BindRegex(b, function.op, call.args, call.at);
  Type type = best.result == TypeId::kUnconstrained ? b.unconstrained() : DataType{best.result};
  if (type.data.is_numeric()) {
    if (function.numeric_type == nullptr || call.args[0]->type == kFloatNumeric)
      return ApplyKeepingScale(b, function.op, call.args[0], call.at);
    type = function.numeric_type(NarrowestType(call.args[0]));
  }
  return b.Apply(function.op, type, call.args, call.at);
}

const Term* RoundToPlaces(Builder& b, const Term* x, int places, int at) {
  const Type type =
      x->type.data.is_float() ? x->type : RoundedType(NarrowestType(x), std::max(places, 0));
  // round(f::numeric, n) supplies the scale that the cast lacked, which saves a step.
  if (x->type == b.unconstrained() && x->uncast != nullptr && places >= 0) {
    return b.WithCost(Cast(b, x->uncast, NumericType(kMaxDigits, places)), x->cost + kCallCost);
  }
  const Term* rounded = b.Apply(Op::kRound, type, {x}, at, places);
  if (places != 0 || !type.data.is_float()) return rounded;
  // kRound leaves a float's fraction alone once there are 15 digits before it.
  return b.WithCost(b.Apply(Op::kRoundToEven, type, {rounded}, at), rounded->cost);
}

const Term* TruncateToPlaces(Builder& b, const Term* x, int places, int at) {
  const Type type =
      x->type.data.is_float() ? x->type : RoundedType(NarrowestType(x), std::max(places, 0));
  return b.Apply(Op::kTrunc, type, {x}, at, places);
}

// Binds round or trunc.
Result BindRound(Builder& b, Op op, Call& call) {
  const bool rounds = op == Op::kRound;
  const auto to_places = rounds ? RoundToPlaces : TruncateToPlaces;
  if (call.args.size() == 1) {
    RETURN_IF_ERROR(call.CoerceTo(b, {call.args[0]->sql() == kNumeric ? kNumeric : kFloat8}));
    if (call.args[0]->sql() == kNumeric || !rounds) return to_places(b, call.args[0], 0, call.at);
    return b.Apply(Op::kRoundToEven, kFloat8, call.args, call.at);
  }
  RETURN_IF_ERROR(
      call.CoerceTo(b, {rounds && IsFloat(call.args[0]->sql()) ? kFloat8 : kNumeric, kInt4}));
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
  return to_places(b, x, static_cast<int>(places), call.at);
}

// As in mod(a, b), which is a % b for exact numbers.
Result BindOperator(Builder& b, const Function& function, Call& call) {
  const auto is_exact = [](const Term* arg) { return CastsImplicitly(arg->sql(), kNumeric); };
  if (call.args.size() != 2 || !std::ranges::all_of(call.args, is_exact))
    return call.NoSuchFunction();
  return Arithmetic(b, function.symbol, {call.args[0], call.args[1]}, call.at);
}

Result BindTrim(Builder& b, const Function& function, Call& call) {
  RETURN_IF_ERROR(call.CoerceTo(b, {kText, kText}));
  if (call.args.size() == 1) call.args.push_back(b.Constant(kText, std::string(" "), call.at));
  const auto side = std::ranges::find(function.names, call.name) - function.names.begin();
  return b.Apply(function.op, kText, call.args, call.at, static_cast<int>(side));
}

// PostgreSQL would read such a call as substring(text from pattern [for escape]).
bool IsSubstringOfPattern(const Call& call) {
  const auto is_pattern = [](const Term* arg) {
    return arg->sql() == kText || (arg->sql() == kUnknown && arg->is_constant() && !arg->is_null());
  };
  return call.name == "substring" && (call.args.size() == 2 || call.args.size() == 3) &&
         std::all_of(call.args.begin() + 1, call.args.end(), is_pattern);
}

Result BindSubstringOfPattern(Builder& b, Call& call) {
  if (call.args.size() == 3) return Unsupported(call.at, "substring with a SIMILAR TO pattern");
  RETURN_IF_ERROR(call.CoerceTo(b, {kText, kText}));
  return BindRegex(b, Op::kRegexSubstring, call.args, call.at);
}

// As in date(x).
Result BindCastByName(Builder& b, Call& call) {
  const SqlType type = SqlTypeNamed(call.name).value_or(kText);
  if (call.args.size() > 1 || !CastsExplicitly(call.args[0]->sql(), type))
    return call.NoSuchFunction();
  return ExplicitCast(b, call.args[0], {.sql = type}, call.at);
}

std::string SignatureOf(const Call& call) {
  const auto type_name = [](std::string* out, const Term* arg) {
    absl::StrAppend(out, NameOfType(arg->type));
  };
  return absl::StrCat("function ", call.name, "(", absl::StrJoin(call.args, ", ", type_name), ")");
}

}  // namespace

absl::Status Call::CoerceTo(Builder& b, std::initializer_list<SqlType> types) {
  if (args.size() > types.size()) return NoSuchFunction();
  for (size_t i = 0; i < args.size(); ++i) {
    if (!CastsImplicitly(args[i]->sql(), types.begin()[i])) return NoSuchFunction();
  }
  for (size_t i = 0; i < args.size(); ++i) {
    ASSIGN_OR_RETURN(args[i], Coerce(b, args[i], types.begin()[i]));
  }
  return absl::OkStatus();
}

absl::Status Call::NoSuchFunction() const {
  return Invalid(sql_state::kUndefinedFunction, at, SignatureOf(*this), " does not exist");
}

absl::Status Call::NotUnique() const {
  return Invalid(sql_state::kAmbiguousFunction, at, SignatureOf(*this), " is not unique");
}

bool IsScalarFunction(absl::string_view name) {
  if (IsTimeFunction(name)) return true;
  return FunctionNamed(name) != nullptr || SqlTypeNamed(name).value_or(kInterval) != kInterval;
}

absl::StatusOr<const Term*> CallScalarFunction(Builder& b, Call call) {
  if (IsTimeFunction(call.name)) return BindTimeFunction(b, call);
  if (call.args.empty()) return call.NoSuchFunction();
  const Function* function = FunctionNamed(call.name);
  if (function == nullptr) return BindCastByName(b, call);
  switch (function->rule) {
    case BindRule::kOperator:
      return BindOperator(b, *function, call);
    case BindRule::kRound:
      return BindRound(b, function->op, call);
    case BindRule::kWidthBucket:
      return BindWidthBucket(b, call);
    case BindRule::kDatePart:
      return BindDateFunction(b, call);
    case BindRule::kAge:
      return BindAge(b, call);
    case BindRule::kTrim:
      return BindTrim(b, *function, call);
    default:
      if (IsSubstringOfPattern(call)) return BindSubstringOfPattern(b, call);
      return BindOverloads(b, *function, call);
  }
}

absl::StatusOr<const Term*> BindRegex(Builder& b, Op op, Terms args, int at) {
  const Type type = op == Op::kRegexMatch || op == Op::kRegexIMatch ? kBool : kText;
  if (std::all_of(args.begin() + 1, args.end(), std::mem_fn(&Term::is_constant))) {
    Terms trial = args;
    trial[0] = b.Constant(kText, std::string(), args[1]->at);
    RETURN_IF_ERROR(b.Apply(op, type, std::move(trial), args[1]->at)->failure);
  }
  return b.Apply(op, type, std::move(args), at);
}

}  // namespace gpuagg::engine::sql
