// Bounds an expression of a group's keys and aggregates, such as an average, by interval arithmetic
// on floats. That is cheap and needs no fp64. The host computes the exact value of each group that
// the bounds cannot rule out, so they need only be safe.
#ifndef GPUAGG_KERNELS_STAGES_BOUNDS_CL_
#define GPUAGG_KERNELS_STAGES_BOUNDS_CL_

#include "kernels/abi/entry.h"
#include "kernels/abi/ordered_float.h"
#include "kernels/stages/part.cl"

// Every result is widened by these. They are well above a float operation's error, a flushed
// denormal, and any rounding in the host's own arithmetic.
#define RELATIVE_SLACK 0x1p-19f
#define ABSOLUTE_SLACK 0x1p-100f

enum Certainty {
  kIsBounded,
  kIsNullValue,
  kIsInDoubt,  // it may be anything, or an error
};

// A truth value is 1 or 0, for whether it is true. So `low` says that it surely is, and `high` that
// it may be.
typedef struct {
  float low, high;
  uint certainty;
} Bounds;

INLINE Bounds bounds_of(float low, float high, uint certainty) {
  const Bounds bounds = {low, high, certainty};
  return bounds;
}

INLINE Bounds exactly(float value) { return bounds_of(value, value, kIsBounded); }

INLINE ulong key_bits(__global const ulong* entry, uint first_bit, uint bits) {
  const uint word = first_bit / kKeyBitsPerWord;
  const ulong low = (entry[word] & ~kKeyWordUsed) >> first_bit % kKeyBitsPerWord;
  return bits == 64 ? low | entry[word + 1] << kKeyBitsPerWord : low & ((1UL << bits) - 1);
}

INLINE bool field_is_null(__global const ulong* entry, struct GroupField field) {
  if (field.null_at < 0) return false;
  return field.kind == kKeyField ? key_bits(entry, field.null_at, 1) : entry[field.null_at] == 0;
}

// A sum beyond an int64 gives the nearer of its ends. REQUIRES: a sum has one or two digits.
INLINE long field_value(__global const ulong* entry, struct GroupField field) {
  if (field.kind == kKeyField) return key_bits(entry, field.at, field.size) + field.offset;
  if (field.kind == kWordField) return entry[field.at] ^ field.offset;
  const long low = entry[field.at];
  if (field.size == 1) return low;
  const long high = (long)entry[field.at + 1] + (low >> 32);
  if (high != (int)high) return high < 0 ? LONG_MIN : LONG_MAX;
  return (ulong)high << 32 | (uint)low;
}

INLINE float power_of_two(int exponent) {
  return as_float((clamp(exponent, -126, 127) + 127) << 23);
}

// As ldexp(), which is slow on a CPU, except that a result below 2^-180 may be any as small.
INLINE float scaled(float value, int exponent) {
  return value * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
}

INLINE Bounds bounds_of_float(long ordered) {
  const ulong magnitude = abs(ordered);
  const float value =
      scaled((float)((magnitude & 0xfffffffffffffUL) | 1UL << 52), (int)(magnitude >> 52) - 1075);
  return exactly(ordered < 0 ? -value : value);
}

// The digits are carried, and made positive, before any is rounded, so nothing cancels.
INLINE Bounds bounds_of_sum(__global const ulong* entry, struct GroupField field) {
  __global const long* digits = (__global const long*)entry + field.at;
  long carry = 0;
  for (uint i = 0; i < field.size; ++i) carry = (carry >> 32) + digits[i];
  const long sign = carry < 0 ? -1 : 1;
  float magnitude = 0;
  carry = 0;
  for (uint i = 0; i < field.size; ++i) {
    carry = (carry >> 32) + sign * digits[i];
    const float digit = i + 1 < field.size ? (float)(uint)carry : (float)carry;
    magnitude += scaled(digit, (int)field.offset + 32 * (int)i);
  }
  return exactly(sign * magnitude);
}

