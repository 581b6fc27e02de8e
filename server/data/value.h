#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <variant>

#include "kernels/abi/numeric.h"
#include "kernels/abi/ordered_float.h"
#include "server/data/types.h"

namespace gpuagg::kernels {

// Compares the representations, so 1.0 differs from 1.00.
inline bool operator==(const Numeric& a, const Numeric& b) {
  return a.scales == b.scales && std::equal(a.mantissa, a.mantissa + kMantissaWords, b.mantissa);
}

}  // namespace gpuagg::kernels

namespace gpuagg::engine {

using kernels::Numeric;

// One value on the host; its DataType is kept elsewhere. Floats are doubles (never -0), text is a
// string, an unconstrained numeric is a Numeric, NULL is monostate, and every other type is an
// integer: see TypeId.
using Value = std::variant<std::monostate, Int128, double, std::string, Numeric>;

inline bool IsNull(const Value& value) { return std::holds_alternative<std::monostate>(value); }

inline int64_t ToOrdered(double value) {
  return kernels::ordered_from_bits(std::bit_cast<uint64_t>(value));
}

// Like ==, except that NaN is the same as NaN.
inline bool IsSame(const Value& a, const Value& b) {
  const double* x = std::get_if<double>(&a);
  const double* y = std::get_if<double>(&b);
  return x != nullptr && y != nullptr ? ToOrdered(*x) == ToOrdered(*y) : a == b;
}

inline double FromOrdered(int64_t ordered) {
  return std::bit_cast<double>(kernels::bits_from_ordered(ordered));
}

}  // namespace gpuagg::engine
