#include "server/compiler/ranges.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "kernels/abi/ordered_float.h"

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

// Bounds what quotient_scale() gives in kernels/functions/unconstrained.h, which counts in groups
// of four digits, and places a dividend of zero among the units.
int GreatestQuotientScale(const DigitBounds& a, const DigitBounds& b) {
  const int least_place = (std::min(a.min_exponent, 0) >> 2) - (b.max_exponent >> 2) - 1;
  return std::max({16 - 4 * least_place, a.display_scale(), b.display_scale()});
}

// The decimal places that hold every quotient of `a` and a constant, if PostgreSQL never gives one
// fewer and so never rounds. `divisor` is the magnitude of b's mantissa.
std::optional<int> ExactQuotientScale(const DigitBounds& a, const DigitBounds& b, Int128 divisor) {
  const int greatest_place = (std::max(a.max_exponent, 0) >> 2) - (b.min_exponent >> 2);
  const int least_scale = std::max({16 - 4 * greatest_place, a.scale, b.scale});
  for (int zeros = std::max(b.scale - a.scale, 0); zeros <= kMaxNarrowDigits; ++zeros) {
    const int scale = a.scale + zeros - b.scale;
    if (scale <= least_scale && PowerOfTen(zeros) % divisor == 0) return scale;
  }
  return std::nullopt;
}

// A quotient has at most this many digits, unless it takes its scale from an operand.
constexpr int kQuotientDigits = 21;
// A float that is cast to numeric has at most this many.
constexpr int kFloatDigits = 15;

}  // namespace

ValueRange RangeOfSum(const ValueRange& a, const ValueRange& b) {
  return {Sum(a.least, b.least), Sum(a.greatest, b.greatest)};
}

ValueRange RangeOfProduct(const ValueRange& a, const ValueRange& b) {
  const auto [least, greatest] =
      std::minmax({Product(a.least, b.least), Product(a.least, b.greatest),
                   Product(a.greatest, b.least), Product(a.greatest, b.greatest)});
  return {least, greatest};
}

ValueRange RangeOfQuotient(const ValueRange& a, const ValueRange& b) {
  if (b.least <= 0) return {-a.magnitude(), a.magnitude()};
  return {std::min(a.least / b.least, a.least / b.greatest),
          std::max(a.greatest / b.least, a.greatest / b.greatest)};
}

ValueRange RangeOfRemainder(const ValueRange& a, const ValueRange& b) {
  const Int128 most = std::max<Int128>(b.magnitude() - 1, 0);
  return {std::clamp<Int128>(a.least, -most, 0), std::clamp<Int128>(a.greatest, 0, most)};
}

ValueRange RangeOfBits(Op op, const ValueRange& a, const ValueRange& b) {
  if (op == Op::kShiftRight) {
    // A greater count may wrap round to 0.
    const bool is_known = b.least == b.greatest && b.least >= 0 && b.least < 32;
    if (is_known) return {a.least >> b.least, a.greatest >> b.least};
    return {std::min<Int128>(a.least, 0), std::max<Int128>(a.greatest, 0)};
  }
  if (op == Op::kBitwiseAnd && (a.least >= 0 || b.least >= 0)) {
    return {0, std::min(a.least >= 0 ? a.greatest : b.greatest,
                        b.least >= 0 ? b.greatest : a.greatest)};
  }
  // The result has no more bits than the wider side.
  const auto widest = static_cast<uint64_t>(std::max(a.magnitude(), b.magnitude()));
  const Int128 limit = Int128{1} << std::bit_width(widest);
  return {a.least < 0 || b.least < 0 ? -limit : 0, limit - 1};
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
  const int digits = DigitCount(range.magnitude());
  return {.max_exponent = digits - scale,
          .min_exponent = DigitCount(nearest_zero) - 1 - scale,
          .scale = scale,
          .significant = digits,
          .is_fixed_point = std::max(digits, scale) <= kMaxNarrowDigits};
}

DigitBounds DigitBounds::OfFloats(const ValueRange& range) {
  if (range.magnitude() >= kernels::kOrderedInfinity) return {.significant = kFloatDigits};
  const double magnitude = FromOrdered(static_cast<int64_t>(range.magnitude()));
  return {.max_exponent = static_cast<int>(std::log10(std::max(magnitude, 1.0))) + 2,
          .significant = kFloatDigits};
}

DigitBounds DigitBounds::OfResult(Op op, const DigitBounds& a, const DigitBounds& b) {
  DigitBounds result = Union(a, b);
  if (op == Op::kAdd || op == Op::kSubtract || op == Op::kModulo) {
    result.max_exponent =
        op == Op::kModulo ? std::min(a.max_exponent, b.max_exponent) : result.max_exponent + 1;
    result.min_exponent = -result.scale;
    result.significant = kUnbounded;
  } else if (op == Op::kMultiply) {
    result = {a.max_exponent + b.max_exponent, a.min_exponent + b.min_exponent, a.scale + b.scale,
              a.significant + b.significant, a.padding + b.padding};
  } else if (op == Op::kDivide) {
    const int max_exponent = a.max_exponent - b.min_exponent;
    result = {max_exponent, a.min_exponent - b.max_exponent, GreatestQuotientScale(a, b),
              std::max(kQuotientDigits, max_exponent + result.display_scale())};
  }
  // No Numeric comes near these, so they hold even where a bound on the arguments was lost.
  result.max_exponent = std::min(result.max_exponent, kUnbounded);
  result.min_exponent = std::max(result.min_exponent, -kUnbounded);
  result.scale = std::min(result.scale, kUnbounded);
  result.padding = std::min(result.padding, kUnbounded - result.scale);
  result.significant = std::min(result.significant, result.max_exponent + result.scale);
  return result;
}

DigitBounds DigitBounds::OfRowResult(Op op, const DigitBounds& a, const DigitBounds& b,
                                     const ValueRange& b_range) {
  const DigitBounds general = OfResult(op, a, b);
  if (!a.is_fixed_point || !b.is_fixed_point) return general;
  std::optional<int> scale;
  if (op == Op::kAdd || op == Op::kSubtract || op == Op::kMultiply) {
    scale = general.scale;
  } else if (op == Op::kDivide && b_range.least == b_range.greatest && b_range.least != 0) {
    scale = ExactQuotientScale(a, b, b_range.magnitude());
  }
  if (!scale || std::max(general.max_exponent, 0) + *scale > kMaxNarrowDigits ||
      general.display_scale() == kUnbounded) {
    return general;
  }
  return {.max_exponent = general.max_exponent,
          .min_exponent = general.min_exponent,
          .scale = *scale,
          .significant = general.max_exponent + *scale,
          .padding = general.display_scale() - *scale,
          .is_fixed_point = true};
}

ValueRange DigitBounds::AtScale(int to_scale) const {
  return RangeOfRescaled({-1, 1}, std::max(max_exponent + to_scale, 0));
}

DigitBounds Union(const DigitBounds& a, const DigitBounds& b) {
  const int scale = std::max(a.scale, b.scale);
  return {std::max(a.max_exponent, b.max_exponent), std::min(a.min_exponent, b.min_exponent), scale,
          std::max(a.significant, b.significant),
          std::max(a.display_scale(), b.display_scale()) - scale};
}

int BitsForDigits(int digits) { return std::max(digits, 0) * 3322 / 1000 + 2; }

}  // namespace gpuagg::engine
