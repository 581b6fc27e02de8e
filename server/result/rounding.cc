#include <gmp.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "server/result/exact.h"

namespace gpuagg::engine::result {
namespace {

// A denominator is at most the product of two sums of squares, each with its count.
constexpr int kMaxDividendLimbs = 8 * kMaxSumExponent + 32;

// A magnitude cut down to its first 128 bits.
struct Leading {
  UInt128 bits;
  int exponent;  // that of the first bit, which is set
  bool inexact;
};

inline Leading LeadingBits(const Exact& value) {
  const uint64_t* end = value.limbs + value.size;
  const int shift = std::countl_zero(end[-1]);
  const uint64_t second = value.size > 1 ? end[-2] : 0;
  const uint64_t third = value.size > 2 ? end[-3] : 0;
  const auto join = [shift](uint64_t high, uint64_t low) {
    return high << shift | low >> 1 >> (kLimbBits - 1 - shift);
  };
  return {UInt128{join(end[-1], second)} << kLimbBits | join(second, third),
          value.end_exponent() * kLimbBits - 1 - shift, third << shift != 0 || value.size > 3};
}

// The top bit of `bits` is set and is worth 2^exponent. If `inexact`, the magnitude is a little
// more than they say.
inline double RoundBits(uint64_t bits, int exponent, bool inexact, bool negative) {
  constexpr int kMinExponent = -1022;
  constexpr int kMaxExponent = 1023;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (exponent > kMaxExponent) return negative ? -kInfinity : kInfinity;
  const int dropped = 11 + std::max(kMinExponent - exponent, 0);
  if (dropped > kLimbBits) return 0;

  const uint64_t mantissa = bits >> 1 >> (dropped - 1);
  const uint64_t rest = bits << (kLimbBits - dropped) | uint64_t{inexact} | (mantissa & 1);
  // The hidden bit, and any carry from rounding up, add themselves to the exponent's field.
  const uint64_t field = std::max(exponent - kMinExponent, 0);
  const uint64_t magnitude = (field << 52) + mantissa + uint64_t{rest > uint64_t{1} << 63};
  return std::bit_cast<double>(magnitude | uint64_t{negative} << 63);
}

inline double RoundScaled(const Exact& value, int binary_exponent, bool inexact) {
  const Leading leading = LeadingBits(value);
  return RoundBits(
      static_cast<uint64_t>(leading.bits >> kLimbBits), leading.exponent + binary_exponent,
      inexact || leading.inexact || static_cast<uint64_t>(leading.bits) != 0, value.negative);
}

// Takes one machine division. Every average has such a denominator.
double RoundQuotientByLimb(const Exact& numerator, const Exact& denominator) {
  const Leading leading = LeadingBits(numerator);
  const int shift = std::countl_zero(denominator.limbs[0]);
  const uint64_t divisor = denominator.limbs[0] << shift;
  const UInt128 dividend = leading.bits >> 1;
  const auto quotient = static_cast<uint64_t>(dividend / divisor);  // of 63 or 64 bits
  const int missing = std::countl_zero(quotient);
  const int divisor_exponent = denominator.end_exponent() * kLimbBits - 1 - shift;
  return RoundBits(quotient << missing, leading.exponent - divisor_exponent - missing,
                   leading.inexact || (UInt128{quotient} * divisor) << 1 != leading.bits,
                   numerator.negative != denominator.negative);
}

// The first limbs of a quotient's magnitude: over 128 bits, so that its root has over 64.
struct Quotient {
  static constexpr int kLimbs = 4;

  uint64_t limbs[kLimbs];
  int exponent;
  bool inexact;
};

Quotient Divide(const Exact& numerator, const Exact& denominator) {
  const int size = denominator.size + Quotient::kLimbs - 1;
  if (size > kMaxDividendLimbs) std::abort();
  const int kept = std::min(size, numerator.size);
  uint64_t dividend[kMaxDividendLimbs];
  std::fill_n(dividend, size - kept, 0);
  std::copy_n(numerator.limbs + numerator.size - kept, kept, dividend + size - kept);

  Quotient quotient;
  uint64_t* remainder = dividend;
  mpn_tdiv_qr(quotient.limbs, remainder, 0, dividend, size, denominator.limbs, denominator.size);
  quotient.exponent = numerator.end_exponent() - size - denominator.exponent;
  quotient.inexact = kept < numerator.size || mpn_zero_p(remainder, denominator.size) == 0;
  return quotient;
}

}  // namespace

double Round(const Exact& value) { return value.is_zero() ? 0 : RoundScaled(value, 0, false); }

double Round(Int128 units, int exponent) {
  if (units == 0) return 0;
  const auto sign = static_cast<UInt128>(units >> 127);
  const UInt128 magnitude = (static_cast<UInt128>(units) ^ sign) - sign;
  const auto high = static_cast<uint64_t>(magnitude >> kLimbBits);
  const int shift = high != 0 ? std::countl_zero(high)
                              : kLimbBits + std::countl_zero(static_cast<uint64_t>(magnitude));
  const UInt128 bits = magnitude << shift;
  return RoundBits(static_cast<uint64_t>(bits >> kLimbBits), exponent + 127 - shift,
                   static_cast<uint64_t>(bits) != 0, units < 0);
}

double RoundQuotient(const Exact& numerator, const Exact& denominator) {
  if (numerator.is_zero()) return 0;
  if (denominator.size == 1) return RoundQuotientByLimb(numerator, denominator);
  const Quotient quotient = Divide(numerator, denominator);
  const bool negative = numerator.negative != denominator.negative;
  return RoundScaled(Exact::Trimmed(quotient.limbs, Quotient::kLimbs, quotient.exponent, negative),
                     0, quotient.inexact);
}

double RoundRootOfQuotient(const Exact& numerator, const Exact& denominator) {
  if (numerator.is_zero()) return 0;
  const Quotient quotient = Divide(numerator, denominator);
  const int size = Quotient::kLimbs - (quotient.limbs[Quotient::kLimbs - 1] == 0 ? 1 : 0);
  uint64_t root[Quotient::kLimbs / 2];
  const bool has_remainder = mpn_sqrtrem(root, nullptr, quotient.limbs, size) != 0;
  return RoundScaled(Exact::Trimmed(root, Quotient::kLimbs / 2, 0, false),
                     quotient.exponent * (kLimbBits / 2), quotient.inexact || has_remainder);
}

}  // namespace gpuagg::engine::result
