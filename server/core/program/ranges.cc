#include "server/core/program/ranges.h"

#include <algorithm>
#include <cmath>

#include "kernels/ordered_float.h"

namespace gpuagg::engine {
namespace {

Int128 Saturated(bool is_negative) { return is_negative ? -kGreatestInt128 : kGreatestInt128; }

Int128 Sum(Int128 a, Int128 b) {
  Int128 sum = 0;
  return __builtin_add_overflow(a, b, &sum) || sum < -kGreatestInt128 ? Saturated(a < 0) : sum;
}

Int128 Product(Int128 a, Int128 b) {
  Int128 product = 0;
  const bool overflows = __builtin_mul_overflow(a, b, &product) || product < -kGreatestInt128;
  return overflows ? Saturated((a < 0) != (b < 0)) : product;
}

int DigitCount(Int128 magnitude) {
  int digits = 0;
  for (; magnitude > 0; magnitude /= 10) ++digits;
  return digits;
}

// As PostgreSQL's is in kernels/functions/unconstrained.h. A dividend of zero counts as 1.
int GreatestQuotientScale(const DigitBounds& a, const DigitBounds& b) {
  const int least_place = (std::min(a.least, 0) >> 2) - (b.greatest >> 2) - 1;
  return std::max({16 - 4 * least_place, a.scale, b.scale});
}

}  // namespace

ValueRange RangeOfSum(const ValueRange& a, const ValueRange& b) {
  return {Sum(a.least, b.least), Sum(a.greatest, b.greatest)};
}

ValueRange RangeOfDifference(const ValueRange& a, const ValueRange& b) {
  return RangeOfSum(a, {-b.greatest, -b.least});
}

ValueRange RangeOfProduct(const ValueRange& a, const ValueRange& b) {
  const auto [least, greatest] =
      std::minmax({Product(a.least, b.least), Product(a.least, b.greatest),
                   Product(a.greatest, b.least), Product(a.greatest, b.greatest)});
  return {least, greatest};
}

ValueRange RangeOfRescaled(const ValueRange& a, int exponent) {
  if (exponent >= 0) {
    const Int128 factor = exponent > kMaxDigits ? kGreatestInt128 : PowerOfTen(exponent);
    return RangeOfProduct(a, {factor, factor});
  }
  const Int128 divisor = PowerOfTen(std::min(-exponent, kMaxDigits));
  return {a.least < 0 ? a.least / divisor - 1 : 0, a.greatest > 0 ? a.greatest / divisor + 1 : 0};
}

DigitBounds DigitBounds::OfExact(const ValueRange& range, int scale) {
  const Int128 nearest_zero = std::max<Int128>({range.least, -range.greatest, 1});
  return {DigitCount(range.magnitude()) - scale, DigitCount(nearest_zero) - 1 - scale, scale};
}

DigitBounds DigitBounds::OfFloats(const ValueRange& range) {
  if (range.magnitude() >= kernels::kOrderedInfinity) return {};
  const double magnitude = FromOrdered(static_cast<int64_t>(range.magnitude()));
  return {.greatest = static_cast<int>(std::log10(std::max(magnitude, 1.0))) + 2};
}

DigitBounds DigitBounds::OfResult(Op op, const DigitBounds& a, const DigitBounds& b) {
  DigitBounds result = Union(a, b);
  if (op == Op::kAdd || op == Op::kSubtract || op == Op::kModulo) {
    result.greatest = op == Op::kModulo ? std::min(a.greatest, b.greatest) : result.greatest + 1;
    result.least = -result.scale;
  } else if (op == Op::kMultiply) {
    result = {a.greatest + b.greatest, a.least + b.least, a.scale + b.scale};
  } else if (op == Op::kDivide) {
    result = {a.greatest - b.least, a.least - b.greatest, GreatestQuotientScale(a, b)};
  }
  // No Numeric comes near these, so they hold even where a bound on the arguments was lost.
  return {std::min(result.greatest, kUnbounded), std::max(result.least, -kUnbounded),
          std::min(result.scale, kUnbounded)};
}

ValueRange DigitBounds::AtScale(int to_scale) const {
  return RangeOfRescaled({-1, 1}, std::max(greatest + to_scale, 0));
}

DigitBounds Union(const DigitBounds& a, const DigitBounds& b) {
  return {std::max(a.greatest, b.greatest), std::min(a.least, b.least), std::max(a.scale, b.scale)};
}

int BitsForDigits(int digits) { return std::max(digits, 0) * 3322 / 1000 + 2; }

}  // namespace gpuagg::engine
