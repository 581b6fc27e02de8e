#include "server/scalar/evaluate.h"

#include <array>
#include <string>

#include "kernels/abi/row_error.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/data/dictionary.h"
#include "server/scalar/array_output.h"
#include "server/scalar/functions.h"
#include "server/scalar/number_functions.h"
#include "server/scalar/unconstrained.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kTextBytesPerStep = 4;  // see RequestScope::Spend()

size_t TextBytes(const Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr ? text->size() : 0;
}

bool Is(const Value& value, bool truth) {
  return !IsNull(value) && (std::get<Int128>(value) != 0) == truth;
}

const Value* BoundValue(std::span<const Value> values, int index) {
  return static_cast<size_t>(index) < values.size() ? &values[index] : nullptr;
}

// Points at a leaf's value where it lies, which saves copying text. Null for any other expression.
const Value* LeafValue(const Expr& expr, const Bindings& bindings) {
  switch (expr.op) {
    case Op::kConstant:
      return &expr.value;
    case Op::kParameter:
      return BoundValue(bindings.parameters, expr.index);
    case Op::kColumn:
      return BoundValue(bindings.columns, expr.index);
    case Op::kKey:
      return BoundValue(bindings.keys, expr.index);
    case Op::kAggregate:
      return BoundValue(bindings.aggregates, expr.index);
    default:
      return nullptr;
  }
}

absl::StatusOr<Value> EvaluateConnective(const Expr& expr, const Bindings& bindings) {
  const bool decisive = expr.op == Op::kOr;
  bool saw_null = false;
  for (const Expr& arg : expr.args) {
    ASSIGN_OR_RETURN(const Value value, Evaluate(arg, bindings));
    if (Is(value, decisive)) return BoolValue(decisive);
    saw_null |= IsNull(value);
  }
  return saw_null ? Value() : BoolValue(!decisive);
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
  const Value* sought = LeafValue(expr.args[0], bindings);
  if (sought == nullptr) {
    ASSIGN_OR_RETURN(storage, Evaluate(expr.args[0], bindings));
    sought = &storage;
  }
  if (IsNull(*sought)) return expr.args.size() == 1 ? BoolValue(false) : Value();
  bool saw_null = false;
  for (const Expr& member : std::span(expr.args).subspan(1)) {
    const Value* value = LeafValue(member, bindings);
    if (value == nullptr) return absl::InternalError("a list has a member with no value");
    if (IsNull(*value)) {
      saw_null = true;
    } else if (Compare(*sought, *value) == 0) {
      return BoolValue(true);
    }
  }
  return saw_null ? Value() : BoolValue(false);
}

absl::StatusOr<Value> EvaluateKeyCode(const Expr& expr, const Bindings& bindings) {
  ASSIGN_OR_RETURN(const Value text, Evaluate(expr.args[0], bindings));
  if (IsNull(text)) return Value();
  const auto code = bindings.key_texts[expr.index]->Find(std::get<std::string>(text));
  return code ? Value(Int128{*code}) : Value();
}

int CompareArguments(const Arguments& args) {
  const DataType left_type = args.call.args[0].type;
  const DataType right_type = args.call.args[1].type;
  if (left_type.is_unconstrained() || right_type.is_unconstrained()) {
    Decimal left;
    Decimal right;
    Unpack(args[0], left_type, left);
    Unpack(args[1], right_type, right);
    return kernels::decimal_compare(&left, &right);
  }
  if (left_type.scale == right_type.scale) return Compare(args[0], args[1]);
  return CompareScaled(std::get<Int128>(args[0]), left_type.scale, std::get<Int128>(args[1]),
                       right_type.scale);
}

inline absl::StatusOr<Value> Apply(const Function& function, const Arguments& args, size_t nulls) {
  using enum kernels::Order;
  if (function.host != nullptr) return function.host(args);
  if (function.orders == 0) return RunDeviceCode(args);
  if (nulls > 0) return BoolValue(nulls == 1);  // only IS DISTINCT FROM sees NULLs
  const int order = CompareArguments(args);
  return BoolValue((function.orders & (order < 0   ? kIsLess
                                       : order > 0 ? kIsGreater
                                                   : kIsEqual)) != 0);
}

// Evaluates every argument, as PostgreSQL does, even after one that is NULL.
absl::StatusOr<Value> EvaluateCall(const Expr& expr, const Bindings& bindings) {
  std::array<Value, kMaxArguments> storage;
  Arguments args{expr};
  size_t nulls = 0;
  size_t text_bytes = 0;
  // Every level of a nested call holds its earlier arguments while it evaluates the next.
  MemoryCharge charge;
  size_t held_bytes = 0;
  for (size_t i = 0; i < args.size(); ++i) {
    args.values[i] = LeafValue(expr.args[i], bindings);
    if (args.values[i] == nullptr) {
      ASSIGN_OR_RETURN(storage[i], Evaluate(expr.args[i], bindings));
      RETURN_IF_ERROR(charge.Cover(held_bytes += TextBytes(storage[i])));
      args.values[i] = &storage[i];
    }
    if (IsNull(args[i])) ++nulls;
    text_bytes += TextBytes(args[i]);
  }
  const Function& function = FunctionOf(expr.op);
  if (nulls > 0 && function.is_strict) return Value();
  absl::StatusOr<Value> result = Apply(function, args, nulls);
  if (!result.ok() && IsOfInterval(expr)) result = RowErrorStatus(kernels::kIntervalOutOfRange);
  // This comes last, since an interrupted text function gives up with a meaningless result.
  if (!RequestScope::Spend(text_bytes / kTextBytesPerStep)) result = RequestScope::status();
  return result;
}

}  // namespace

absl::StatusOr<Value> Evaluate(const Expr& expr, const Bindings& bindings) {
  if (const Value* leaf = LeafValue(expr, bindings)) {
    const size_t bytes = TextBytes(*leaf);
    if (bytes > 0 && !RequestScope::Spend(bytes / kTextBytesPerStep)) return RequestScope::status();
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
    case Op::kKeyCode:
      return EvaluateKeyCode(expr, bindings);
    case Op::kArrayText:
      return EvaluateArrayText(expr, bindings);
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
  const Int128 left = OrderedNumber(a);
  const Int128 right = OrderedNumber(b);
  return left < right ? -1 : left > right ? 1 : 0;
}

}  // namespace gpuagg::engine
