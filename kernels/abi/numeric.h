// How a numeric is held when one int64 is not enough.
//
// A *narrow* numeric is one int64: its digits without the point.
// A *wide* numeric has a fixed scale, which its type gives, and is a 128-bit integer in two words.
// An *unconstrained* numeric, such as a quotient, has a scale of its own in each row, and is a
// mantissa of up to eight words and a word of scales. These two live in a kernel's temporaries,
// never in its accumulator.
#ifndef GPUAGG_KERNELS_ABI_NUMERIC_H_
#define GPUAGG_KERNELS_ABI_NUMERIC_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

enum {
  kMantissaWords = 8,
  kNumericWords = kMantissaWords + 1,
  kMaxSignificantDigits = 150,  // with a sign, so many digits fit eight parts
  kMaxNumericExponent = 400,    // so that every float is a numeric
  kMaxDisplayScale = 1000,      // PostgreSQL's own limit for a quotient
  // A key holds a mantissa as parts of this many bits, lowest first, in two's complement.
  kPartBits = 63,
  // The part number that stands for the word of scales.
  kScalesPart = 15,
  // The one that stands for the whole high word of a wide value.
  kHighWordPart = 14,
  // An unconstrained numeric is looked up in an IN list as a wide one of this scale.
  kListScale = 18,
};

// The value is mantissa * 10^-scale. PostgreSQL would write it with `display_scale` decimal places,
// which is never less than `scale`, and which affects the scale of a quotient.
struct Numeric {
  uint64_t mantissa[kMantissaWords];  // two's complement, lowest word first
  uint64_t scales;                    // see pack_scales()
};

SHARED_FUNCTION uint64_t pack_scales(int32_t scale, int32_t display_scale) {
  return (uint64_t)(scale & 0xffff) | (uint64_t)display_scale << 16;
}
SHARED_FUNCTION int32_t scale_in(uint64_t scales) {
  return (int32_t)((scales & 0xffff) ^ 0x8000) - 0x8000;
}
SHARED_FUNCTION int32_t display_scale_in(uint64_t scales) {
  return (int32_t)(scales >> 16 & 0xffff);
}

enum NumberForm { kNarrowForm, kWideForm, kUnconstrainedForm, kFloat8Form, kFloat4Form };

// Where a number lies among the temporaries, and how to read it.
struct NumberSlot {
  uint32_t temporary;  // the first of its words, whose NULL mask is the number's
  uint32_t form;
  // The scale of the narrow and wide forms. For the unconstrained form, the words of its mantissa.
  int32_t scale;
};

enum NumericFunction {
  kNumericConvert,
  kNumericAdd,
  kNumericSubtract,
  kNumericMultiply,
  kNumericCompare,  // `option` is a set of Orders, and the result is a bool
  kNumericMove,     // as kNumericConvert, but writes live rows only

  // kWideArithmetic has only the functions above.
  kNumericDivide,
  kNumericModulo,
  kNumericNegate,
  kNumericAbs,
  kNumericRound,  // to `option` places
  kNumericFloor,
  kNumericCeil,
  kNumericNormalize,  // drops the mantissa's trailing zeros, so that equal values have equal words
  // As kNumericConvert to a wide numeric, but a number that would be rounded or overflow gives a
  // value that no IN list holds.
  kNumericListKey,
  kNumericTrunc,  // to `option` places
  kNumericSign,
};

enum Order { kIsLess = 1, kIsEqual = 2, kIsGreater = 4, kNullsDiffer = 8 };

// The operands of a NumericFunction, which an instruction packs into its `immediate`. A function of
// one operand has it as both `a` and `b`.
struct NumericOperands {
  struct NumberSlot a;
  struct NumberSlot b;
  struct NumberSlot result;
  // For a narrow result a ResultBound, and for a wide one its precision. In wide arithmetic it is
  // always a precision, or 0 if the result is known to fit.
  uint32_t bound;
  int32_t option;
};

SHARED_FUNCTION uint64_t pack_slot(struct NumberSlot slot) {
  return slot.temporary | slot.form << 6 | (uint32_t)slot.scale << 9;
}

SHARED_FUNCTION struct NumberSlot unpack_slot(uint64_t bits) {
  const struct NumberSlot slot = {(uint32_t)bits & 63, (uint32_t)bits >> 6 & 7,
                                  (int32_t)(bits >> 9 & 127)};
  return slot;
}

SHARED_FUNCTION int64_t pack_operands(struct NumericOperands operands) {
  return (int64_t)(pack_slot(operands.a) | pack_slot(operands.b) << 16 |
                   pack_slot(operands.result) << 32 | (uint64_t)operands.bound << 48 |
                   (uint64_t)operands.option << 56);
}

SHARED_FUNCTION struct NumericOperands unpack_operands(int64_t bits) {
  const struct NumericOperands operands = {unpack_slot(bits), unpack_slot(bits >> 16),
                                           unpack_slot(bits >> 32), (uint32_t)(bits >> 48) & 0xff,
                                           (int32_t)(bits >> 56)};
  return operands;
}

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_NUMERIC_H_
