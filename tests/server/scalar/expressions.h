#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "server/plan/expression.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/value_text.h"
#include "tests/support/data_types.h"

// Shorthand for building and running expressions in tests.
namespace gpuagg::engine {

inline Expr Constant(DataType type, Value value) {
  return {.op = Op::kConstant, .type = type, .value = std::move(value)};
}

inline Expr Null(DataType type) { return Constant(type, Value()); }

inline Expr Literal(DataType type, const std::string& text) {
  return Constant(type, ParseValue(text, type).value());
}

inline Expr Number(const std::string& text) { return Literal(NumericTypeOf(text).value(), text); }

inline Expr Call(Op op, DataType type, std::vector<Expr> args, int index = 0) {
  return {.op = op, .type = type, .args = std::move(args), .index = index};
}

inline Expr Cast(Expr arg, DataType type) { return Call(Op::kCast, type, {std::move(arg)}); }

// The result as text, "NULL", or the error's message up to any colon.
inline std::string Show(const absl::StatusOr<Value>& result, DataType type) {
  if (result.ok()) return IsNull(*result) ? "NULL" : FormatValue(*result, type);
  const absl::string_view message = result.status().message();
  return std::string(message.substr(0, message.find(':')));
}

inline std::string Show(const Expr& expr) { return Show(Evaluate(expr, {}), expr.type); }

// Seeded numbers of every size, with many long runs of equal bits.
class Numbers {
 public:
  uint64_t Bits() { return generator_(); }

  int Between(int low, int high) { return low + static_cast<int>(Bits() % (high - low + 1)); }

  int64_t Integer() {
    const int shift = Between(0, 63);
    const uint64_t bits = Bits() % 4 == 0 ? (Bits() << shift) + Between(-1, 1) : Bits();
    return static_cast<int64_t>(bits) >> Between(0, 63) * (Bits() % 4 == 0 ? 0 : 1);
  }

  // Any value of a numeric of that precision, often one that ends in 5 and zeros.
  Int128 Unscaled(int precision) {
    const int digits = Between(1, precision);
    auto value = static_cast<Int128>(((UInt128{Bits()} << 64) | Bits()) % PowerOfTen(digits));
    const Int128 unit = PowerOfTen(Between(1, digits));
    if (Bits() % 3 == 0) value += unit / 2 - value % unit;
    return Bits() % 2 == 0 ? value : -value;
  }

 private:
  std::mt19937_64 generator_{20240229};
};

}  // namespace gpuagg::engine
