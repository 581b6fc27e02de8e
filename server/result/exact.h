#pragma once

#include <cstdint>
#include <cstdlib>

#include "server/data/types.h"

// Exact arithmetic on sums of integers and floats, without the heap.

namespace gpuagg::engine::result {

inline constexpr int kLimbBits = 64;

// Every sum lies between the limbs of this exponent and its negation, with room to spare; a sum of
// products, between twice those.
inline constexpr int kMaxSumExponent = 18;

// The sum of limbs[i] * 2^(64 * (exponent + i)), and a sign. It views limbs that someone else owns.
// The first and last limbs are not zero, so each number has one form; zero has no limbs.
struct Exact {
  const uint64_t* limbs = nullptr;
  int size = 0;
  int exponent = 0;
  bool negative = false;

  static Exact Trimmed(const uint64_t* limbs, int size, int exponent, bool negative) {
    while (size > 0 && limbs[size - 1] == 0) --size;
    if (size == 0) return {};
    for (; limbs[0] == 0; ++limbs, ++exponent) --size;
    return {limbs, size, exponent, negative};
  }

  bool is_zero() const { return size == 0; }
  int end_exponent() const { return exponent + size; }
};

// A sum state: its finite terms, and kernels::NonFinite flags for the others.
struct Total {
  Exact finite;
  uint32_t non_finite = 0;
  int display_scale = 0;  // the greatest among terms that are unconstrained numerics
};

// A sum of wide numerics: high * 2^64 + low.
struct LongSum {
  Int128 low = 0;
  Int128 high = 0;

  // The same sum with a `low` from 0 to 2^64 - 1.
  LongSum Carried() const { return {static_cast<uint64_t>(low), high + (low >> 64)}; }
};

// A sum of floats as `units` * 2^exponent, which is quick to round. It `is_known` unless the sum is
// not finite, or its terms span some seventy binary orders of magnitude.
struct ShortSum {
  Int128 units = 0;
  int exponent = 0;
  bool is_known = false;

  // The digits are as in Workspace::FromDigits().
  static ShortSum FromDigits(const uint64_t* digits, int count, int low_exponent) {
    int low = 0;
    while (low < count && digits[low] == 0) ++low;
    Int128 units = 0;
    for (int i = count - 1; i >= low; --i) {
      // Below 2^94, another digit cannot overflow it.
      const auto high = static_cast<int64_t>(units >> 94);
      if (high != high >> 63) return {};
      units = (units << 32) + static_cast<int64_t>(digits[i]);
    }
    return {units, low_exponent + 32 * low, true};
  }
};

// Does arithmetic on Exacts, and owns the results' limbs. Make one on the stack for each formula.
class Workspace {
 public:
  Workspace() {}  // NOLINT(modernize-use-equals-default): must never zero the limbs
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  Exact FromInteger(Int128 value);
  Exact FromLongSum(LongSum sum);
  Exact FromFinite(double value);
  // The sum of int64(digits[i]) * 2^(low_exponent + 32 * i).
  Exact FromDigits(const uint64_t* digits, int count, int low_exponent);

  Exact Add(const Exact& a, const Exact& b);
  Exact Subtract(const Exact& a, Exact b);
  Exact Multiply(const Exact& a, const Exact& b);
  Exact TimesPowerOfTen(const Exact& value, int power);

 private:
  // The longest formula, that of regr_r2 on sums of the full range, takes about 1,300.
  static constexpr int kCapacity = 2048;

  // Turns two's complement into a magnitude, without a branch on the sign.
  static void NegateIf(bool negative, uint64_t* limbs, int size) {
    const uint64_t flip = negative ? ~uint64_t{0} : 0;
    bool carry = negative;
    for (int i = 0; i < size; ++i) {
      carry = __builtin_add_overflow(limbs[i] ^ flip, uint64_t{carry}, &limbs[i]);
    }
  }

  uint64_t* Take(int limbs) {
    if (limbs > kCapacity - used_) std::abort();
    used_ += limbs;
    return limbs_ + used_ - limbs;
  }

  int used_ = 0;
  uint64_t limbs_[kCapacity];
};

// These two are inline, since they run for every sum of every group.

inline Exact Workspace::FromInteger(Int128 value) {
  const UInt128 magnitude = value < 0 ? -static_cast<UInt128>(value) : value;
  uint64_t* limbs = Take(2);
  limbs[0] = static_cast<uint64_t>(magnitude);
  limbs[1] = static_cast<uint64_t>(magnitude >> kLimbBits);
  return Exact::Trimmed(limbs, 2, 0, value < 0);
}

[[gnu::always_inline]] inline Exact Workspace::FromDigits(const uint64_t* digits, int count,
                                                          int low_exponent) {
  // Data seldom fills its exponent range, so most digits at both ends are zero.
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

// Each of these gives the double nearest to the exact value, ties to even, or an infinity if that
// is too large. REQUIRES: denominators are not zero.
double Round(const Exact& value);
double Round(Int128 units, int exponent);  // of units * 2^exponent
double RoundQuotient(const Exact& numerator, const Exact& denominator);
// The square root of the quotient's magnitude.
double RoundRootOfQuotient(const Exact& numerator, const Exact& denominator);

}  // namespace gpuagg::engine::result
