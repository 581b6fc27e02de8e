#include "server/result/exact.h"

#include <gmp.h>

#include <algorithm>
#include <bit>
#include <type_traits>

namespace gpuagg::engine::result {
namespace {

static_assert(std::is_same_v<mp_limb_t, uint64_t>);

}  // namespace

Exact Workspace::FromLongSum(LongSum sum) {
  Exact high = FromInteger(sum.high);
  if (!high.is_zero()) ++high.exponent;
  return Add(high, FromInteger(sum.low));
}

Exact Workspace::FromFinite(double value) {
  constexpr uint64_t kHiddenBit = uint64_t{1} << 52;
  const auto bits = std::bit_cast<uint64_t>(value);
  const int biased_exponent = static_cast<int>(bits >> 52 & 0x7ff);
  const uint64_t mantissa = (bits & (kHiddenBit - 1)) | (biased_exponent == 0 ? 0 : kHiddenBit);
  const uint64_t digit = value < 0 ? -mantissa : mantissa;
  return FromDigits(&digit, 1, std::max(biased_exponent, 1) - 1075);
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

Exact Workspace::TimesPowerOfTen(const Exact& value, int power) {
  Exact product = value;
  for (; power > 0; power -= kMaxDigits) {
    product = Multiply(product, FromInteger(kPowersOfTen[std::min(power, kMaxDigits)]));
  }
  return product;
}

}  // namespace gpuagg::engine::result
