#include "server/scalar/functions.h"

#include <algorithm>

#include "kernels/functions/math.h"
#include "kernels/functions/row_functions.h"
#include "server/base/status.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/number_functions.h"
#include "server/scalar/numeric_powers.h"
#include "server/scalar/regex/functions.h"
#include "server/scalar/text_functions.h"
#include "server/scalar/time_format.h"
#include "server/scalar/time_functions.h"

namespace gpuagg::engine {
namespace {

using enum TypeId;
using enum kernels::MathFunctionCode;
using enum kernels::NumericFunction;
using enum kernels::Order;
using enum kernels::RoundingMode;
using enum kernels::RowFunctionCode;

// Logic, and the forms that Evaluate() and the compiler handle themselves because they do not
// always evaluate every argument.
constexpr Function SpecialForm(Op op, const char* symbol) {
  return {.op = op, .symbol = symbol, .is_strict = false, .can_fail = false};
}

constexpr Function Comparison(Op op, const char* symbol, int orders) {
  return {.op = op,
          .symbol = symbol,
          .numeric = kNumericCompare,
          .orders = orders,
          .is_strict = (orders & kNullsDiffer) == 0,
          .can_fail = false};
}

// Device code that is one row function for all types.
template <kernels::RowFunctionCode kCode, uint32_t kCost = kPlainCost>
RowFunction Kernel(const Expr& call) {
  return RowCall(kCode, kCost, BoundOf(call.type), call.index);
}

// Device code that depends on whether the result is an exact number, a float8 or a float4.
template <auto kExact, auto kOfFloat8, auto kOfFloat4 = kOfFloat8, uint32_t kCost = kPlainCost>
RowFunction KernelByType(const Expr& call) {
  if (!call.type.is_float()) return Kernel<kExact, kCost>(call);
  return RowCall(call.type.id == kFloat8 ? kOfFloat8 : kOfFloat4, kPlainCost);
}

template <kernels::RoundingMode kMode>
RowFunction ToWhole(const Expr& call) {
  if (call.type.is_float()) return RowCall(kFloatToWhole, kPlainCost, 0, kMode);
  return RescaleCall(call.args[0].type, call.type, 0, kMode);
}

RowFunction ToPlaces(const Expr& call) {
  if (call.type.is_float()) return RowCall(kFloatRoundTo, kConversionCost, call.index);
  return RescaleCall(call.args[0].type, call.type, call.index, kRoundHalfAway);
}

RowFunction TowardZero(const Expr& call) {
  if (call.type.is_float()) return ToWhole<kRoundTowardZero>(call);
  return RescaleCall(call.args[0].type, call.type, call.index, kRoundTowardZero);
}

template <kernels::RowFunctionCode kCode>
RowFunction Shift(const Expr& call) {
  return RowCall(kCode, kPlainCost, BoundOf(call.type), 8 * ValueBytes(call.type));
}

// Device code that is a function of kernels/functions/math.h.
template <kernels::MathFunctionCode kCode>
RowFunction Math(const Expr& /*call*/) {
  return RowCall(kCode, kCode == kMathPower ? 2 * kConversionCost : kConversionCost);
}

// Host code that leaves float8s to the device code, so that they have the same bits everywhere.
template <auto kOfNumerics>
absl::StatusOr<Value> OnlyNumerics(const Arguments& args) {
  return args.call.type.is_float() ? RunDeviceCode(args) : kOfNumerics(args);
}

RowFunction ExtractField(const Expr& call) {
  static_assert(static_cast<int>(DatePart::kEpoch) == kernels::kPartEpoch);
  return call.args[0].type.id == kDate ? Kernel<kExtractFromDate, kDivisionCost>(call)
                                       : Kernel<kExtractFromTimestamp, kDivisionCost>(call);
}

DataType WholeType(DataType from) { return RoundedType(from, 0); }
DataType OneDigitType(DataType /*from*/) { return DataType::Numeric(1, 0); }

absl::StatusOr<Value> Not(const Arguments& args) { return BoolValue(args.integer(0) == 0); }
absl::StatusOr<Value> JoinWords(const Arguments& args) {
  return Value(Int128{args.integer(1)} << 64 | static_cast<uint64_t>(args.integer(0)));
}
absl::StatusOr<Value> TestNull(const Arguments& args) { return BoolValue(IsNull(args[0])); }

absl::StatusOr<Value> PickExtreme(const Arguments& args) {
  if (IsNull(args[0]) || IsNull(args[1])) return args[IsNull(args[0]) ? 1 : 0];
  return args[(Compare(args[0], args[1]) < 0) == (args.call.op == Op::kGreatest) ? 1 : 0];
}

absl::StatusOr<Value> Raise(const Arguments& args) {
  return WithSqlState(absl::OutOfRangeError(args.text(1)), args.text(0));
}

// In the order of `op`. A new function goes at the end, and takes the next number.
// clang-format off
constexpr Function kFunctions[] = {
    SpecialForm(Op::kAnd, "AND"),
    SpecialForm(Op::kOr, "OR"),
    {.op = Op::kNot, .symbol = "NOT", .host = Not, .can_fail = false},
    {.op = Op::kIsNull, .symbol = "IS NULL", .host = TestNull,
     .is_strict = false, .can_fail = false},
    SpecialForm(Op::kCase, "CASE"),
    {.op = Op::kCoalesce, .names = {"coalesce"}, .is_strict = false, .can_fail = false},
    Comparison(Op::kEqual, "=", kIsEqual),
    Comparison(Op::kNotEqual, "<>", kIsLess | kIsGreater),
    Comparison(Op::kLess, "<", kIsLess),
    Comparison(Op::kLessOrEqual, "<=", kIsLess | kIsEqual),
    Comparison(Op::kGreater, ">", kIsGreater),
    Comparison(Op::kGreaterOrEqual, ">=", kIsGreater | kIsEqual),
    Comparison(Op::kIsDistinct, "IS DISTINCT FROM", kIsLess | kIsGreater | kNullsDiffer),
    SpecialForm(Op::kIn, "IN"),

    {.op = Op::kAdd, .symbol = "+",
     .device = KernelByType<kExactAdd, kFloatAdd, kFloat4Add>, .numeric = kNumericAdd},
    {.op = Op::kSubtract, .symbol = "-",
     .device = KernelByType<kExactSubtract, kFloatSubtract, kFloat4Subtract>,
     .numeric = kNumericSubtract},
    {.op = Op::kMultiply, .symbol = "*",
     .device = KernelByType<kExactMultiply, kFloatMultiply, kFloat4Multiply>,
     .numeric = kNumericMultiply},
    {.op = Op::kDivide, .symbol = "/",
     .device = KernelByType<kExactDivide, kFloatDivide, kFloat4Divide, kDivisionCost>,
     .numeric = kNumericDivide},
    {.op = Op::kModulo, .symbol = "%", .names = {"mod"}, .rule = BindRule::kOperator,
     .device = Kernel<kExactModulo, kDivisionCost>, .numeric = kNumericModulo},
    {.op = Op::kNegate, .symbol = "-",
     .device = KernelByType<kExactNegate, kFloatNegate>, .numeric = kNumericNegate},
    {.op = Op::kAbs, .names = {"abs"},
     .overloads = {{{kInt2}, kInt2}, {{kInt4}, kInt4}, {{kInt8}, kInt8}, {{kNumeric}, kNumeric},
                   {{kFloat4}, kFloat4}, {{kFloat8}, kFloat8}},
     .device = KernelByType<kExactAbs, kFloatAbs>, .numeric = kNumericAbs},
    {.op = Op::kFloor, .names = {"floor"},
     .overloads = {{{kNumeric}, kNumeric}, {{kFloat8}, kFloat8}}, .numeric_type = WholeType,
     .device = ToWhole<kRoundDown>, .numeric = kNumericFloor},
    {.op = Op::kCeil, .names = {"ceil", "ceiling"},
     .overloads = {{{kNumeric}, kNumeric}, {{kFloat8}, kFloat8}}, .numeric_type = WholeType,
     .device = ToWhole<kRoundUp>, .numeric = kNumericCeil},
    {.op = Op::kRound, .names = {"round"}, .rule = BindRule::kRound,
     .device = ToPlaces, .numeric = kNumericRound},
    {.op = Op::kRoundToEven, .names = {"round"}, .device = ToWhole<kRoundHalfEven>},
    {.op = Op::kSqrt, .names = {"sqrt"},
     .overloads = {{{kUnconstrained}, kUnconstrained}, {{kFloat8}, kFloat8}},
     .host = OnlyNumerics<SquareRoot>, .device = Math<kMathSqrt>},
    {.op = Op::kPower, .names = {"power", "pow"},
     .overloads = {{{kUnconstrained, kUnconstrained}, kUnconstrained},
                   {{kFloat8, kFloat8}, kFloat8}},
     .host = OnlyNumerics<Power>, .device = Math<kMathPower>},
    {.op = Op::kCast, .symbol = "::",
     .host = CastValue, .device = CastCall, .numeric = kNumericConvert},

    {.op = Op::kAddDays, .names = {"add_days"}, .device = Kernel<kDateAddDays>},
    {.op = Op::kDaysBetween, .names = {"days_between"}, .device = Kernel<kDateDifference>},
    {.op = Op::kAddMonths, .names = {"add_months"},
     .device = Kernel<kTimestampAddMonths, kConversionCost>},
    {.op = Op::kAddMicros, .names = {"add_microseconds"}, .device = Kernel<kTimestampAddMicros>},
    {.op = Op::kDateTrunc, .names = {"date_trunc"}, .rule = BindRule::kDatePart,
     .device = Kernel<kTimestampTruncate, kDivisionCost>},
    {.op = Op::kExtract, .names = {"extract", "date_part"}, .rule = BindRule::kDatePart,
     .device = ExtractField, .can_give_null = true},

    {.op = Op::kLike, .symbol = "LIKE", .host = Like},
    {.op = Op::kILike, .symbol = "ILIKE", .host = Like},
    {.op = Op::kLength, .names = {"length", "char_length", "character_length"},
     .overloads = {{{kText}, kInt4}}, .host = Length, .can_fail = false},
    {.op = Op::kLower, .names = {"lower"},
     .overloads = {{{kText}, kText}}, .host = Lower, .can_fail = false},
    {.op = Op::kUpper, .names = {"upper"},
     .overloads = {{{kText}, kText}}, .host = Upper, .can_fail = false},
    // The grammar spells trim(...) as one of these names, which are in the order of TrimSide.
    {.op = Op::kTrim, .names = {"btrim", "ltrim", "rtrim"}, .rule = BindRule::kTrim,
     .host = Trim, .can_fail = false},
    {.op = Op::kSubstring, .names = {"substring", "substr"},
     .overloads = {{{kText, kInt4}, kText}, {{kText, kInt4, kInt4}, kText}},
     .host = Substring},
    {.op = Op::kSplitPart, .names = {"split_part"},
     .overloads = {{{kText, kText, kInt4}, kText}}, .host = SplitPart},
    {.op = Op::kNumericWord, .names = {"numeric_word"}, .host = NumericWord},

    {.op = Op::kRegexMatch, .symbol = "~", .host = regex::Match},
    {.op = Op::kRegexIMatch, .symbol = "~*", .host = regex::Match},
    {.op = Op::kRegexReplace, .names = {"regexp_replace"},
     .overloads = {{{kText, kText, kText}, kText}, {{kText, kText, kText, kText}, kText}},
     .host = regex::Replace},
    {.op = Op::kRegexSubstring, .names = {"substring"},
     .host = regex::Substring, .can_give_null = true},

    {.op = Op::kKeyCode, .names = {"key_code"}, .can_fail = false, .can_give_null = true},

    // server/sql/bind/time_functions.cc and time_zones.cc make these.
    {.op = Op::kToLocal, .names = {"to_local"}, .host = ApplyInZone, .device = CallWithShift},
    {.op = Op::kFromLocal, .names = {"from_local"}, .host = ApplyInZone, .device = CallWithShift},
    {.op = Op::kTruncateInZone, .names = {"date_trunc"},
     .host = ApplyInZone, .device = CallWithShift},
    {.op = Op::kFloorTime, .names = {"floor_time"},
     .device = Kernel<kTimestampFloor, kDivisionCost>},
    {.op = Op::kIfFinite, .names = {"if_finite"},
     .device = Kernel<kTimestampIfFinite>, .can_fail = false, .can_give_null = true},
    {.op = Op::kToTimestamp, .names = {"to_timestamp"},
     .device = Kernel<kFloatToTimestamp, kDivisionCost>},
    {.op = Op::kToChar, .names = {"to_char"},
     .host = ToChar, .can_fail = false, .can_give_null = true},

    {.op = Op::kWordOf, .names = {"low_word", "high_word"}, .host = NumericWord,
     .can_fail = false, .has_bytecode = true},
    {.op = Op::kJoinWords, .names = {"interval_of_words"}, .host = JoinWords,
     .can_fail = false, .has_bytecode = true},
    {.op = Op::kMicrosBetween, .names = {"microseconds_between"},
     .device = Kernel<kTimestampDifference>},
    {.op = Op::kAge, .names = {"age"}, .rule = BindRule::kAge,
     .device = Kernel<kTimestampAge, kConversionCost>},
    {.op = Op::kTimeOfDay, .names = {"time_of_day"},
     .device = Kernel<kTimestampTimeOfDay, kDivisionCost>, .can_fail = false, .can_give_null = true},
    {.op = Op::kTruncateToPart, .names = {"truncate"}, .device = Kernel<kFloatToIntervalPart>},

    {.op = Op::kGreatest, .names = {"greatest"},
     .host = PickExtreme, .is_strict = false, .can_fail = false, .has_bytecode = true},
    {.op = Op::kLeast, .names = {"least"},
     .host = PickExtreme, .is_strict = false, .can_fail = false, .has_bytecode = true},
    {.op = Op::kSign, .names = {"sign"},
     .overloads = {{{kNumeric}, kNumeric}, {{kFloat8}, kFloat8}}, .numeric_type = OneDigitType,
     .device = KernelByType<kExactSign, kFloatSign>, .numeric = kNumericSign, .can_fail = false},
    {.op = Op::kTrunc, .names = {"trunc"}, .rule = BindRule::kRound,
     .device = TowardZero, .numeric = kNumericTrunc},
    {.op = Op::kBucket, .names = {"width_bucket"}, .rule = BindRule::kWidthBucket,
     .device = Kernel<kFloatBucket, kDivisionCost>},
    {.op = Op::kRaise, .names = {"raise"}, .host = Raise},
    {.op = Op::kExp, .names = {"exp"},
     .overloads = {{{kUnconstrained}, kUnconstrained}, {{kFloat8}, kFloat8}},
     .host = OnlyNumerics<Exponential>, .device = Math<kMathExp>},
    {.op = Op::kLn, .names = {"ln"},
     .overloads = {{{kUnconstrained}, kUnconstrained}, {{kFloat8}, kFloat8}},
     .host = OnlyNumerics<NaturalLogarithm>, .device = Math<kMathLn>},
    {.op = Op::kLog, .names = {"log"},
     .overloads = {{{kUnconstrained}, kUnconstrained}, {{kFloat8}, kFloat8},
                   {{kUnconstrained, kUnconstrained}, kUnconstrained}},
     .host = OnlyNumerics<Logarithm>, .device = Math<kMathLog10>},
    {.op = Op::kLog10, .names = {"log10"},
     .overloads = {{{kUnconstrained}, kUnconstrained}, {{kFloat8}, kFloat8}},
     .host = OnlyNumerics<Logarithm>, .device = Math<kMathLog10>},
    {.op = Op::kBitwiseAnd, .symbol = "&", .device = Kernel<kExactBitAnd>, .can_fail = false},
    {.op = Op::kBitwiseOr, .symbol = "|", .device = Kernel<kExactBitOr>, .can_fail = false},
    {.op = Op::kBitwiseXor, .symbol = "#", .device = Kernel<kExactBitXor>, .can_fail = false},
    {.op = Op::kShiftLeft, .symbol = "<<", .device = Shift<kExactShiftLeft>, .can_fail = false},
    {.op = Op::kShiftRight, .symbol = ">>", .device = Shift<kExactShiftRight>, .can_fail = false},
    {.op = Op::kConcat, .symbol = "||", .host = Concatenate, .can_fail = false},
    {.op = Op::kLeft, .names = {"left"},
     .overloads = {{{kText, kInt4}, kText}}, .host = Left, .can_fail = false},
    {.op = Op::kRight, .names = {"right"},
     .overloads = {{{kText, kInt4}, kText}}, .host = Right, .can_fail = false},
    {.op = Op::kReplace, .names = {"replace"},
     .overloads = {{{kText, kText, kText}, kText}}, .host = Replace, .can_fail = false},
    {.op = Op::kPosition, .names = {"strpos", "position"},
     .overloads = {{{kText, kText}, kInt4}}, .host = Position, .can_fail = false},

    // It has more arguments than host code can take, so Evaluate() runs it.
    {.op = Op::kArrayText, .names = {"array"},
     .is_strict = false, .can_fail = false, .can_give_null = true},
};
// clang-format on

constexpr bool HasCodeFor(const Function& function, const Overload& overload) {
  const size_t count = overload.arguments.size();
  const auto uses = [&](TypeId type) {
    return overload.result == type || std::ranges::count(overload.arguments, type) > 0;
  };
  const bool keeps_type = overload.result == kNumeric && function.numeric_type == nullptr;
  if (count == 0 || count > (keeps_type ? 1 : kMaxArguments)) return false;
  if (function.device == nullptr) return function.host != nullptr;
  return count <= 2 && function.is_strict && !uses(kText) &&
         (function.numeric || !(uses(kNumeric) || uses(kUnconstrained)) ||
          (overload.result == kUnconstrained && function.host != nullptr));
}

constexpr bool HasCodeForAll(const Function& function) {
  return std::ranges::all_of(
      function.overloads, [&](const Overload& overload) { return HasCodeFor(function, overload); });
}

constexpr bool HasItsNumber(const Function& function) {
  return static_cast<int>(function.op) == static_cast<int>(Op::kAnd) + (&function - kFunctions);
}

static_assert(std::ranges::all_of(kFunctions, HasItsNumber), "a row does not have the next number");
static_assert(
    std::ranges::all_of(kFunctions, HasCodeForAll),
    "an overload needs `host` or `device`. Device code is strict, takes one or two arguments "
    "and no text, and needs `numeric` for numerics. A kNumeric result of several arguments needs "
    "`numeric_type`");

}  // namespace

constinit const Function* const kFunctionTable = kFunctions;

Op ComparisonWith(int orders) {
  return std::ranges::find(kFunctions, orders, &Function::orders)->op;
}

std::optional<Op> ComparisonNamed(absl::string_view symbol) {
  for (const Function& function : kFunctions) {
    if (IsComparison(function.op) && function.symbol == symbol) return function.op;
  }
  return std::nullopt;
}

const Function* FunctionNamed(absl::string_view name) {
  for (const Function& function : kFunctions) {
    const bool is_callable = function.overloads.size() > 0 || function.rule != BindRule::kOverloads;
    if (is_callable && std::ranges::count(function.names, name) > 0) return &function;
  }
  return nullptr;
}

const char* DisplayName(Op op, int index) {
  const Function& function = FunctionOf(op);
  if (function.symbol != nullptr) return function.symbol;
  return function.names.begin()[function.rule == BindRule::kTrim || op == Op::kWordOf ? index : 0];
}

}  // namespace gpuagg::engine
