#include "server/result/exact.h"

#include <gmp.h>

#include <algorithm>
#include <bit>
#include <type_traits>

namespace gpuagg::engine::result {
namespace {

static_assert(std::is_same_v<mp_limb_t, uint64_t>);

// Turns two's complement into a magnitude, without a branch on the sign.
void NegateIf(bool negative, uint64_t* limbs, int size) {
  const uint64_t flip = negative ? ~uint64_t{0} : 0;
  bool carry = negative;
  for (int i = 0; i < size; ++i) {
    carry = __builtin_add_overflow(limbs[i] ^ flip, uint64_t{carry}, &limbs[i]);
  }
}

}  // namespace

Exact Workspace::FromInteger(Int128 value) {
  const UInt128 magnitude = value < 0 ? -static_cast<UInt128>(value) : value;
  uint64_t* limbs = Take(2);
  limbs[0] = static_cast<uint64_t>(magnitude);
  limbs[1] = static_cast<uint64_t>(magnitude >> kLimbBits);
  return Exact::Trimmed(limbs, 2, 0, value < 0);
}

Exact Workspace::FromFinite(double value) {
  constexpr uint64_t kHiddenBit = uint64_t{1} << 52;
  const auto bits = std::bit_cast<uint64_t>(value);
  const int biased_exponent = static_cast<int>(bits >> 52 & 0x7ff);
  const uint64_t mantissa = (bits & (kHiddenBit - 1)) | (biased_exponent == 0 ? 0 : kHiddenBit);
  const uint64_t digit = value < 0 ? -mantissa : mantissa;
  return FromDigits(&digit, 1, std::max(biased_exponent, 1) - 1075);
}

Exact Workspace::FromDigits(const uint64_t* digits, int count, int low_exponent) {
  // Data seldom fills its window.
  while (count > 0 && digits[count - 1] == 0) --count;
  if (count == 0) return {};
  for (; digits[0] == 0; ++digits, low_exponent += 32) --count;

  const int shift = low_exponent & (kLimbBits - 1);
  const int size = (count + 1) / 2 + 1;
  uint64_t* limbs = Take(size + 1);
  Int128 carry = 0;
  uint64_t shifted_out = 0;
  for (int i = 0; i < size; ++i) {
    const int digit = 2 * i;
    if (digit < count) carry += static_cast<int64_t>(digits[digit]);
    if (digit + 1 < count) carry += Int128{static_cast<int64_t>(digits[digit + 1])} << 32;
    const auto limb = static_cast<uint64_t>(carry);
    limbs[i] = limb << shift | shifted_out;
    shifted_out = limb >> 1 >> (kLimbBits - 1 - shift);
    carry >>= kLimbBits;
  }
  limbs[size] = static_cast<uint64_t>(carry) << shift | shifted_out;
  NegateIf(carry < 0, limbs, size + 1);
  return Exact::Trimmed(limbs, size + 1, (low_exponent - shift) / kLimbBits, carry < 0);
}

Exact Workspace::Add(const Exact& a, const Exact& b) {
  if (a.is_zero()) return b;
  if (b.is_zero()) return a;
  const int exponent = std::min(a.exponent, b.exponent);
  const int size = std::max(a.end_exponent(), b.end_exponent()) + 1 - exponent;
  uint64_t* limbs = Take(size);
  std::fill_n(limbs, size, 0);
  std::copy_n(a.limbs, a.size, limbs + (a.exponent - exponent));

  const int offset = b.exponent - exponent;
  bool negative = a.negative;
  if (a.negative == b.negative) {
    mpn_add(limbs + offset, limbs + offset, size - offset, b.limbs, b.size);
  } else if (mpn_sub(limbs + offset, limbs + offset, size - offset, b.limbs, b.size) != 0) {
    NegateIf(true, limbs, size);
    negative = b.negative;
  }
  return Exact::Trimmed(limbs, size, exponent, negative);
}

Exact Workspace::Subtract(const Exact& a, Exact b) {
  b.negative = !b.negative && !b.is_zero();
  return Add(a, b);
}

Exact Workspace::Multiply(const Exact& a, const Exact& b) {
  if (a.is_zero() || b.is_zero()) return {};
  const Exact& longer = a.size >= b.size ? a : b;
  const Exact& shorter = a.size >= b.size ? b : a;
  uint64_t* limbs = Take(a.size + b.size);
  mpn_mul(limbs, longer.limbs, longer.size, shorter.limbs, shorter.size);
  return Exact::Trimmed(limbs, a.size + b.size, a.exponent + b.exponent, a.negative != b.negative);
}

Exact Workspace::TimesPowerOfTen(Exact value, int power) {
  for (; power > 0; power -= kMaxDigits) {
    value = Multiply(value, FromInteger(PowerOfTen(std::min(power, kMaxDigits))));
  }
  return value;
}

}  // namespace gpuagg::engine::result
