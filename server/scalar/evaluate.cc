#include "server/scalar/evaluate.h"

#include <array>
#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "kernels/functions/row_functions.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/scalar/numeric_powers.h"
#include "server/scalar/row_function.h"
#include "server/scalar/text_functions.h"
#include "server/scalar/unconstrained.h"
#include "server/scalar/value_text.h"
#include "server/scalar/wide_numeric.h"

namespace gpuagg::engine {
namespace {

// The arguments of an operator that has at most three and takes no NULL. Missing ones repeat the
// first.
using Arguments = std::array<const Value*, 3>;

// The work of operators, in the steps of a RequestScope.
constexpr size_t kBytesPerStep = 4;
constexpr size_t kStepsPerNumericOperator = 32;
constexpr size_t kStepsPerNumericPower = 8192;

size_t TextBytes(const Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr ? text->size() : 0;
}

Value Truth(bool value) { return Int128{value ? 1 : 0}; }

bool Is(const Value& value, bool truth) {
  return !IsNull(value) && (std::get<Int128>(value) != 0) == truth;
}

const Value* Bound(std::span<const Value> values, int index) {
  return static_cast<size_t>(index) < values.size() ? &values[index] : nullptr;
}

// Null unless `expr` is a leaf with a value.
const Value* LeafValue(const Expr& expr, const Bindings& bindings) {
  switch (expr.op) {
    case Op::kConstant:
      return &expr.value;
    case Op::kParameter:
      return Bound(bindings.parameters, expr.index);
    case Op::kColumn:
      return Bound(bindings.columns, expr.index);
    case Op::kKey:
      return Bound(bindings.keys, expr.index);
    case Op::kAggregate:
      return Bound(bindings.aggregates, expr.index);
    default:
      return nullptr;
  }
}

// Points at the expression's value: at a leaf's where it lies, which saves copying text, or else
// at `storage`.
absl::StatusOr<const Value*> Borrow(const Expr& expr, const Bindings& bindings, Value& storage) {
  if (const Value* leaf = LeafValue(expr, bindings)) return leaf;
  ASSIGN_OR_RETURN(storage, Evaluate(expr, bindings));
  return &storage;
}

absl::StatusOr<Value> EvaluateConnective(const Expr& expr, const Bindings& bindings) {
  const bool decisive = expr.op == Op::kOr;
  bool saw_null = false;
  for (const Expr& arg : expr.args) {
    ASSIGN_OR_RETURN(const Value value, Evaluate(arg, bindings));
    if (Is(value, decisive)) return Truth(decisive);
    saw_null |= IsNull(value);
  }
  return saw_null ? Value() : Truth(!decisive);
}

absl::StatusOr<Value> EvaluateCase(const Expr& expr, const Bindings& bindings) {
  for (size_t i = 0; i + 1 < expr.args.size(); i += 2) {
    ASSIGN_OR_RETURN(const Value condition, Evaluate(expr.args[i], bindings));
    if (Is(condition, true)) return Evaluate(expr.args[i + 1], bindings);
  }
  return Evaluate(expr.args.back(), bindings);
}

absl::StatusOr<Value> EvaluateCoalesce(const Expr& expr, const Bindings& bindings) {
  for (const Expr& arg : expr.args) {
    absl::StatusOr<Value> value = Evaluate(arg, bindings);
    if (!value.ok() || !IsNull(*value)) return value;
  }
  return Value();
}

absl::StatusOr<Value> EvaluateIn(const Expr& expr, const Bindings& bindings) {
  Value storage;
  ASSIGN_OR_RETURN(const Value* sought, Borrow(expr.args[0], bindings, storage));
  if (IsNull(*sought)) return expr.args.size() == 1 ? Truth(false) : Value();
  bool saw_null = false;
  for (const Expr& member : std::span(expr.args).subspan(1)) {
    if (IsNull(member.value)) {
      saw_null = true;
    } else if (Compare(*sought, member.value) == 0) {
      return Truth(true);
    }
  }
  return saw_null ? Value() : Truth(false);
}

bool HasUnconstrained(const Expr& expr) {
  return expr.type.is_unconstrained() || expr.args.front().type.is_unconstrained() ||
         expr.args.back().type.is_unconstrained();
}

int CompareArguments(const Expr& expr, const Arguments& values) {
  if (HasUnconstrained(expr)) {
    Decimal left;
    Decimal right;
    Unpack(*values[0], expr.args[0].type, left);
    Unpack(*values[1], expr.args[1].type, right);
    return kernels::decimal_compare(&left, &right);
  }
  const int left_scale = expr.args[0].type.scale;
  const int right_scale = expr.args[1].type.scale;
  if (left_scale == right_scale) return Compare(*values[0], *values[1]);
  return CompareScaled(std::get<Int128>(*values[0]), left_scale, std::get<Int128>(*values[1]),
                       right_scale);
}

absl::StatusOr<Value> SquareRoot(double x) {
  if (x < 0) return NegativeRootError();
  return Value(std::sqrt(x));
}

absl::StatusOr<Value> Power(double x, double y) {
  if (x == 0 && y < 0) return ZeroToNegativePowerError();
  if (x < 0 && std::floor(y) < y) return ComplexPowerError();
  const double result = std::pow(x, y);
  if (std::isfinite(x) && std::isfinite(y)) {
    if (std::isinf(result)) return RowErrorStatus(kernels::kFloatOverflow);
    if (result == 0 && x != 0) return RowErrorStatus(kernels::kFloatUnderflow);
  }
  return Value(FromOrdered(ToOrdered(result)));
}

int64_t ToRowValue(const Value& value) {
  const double* number = std::get_if<double>(&value);
  return number != nullptr ? ToOrdered(*number) : static_cast<int64_t>(std::get<Int128>(value));
}

absl::StatusOr<Value> ApplyNumberFunction(const Expr& expr, const Value& a, const Value& b) {
  if (HasUnconstrained(expr)) {
    if (!RequestScope::Spend(kStepsPerNumericOperator)) return RequestScope::status();
    return ApplyUnconstrained(expr, a, b);
  }
  if (expr.op != Op::kExtract && (expr.type.is_wide() || expr.args.front().type.is_wide() ||
                                  expr.args.back().type.is_wide())) {
    return ApplyWide(expr, a, b);
  }
  const std::optional<RowFunction> call = RowFunctionFor(expr);
  if (!call) return a;
  uint32_t errors = 0;
  const int64_t result = kernels::apply_function(call->function, call->argument, ToRowValue(a),
                                                 ToRowValue(b), &errors);
  if (errors == kernels::kResultIsNull) return Value();
  if (errors != 0) return RowErrorStatus(errors);
  return expr.type.is_float() ? Value(FromOrdered(result)) : Value(Int128{result});
}

absl::StatusOr<Value> Owned(const absl::StatusOr<absl::string_view>& text) {
  if (!text.ok()) return text.status();
  return Value(std::string(*text));
}

absl::StatusOr<Value> Apply(const Expr& expr, const Arguments& values) {
  const auto text = [&](int i) -> absl::string_view { return std::get<std::string>(*values[i]); };
  const auto integer = [&](int i) { return static_cast<int64_t>(std::get<Int128>(*values[i])); };
  const auto number = [&](int i) { return std::get<double>(*values[i]); };
  const auto numeric = [&](int i) -> const Numeric& { return std::get<Numeric>(*values[i]); };
  switch (expr.op) {
    case Op::kNot:
      return Truth(integer(0) == 0);
    case Op::kIsNull:
      return Truth(false);
    case Op::kEqual:
      return Truth(CompareArguments(expr, values) == 0);
    case Op::kNotEqual:
    case Op::kIsDistinct:
      return Truth(CompareArguments(expr, values) != 0);
    case Op::kLess:
      return Truth(CompareArguments(expr, values) < 0);
    case Op::kLessOrEqual:
      return Truth(CompareArguments(expr, values) <= 0);
    case Op::kGreater:
      return Truth(CompareArguments(expr, values) > 0);
    case Op::kGreaterOrEqual:
      return Truth(CompareArguments(expr, values) >= 0);
    case Op::kSqrt:
      if (!expr.type.is_unconstrained()) return SquareRoot(number(0));
      if (!RequestScope::Spend(kStepsPerNumericPower)) return RequestScope::status();
      return NumericRoot(numeric(0));
    case Op::kPower:
      if (!expr.type.is_unconstrained()) return Power(number(0), number(1));
      if (!RequestScope::Spend(kStepsPerNumericPower)) return RequestScope::status();
      return NumericPower(numeric(0), numeric(1));
    case Op::kNumericWord:
      return Value(Int128{WordOf(*values[0], expr.index)});
    case Op::kLike:
    case Op::kILike: {
      ASSIGN_OR_RETURN(const bool matches,
                       MatchesLike(text(0), text(1), text(2), expr.op == Op::kILike));
      return Truth(matches);
    }
    case Op::kLength:
      return Value(Int128{CharacterCount(text(0))});
    case Op::kLower:
      return Value(absl::AsciiStrToLower(text(0)));
    case Op::kUpper:
      return Value(absl::AsciiStrToUpper(text(0)));
    case Op::kTrim:
      return Owned(Trim(text(0), text(1), static_cast<TrimSide>(expr.index)));
    case Op::kSubstring:
      return Owned(Substring(text(0), integer(1),
                             expr.args.size() > 2 ? std::optional(integer(2)) : std::nullopt));
    case Op::kSplitPart:
      return Owned(SplitPart(text(0), text(1), integer(2)));
    case Op::kCast:
      if (expr.args[0].type.is_text()) return ParseValue(text(0), expr.type);
      if (expr.type.is_text()) return Value(FormatValue(*values[0], expr.args[0].type));
      [[fallthrough]];
    default:
      return ApplyNumberFunction(expr, *values[0], *values[1]);
  }
}

// Applies an operator whose first argument is text, and whose work so grows with its length.
absl::StatusOr<Value> ApplyToText(const Expr& expr, const Arguments& values) {
  absl::StatusOr<Value> result = Apply(expr, values);
  size_t bytes = 0;
  for (const Value* value : std::span(values).first(expr.args.size())) bytes += TextBytes(*value);
  // Afterwards, since an interrupted text function gives up with a meaningless result.
  if (!RequestScope::Spend(bytes / kBytesPerStep)) return RequestScope::status();
  return result;
}

// Evaluates every argument, as PostgreSQL does, even after one that is NULL.
absl::StatusOr<Value> EvaluateCall(const Expr& expr, const Bindings& bindings) {
  std::array<Value, 3> storage;
  Arguments values{};
  size_t nulls = 0;
  // Every level of a nested call holds its earlier arguments while it evaluates the next.
  MemoryCharge charge;
  size_t held_bytes = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = values[0];
    if (i >= expr.args.size()) continue;
    ASSIGN_OR_RETURN(values[i], Borrow(expr.args[i], bindings, storage[i]));
    if (IsNull(*values[i])) ++nulls;
    if (const size_t bytes = TextBytes(storage[i]); bytes > 0) {
      RETURN_IF_ERROR(charge.Cover(held_bytes += bytes));
    }
  }
  if (nulls == 0)
    return expr.args[0].type.is_text() ? ApplyToText(expr, values) : Apply(expr, values);
  if (expr.op == Op::kIsNull || expr.op == Op::kIsDistinct) return Truth(nulls == 1);
  return Value();
}

}  // namespace

