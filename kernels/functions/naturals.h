// Natural numbers of up to a thousand bits, as arrays of 32-bit *limbs*, without a heap. Each
// operation costs only as many limbs as its operands use.
#ifndef GPUAGG_KERNELS_FUNCTIONS_NATURALS_H_
#define GPUAGG_KERNELS_FUNCTIONS_NATURALS_H_

#include "kernels/abi/portable.h"
#include "kernels/functions/integers.h"

SHARED_BEGIN

enum { kMaxLimbs = 35, kDigitsPerLimb = 9 };

struct Natural {
  uint32_t limbs[kMaxLimbs + 1];  // lowest first; division uses one more than a value can
  int32_t size;                   // the last limb is not zero
  bool overflowed;                // if so, the value is meaningless, and was too large to hold
};

SHARED_FUNCTION void natural_trim(struct Natural* x) {
  while (x->size > 0 && x->limbs[x->size - 1] == 0) --x->size;
}

SHARED_FUNCTION void natural_set(struct Natural* x, uint64_t value) {
  x->limbs[0] = (uint32_t)value;
  x->limbs[1] = (uint32_t)(value >> 32);
  x->size = value >> 32 != 0 ? 2 : value != 0 ? 1 : 0;
  x->overflowed = false;
}

SHARED_FUNCTION void natural_copy(struct Natural* to, const struct Natural* from) {
  for (int32_t i = 0; i < from->size; ++i) to->limbs[i] = from->limbs[i];
  to->size = from->size;
  to->overflowed = from->overflowed;
}

SHARED_FUNCTION uint32_t natural_limb(const struct Natural* x, int32_t index) {
  return index < x->size ? x->limbs[index] : 0;
}

SHARED_FUNCTION uint64_t natural_word(const struct Natural* x, int32_t index) {
  return natural_limb(x, 2 * index) | (uint64_t)natural_limb(x, 2 * index + 1) << 32;
}

SHARED_FUNCTION int32_t natural_bits(const struct Natural* x) {
  return x->size == 0 ? 0 : 32 * x->size + 32 - leading_zeros(x->limbs[x->size - 1]);
}

SHARED_FUNCTION int32_t natural_compare(const struct Natural* a, const struct Natural* b) {
  if (a->size != b->size) return a->size < b->size ? -1 : 1;
  for (int32_t i = a->size - 1; i >= 0; --i) {
    if (a->limbs[i] != b->limbs[i]) return a->limbs[i] < b->limbs[i] ? -1 : 1;
  }
  return 0;
}

SHARED_FUNCTION void natural_append(struct Natural* x, uint32_t carry) {
  if (carry == 0) return;
  if (x->size == kMaxLimbs) {
    x->overflowed = true;
  } else {
    x->limbs[x->size++] = carry;
  }
}

// x = x * factor + addend, for a factor that is not 0.
SHARED_FUNCTION void natural_multiply_add(struct Natural* x, uint32_t factor, uint32_t addend) {
  uint64_t carry = addend;
  for (int32_t i = 0; i < x->size; ++i, carry >>= 32) {
    carry += (uint64_t)x->limbs[i] * factor;
    x->limbs[i] = (uint32_t)carry;
  }
  natural_append(x, (uint32_t)carry);
}

// Multiplies by 2^twos * 5^fives. A negative exponent counts as 0.
SHARED_OUTLINED void natural_scale(struct Natural* x, int32_t twos, int32_t fives) {
  while ((twos > 0 || fives > 0) && x->size > 0 && !x->overflowed) {
    const int32_t some_fives = fives < 0 ? 0 : fives < kDigitsPerLimb ? fives : kDigitsPerLimb;
    const uint32_t odd = (uint32_t)(power_of_ten(some_fives) >> some_fives);
    const int32_t room = leading_zeros(odd) - 32;
    const int32_t some_twos = twos < 0 ? 0 : twos < room ? twos : room;
    natural_multiply_add(x, odd << some_twos, 0);
    twos -= some_twos;
    fives -= some_fives;
  }
}

// Returns the remainder.
SHARED_OUTLINED uint32_t natural_divide_by_limb(struct Natural* x, uint32_t divisor) {
  uint64_t rest = 0;
  for (int32_t i = x->size - 1; i >= 0; --i) {
    rest = rest << 32 | x->limbs[i];
    const uint64_t digit = rest / divisor;
    x->limbs[i] = (uint32_t)digit;
    rest -= digit * divisor;
  }
  natural_trim(x);
  return (uint32_t)rest;
}

SHARED_FUNCTION void natural_add(struct Natural* a, const struct Natural* b) {
  const int32_t size = a->size > b->size ? a->size : b->size;
  uint64_t carry = 0;
  for (int32_t i = 0; i < size; ++i, carry >>= 32) {
    carry += (uint64_t)natural_limb(a, i) + natural_limb(b, i);
    a->limbs[i] = (uint32_t)carry;
  }
  a->size = size;
  natural_append(a, (uint32_t)carry);
}

