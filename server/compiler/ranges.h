#pragma once

#include "server/data/types.h"
#include "server/plan/expression.h"

// Bounds on the results of arithmetic. They decide how many words a numeric needs in a kernel.

namespace gpuagg::engine {

// These saturate, past every numeric's precision.
ValueRange RangeOfSum(const ValueRange& a, const ValueRange& b);
ValueRange RangeOfProduct(const ValueRange& a, const ValueRange& b);
// Of a division that rounds toward zero.
ValueRange RangeOfQuotient(const ValueRange& a, const ValueRange& b);
ValueRange RangeOfRemainder(const ValueRange& a, const ValueRange& b);
// For kBitwiseAnd, kBitwiseOr, kBitwiseXor or kShiftRight.
ValueRange RangeOfBits(Op op, const ValueRange& a, const ValueRange& b);
// Of a * 10^exponent, rounded in any direction.
ValueRange RangeOfRescaled(const ValueRange& a, int exponent);

// Bounds on a number that may have no fixed scale, in decimal digits.
struct DigitBounds {
  // Past this, a bound says nothing.
  static constexpr int kUnbounded = 1000;

  static DigitBounds OfExact(const ValueRange& range, int scale);
  // Of floats, given in ordered form, once they are cast to numeric.
  static DigitBounds OfFloats(const ValueRange& range);
  // For arithmetic that gives an unconstrained numeric. An operator of one argument has it as both.
  static DigitBounds OfResult(Op op, const DigitBounds& a, const DigitBounds& b);
  // As OfResult(), for arithmetic that a kernel does, whose result may be fixed-point. A quotient
  // is only if its divisor is a constant such as 4 or 100.0, by which PostgreSQL divides exactly.
  static DigitBounds OfRowResult(Op op, const DigitBounds& a, const DigitBounds& b,
                                 const ValueRange& b_range);

  int display_scale() const { return scale + padding; }
  // Bounds on the number once it has been rounded to this scale.
  ValueRange AtScale(int to_scale) const;

  int max_exponent = kUnbounded;   // its magnitude is at most 10^max_exponent
  int min_exponent = -kUnbounded;  // and at least 10^min_exponent, unless it is zero
  int scale = kUnbounded;          // the most decimal places that it has
  int significant = kUnbounded;    // the most digits from its first that is not zero to its last
  int padding = 0;                 // the most zeros that PostgreSQL shows past `scale` places
  // Whether a kernel holds it in one word, at exactly `scale`: see kernels/vm/fixed_point.cl.
  bool is_fixed_point = false;
};

DigitBounds Union(const DigitBounds& a, const DigitBounds& b);

// The bits that a two's complement number needs, to hold up to 10^digits.
int BitsForDigits(int digits);

}  // namespace gpuagg::engine