absl::StatusOr<Value> Evaluate(const Expr& expr, const Bindings& bindings) {
  if (const Value* leaf = LeafValue(expr, bindings)) {
    const size_t bytes = TextBytes(*leaf);
    if (bytes > 0 && !RequestScope::Spend(bytes / kBytesPerStep)) return RequestScope::status();
    return *leaf;
  }
  if (expr.args.empty()) return absl::InternalError("an expression has a leaf with no value");
  if (!RequestScope::Spend(expr.args.size())) return RequestScope::status();
  switch (expr.op) {
    case Op::kAnd:
    case Op::kOr:
      return EvaluateConnective(expr, bindings);
    case Op::kCase:
      return EvaluateCase(expr, bindings);
    case Op::kCoalesce:
      return EvaluateCoalesce(expr, bindings);
    case Op::kIn:
      return EvaluateIn(expr, bindings);
    default:
      return EvaluateCall(expr, bindings);
  }
}

int Compare(const Value& a, const Value& b) {
  if (const auto* text = std::get_if<std::string>(&a)) {
    return text->compare(std::get<std::string>(b));
  }
  if (const auto* numeric = std::get_if<Numeric>(&a)) {
    return CompareNumerics(*numeric, std::get<Numeric>(b));
  }
  const auto rank = [](const Value& value) -> Int128 {
    const double* number = std::get_if<double>(&value);
    return number != nullptr ? ToOrdered(*number) : std::get<Int128>(value);
  };
  return rank(a) < rank(b) ? -1 : rank(a) > rank(b) ? 1 : 0;
}

}  // namespace gpuagg::engine