// a = |a - b|. Returns whether b was the greater.
SHARED_FUNCTION bool natural_distance(struct Natural* a, const struct Natural* b) {
  const bool is_less = natural_compare(a, b) < 0;
  const int32_t size = is_less ? b->size : a->size;
  int64_t carry = 0;
  for (int32_t i = 0; i < size; ++i, carry >>= 32) {
    const int64_t difference = (int64_t)natural_limb(a, i) - natural_limb(b, i);
    carry += is_less ? -difference : difference;
    a->limbs[i] = (uint32_t)carry;
  }
  a->size = size;
  natural_trim(a);
  return is_less;
}

// a = a * b, in place, from a's top limb down. REQUIRES: the sizes add up to at most kMaxLimbs.
SHARED_OUTLINED void natural_multiply(struct Natural* a, const struct Natural* b) {
  for (int32_t i = 0; i < b->size; ++i) a->limbs[a->size + i] = 0;
  for (int32_t i = a->size - 1; i >= 0; --i) {
    const uint64_t factor = a->limbs[i];
    uint64_t carry = 0;
    a->limbs[i] = 0;
    for (int32_t j = 0; j < b->size || carry != 0; ++j, carry >>= 32) {
      carry += factor * natural_limb(b, j) + a->limbs[i + j];
      a->limbs[i + j] = (uint32_t)carry;
    }
  }
  a->size += b->size;
  natural_trim(a);
}

// One step of long division: takes from `rest`, at limb `place`, as many of `divisor` as it holds.
// This is Knuth's algorithm D, for a divisor of two limbs or more whose top bit is set.
SHARED_FUNCTION uint32_t natural_quotient_limb(struct Natural* rest, const struct Natural* divisor,
                                               int32_t place) {
  const int32_t size = divisor->size;
  uint32_t* limbs = rest->limbs + place;
  const uint64_t top = (uint64_t)limbs[size] << 32 | limbs[size - 1];
  uint64_t guess = top / divisor->limbs[size - 1];
  if (guess > 0xffffffffU) guess = 0xffffffffU;

  int64_t borrow = 0;
  uint64_t carry = 0;
  for (int32_t i = 0; i <= size; ++i, carry >>= 32, borrow >>= 32) {
    carry += guess * natural_limb(divisor, i);
    borrow += (int64_t)limbs[i] - (uint32_t)carry;
    limbs[i] = (uint32_t)borrow;
  }
  // The guess is too large by at most two.
  for (; borrow < 0; --guess, borrow += (int64_t)carry) {
    carry = 0;
    for (int32_t i = 0; i <= size; ++i, carry >>= 32) {
      carry += (uint64_t)limbs[i] + natural_limb(divisor, i);
      limbs[i] = (uint32_t)carry;
    }
  }
  return (uint32_t)guess;
}

// Leaves the quotient in `x` and the remainder in `rest`. The divisor is scaled, and then restored.
// REQUIRES: the divisor is not zero.
SHARED_OUTLINED void natural_divide(struct Natural* x, struct Natural* divisor,
                                    struct Natural* rest) {
  x->overflowed |= divisor->overflowed;
  natural_set(rest, 0);
  if (x->overflowed) return;
  if (divisor->size == 1) {
    natural_set(rest, natural_divide_by_limb(x, divisor->limbs[0]));
    return;
  }
  const uint32_t factor = 1U << (leading_zeros(divisor->limbs[divisor->size - 1]) - 32);
  natural_copy(rest, x);
  natural_multiply_add(rest, factor, 0);
  natural_multiply_add(divisor, factor, 0);
  rest->limbs[rest->size] = 0;
  x->overflowed = rest->overflowed;
  x->size = rest->size < divisor->size ? 0 : rest->size - divisor->size + 1;
  for (int32_t i = x->size - 1; i >= 0; --i) x->limbs[i] = natural_quotient_limb(rest, divisor, i);
  natural_trim(x);
  natural_trim(rest);
  natural_divide_by_limb(rest, factor);
  natural_divide_by_limb(divisor, factor);
}

// The first decimal digits of a number: all of them if it fits 64 bits, and otherwise at least 16.
struct LeadingDigits {
  uint64_t digits;
  int32_t count;
  int32_t total;  // how many the whole number has
};

SHARED_OUTLINED struct LeadingDigits natural_leading_digits(const struct Natural* x) {
  struct LeadingDigits leading = {natural_word(x, 0), 0, 0};
  if (x->size > 2) {
    struct Natural rest;
    natural_copy(&rest, x);
    while (rest.size > 2) {
      const int32_t dropped = rest.size > 3 ? kDigitsPerLimb : 4;
      natural_divide_by_limb(&rest, (uint32_t)power_of_ten(dropped));
      leading.total += dropped;
    }
    leading.digits = natural_word(&rest, 0);
  }
  // 1233 / 4096 is log10(2).
  leading.count = (64 - leading_zeros(leading.digits | 1)) * 1233 >> 12;
  if (leading.digits >= power_of_ten(leading.count)) ++leading.count;
  leading.total += leading.count;
  return leading;
}

// The first `count` digits, at most 16, padded with zeros if there are fewer.
SHARED_FUNCTION uint64_t first_digits(struct LeadingDigits leading, int32_t count) {
  const int32_t spare = leading.count - count;
  return spare > 0 ? leading.digits / power_of_ten(spare) : leading.digits * power_of_ten(-spare);
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_NATURALS_H_