INLINE Bounds bounds_of_leaf(struct BoundInstruction op, __global const ulong* entry,
                             __global const struct Cell* cells) {
  if (op.opcode == kBoundConstant) {
    const struct Cell cell = cells[op.argument];
    if (cell.is_null) return bounds_of(0, 0, cell.error != 0 ? kIsInDoubt : kIsNullValue);
    return bounds_of_float(cell.value);
  }
  const bool is_null = field_is_null(entry, op.field);
  if (op.opcode >= kFieldAtLeast) {
    const struct Cell cell = cells[op.argument];
    const long value = field_value(entry, op.field);
    const bool is_extreme = !is_null && (value == LONG_MIN || value == LONG_MAX);
    if (cell.error != 0 || is_extreme) return bounds_of(0, 1, kIsInDoubt);
    const bool holds = op.opcode == kFieldAtLeast ? value >= cell.value : value <= cell.value;
    return exactly(holds && !is_null && !cell.is_null);
  }
  if (is_null) return bounds_of(0, 0, kIsNullValue);
  if (op.opcode == kBoundFloat) return bounds_of_float(field_value(entry, op.field));
  if (op.opcode == kBoundInteger) return exactly((float)field_value(entry, op.field) * op.factor);
  if (op.argument && entry[op.field.at + op.field.size] != 0) return bounds_of(0, 0, kIsInDoubt);
  return exactly(bounds_of_sum(entry, op.field).low * op.factor);
}

INLINE Bounds spanning(float a, float b, float c, float d, uint certainty) {
  return bounds_of(fmin(fmin(a, b), fmin(c, d)), fmax(fmax(a, b), fmax(c, d)), certainty);
}

INLINE Bounds bounds_of_unary(struct BoundInstruction op, Bounds a) {
  if (op.opcode == kBoundNegate) return bounds_of(-a.high, -a.low, a.certainty);
  if (op.opcode == kBoundRound)
    return bounds_of(a.low - op.factor, a.high + op.factor, a.certainty);
  return a.certainty == kIsInDoubt ? a : exactly((a.certainty == kIsNullValue) != op.argument);
}

INLINE Bounds bounds_of_binary(uint opcode, Bounds a, Bounds b) {
  const uint worst = max(a.certainty, b.certainty);
  switch (opcode) {
    case kBoundAdd:
      return bounds_of(a.low + b.low, a.high + b.high, worst);
    case kBoundMultiply:
      return spanning(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high, worst);
    case kBoundDivide:
      if (worst != kIsBounded) return bounds_of(0, 0, worst);
      if (b.low <= 0 && b.high >= 0) return bounds_of(0, 0, kIsInDoubt);
      return spanning(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high, worst);
    case kBoundBetween:
      return spanning(a.low, a.high, b.low, b.high, worst);
    case kBoundCoalesce:
      return a.certainty == kIsNullValue ? b : a;
    case kBoundIsLess:
      return worst == kIsNullValue ? exactly(0) : bounds_of(a.high < b.low, a.low <= b.high, worst);
    case kBoundAnd:
      return bounds_of(fmin(a.low, b.low), fmin(a.high, b.high), worst);
    case kBoundOr:
      return bounds_of(fmax(a.low, b.low), fmax(a.high, b.high), worst);
    default:
      return a.high == 0 || b.certainty != kIsInDoubt ? a : b;
  }
}

INLINE Bounds widened(struct BoundInstruction op, Bounds bounds) {
  if (bounds.certainty != kIsBounded) return bounds_of(0, 0, bounds.certainty);
  const float low = bounds.low - (fabs(bounds.low) * RELATIVE_SLACK + ABSOLUTE_SLACK);
  const float high = bounds.high + (fabs(bounds.high) * RELATIVE_SLACK + ABSOLUTE_SLACK);
  const bool fits = low > -op.limit && high < op.limit;
  const bool may_vanish = op.may_underflow && low <= 0 && high >= 0;
  return bounds_of(low, high, fits && !may_vanish ? kIsBounded : kIsInDoubt);
}

// The stack starts with the value true, to which a test of groups adds its conditions.
static Bounds evaluate_bounds(__global const struct BoundInstruction* code,
                              __global const ulong* entry, __global const struct Cell* cells) {
  Bounds stack[kMaxBoundsDepth];
  Bounds top = exactly(1);
  for (uint depth = 0; code->opcode != kEndOfBounds; ++code) {
    const struct BoundInstruction op = *code;
    if (op.opcode < kBoundNegate) {
      stack[depth++] = top;
      top = bounds_of_leaf(op, entry, cells);
    } else if (op.opcode < kBoundAdd) {
      top = bounds_of_unary(op, top);
    } else if (op.opcode < kBoundChoose) {
      top = bounds_of_binary(op.opcode, stack[--depth], top);
    } else {
      const Bounds chosen = stack[--depth], condition = stack[--depth];
      if (condition.certainty != kIsBounded || condition.low != condition.high) {
        top.certainty = kIsInDoubt;
      } else if (condition.low != 0) {
        top = chosen;
      }
    }
    if (op.limit > 0) top = widened(op, top);
  }
  return top;
}

#endif  // GPUAGG_KERNELS_STAGES_BOUNDS_CL_
