// Expressions over numerics that need more than one word: see kernels/abi/numeric.h.
//
// A wide numeric has 128-bit arithmetic here. An unconstrained one goes to the first of these that
// can hold it, and all give the same value and display scale:
//   fixed_point.cl                 one word at one scale, as the compiler has proved; whole tiles
//   numeric_tiles.cl               two words, checked in each row; whole tiles
//   decimal128.cl                  two words, where a real division is needed; a row at a time
//   functions/numeric_functions.h  any length, and every error; a row at a time
#ifndef GPUAGG_KERNELS_VM_NUMERICS_CL_
#define GPUAGG_KERNELS_VM_NUMERICS_CL_

#include "kernels/functions/numeric_functions.h"
#include "kernels/vm/decimal128.cl"
#include "kernels/vm/expressions.cl"
#include "kernels/vm/fixed_point.cl"
#include "kernels/vm/machine.cl"
#include "kernels/vm/numeric_tiles.cl"

INLINE Mask nulls_of(Machine* m, struct NumberSlot slot) {
  return m->temporary_nulls[slot.temporary];
}

// Reads row `j` as 128 bits. REQUIRES: the slot is narrow or wide.
INLINE struct Wide wide_at(Machine* m, struct NumberSlot slot, int j) {
  const long low = temporary(m, slot.temporary)[j];
  return wide_of(low, slot.form == kWideForm ? temporary(m, slot.temporary + 1)[j] : low >> 63);
}

// Stores the result's NULL mask. IS DISTINCT FROM is never NULL, and gets its answer for NULLs
// here.
INLINE void store_result_nulls(Machine* m, uint function, struct NumericOperands op) {
  const Mask a_null = nulls_of(m, op.a), b_null = nulls_of(m, op.b);
  Mask null = a_null | b_null;
  if (function == kNumericCompare && (op.option & kNullsDiffer)) {
    EACH_STORED_ROW_IN (j, null & m->live) {
      temporary(m, op.result.temporary)[j] = HAS(a_null ^ b_null, j);
    }
    null = 0;
  }
  if (function == kNumericMove) null = bitselect(nulls_of(m, op.result), null, m->live);
  m->temporary_nulls[op.result.temporary] = null;
}

INLINE void compare_wide(Machine* m, struct NumericOperands op) {
  const int places = op.b.scale - op.a.scale;
  const struct Wide factor = wide_power_of_ten(abs(places));
  EACH_STORED_ROW (j) {
    // `x` is the side with fewer decimal places. If it overflows, it is the farther from zero.
    struct Wide x = wide_at(m, places < 0 ? op.b : op.a, j);
    const struct Wide y = wide_at(m, places < 0 ? op.a : op.b, j);
    const int sign = wide_is_negative(x) ? -1 : 1;
    bool overflows = false;
    if (places != 0) x = wide_multiply(x, factor, &overflows);
    const int order = overflows ? sign : (int)wide_less(y, x) - (int)wide_less(x, y);
    temporary(m, op.result.temporary)[j] = op.option >> (places < 0 ? 1 - order : 1 + order) & 1;
  }
}

// Two words always hold the product of two narrow numerics.
INLINE void multiply_narrow(Machine* m, struct NumericOperands op) {
  EACH_STORED_ROW_IN (j, m->live) {
    const long a = temporary(m, op.a.temporary)[j], b = temporary(m, op.b.temporary)[j];
    temporary(m, op.result.temporary)[j] = WRAPPING(a, *, b);
    temporary(m, op.result.temporary + 1)[j] = multiply_high_signed(a, b);
  }
}

// Converts, adds, subtracts, multiplies or compares numerics of a fixed scale.
INLINE void wide_arithmetic(Machine* m, uint function, long packed) {
  const struct NumericOperands op = unpack_operands(packed);
  Mask failed = 0;
  if (function == kNumericCompare) {
    compare_wide(m, op);
  } else if (!TILE_IS_IN_REGISTERS && function == kNumericMultiply && op.bound == 0 &&
             op.a.form == kNarrowForm && op.b.form == kNarrowForm && op.result.form == kWideForm) {
    multiply_narrow(m, op);
  } else {
    const bool adds = function == kNumericAdd || function == kNumericSubtract;
    const int zeros = function == kNumericMultiply || adds ? 0 : op.result.scale - op.a.scale;
    const struct Wide factor = wide_power_of_ten(zeros), limit = wide_power_of_ten(op.bound);
    EACH_STORED_ROW (j) {
      struct Wide x = wide_at(m, op.a, j);
      const struct Wide y = zeros == 0 ? wide_at(m, op.b, j) : factor;
      bool overflows = false;
      if (adds) {
        x = wide_add(x, wide_negated_if(function == kNumericSubtract, y), &overflows);
      } else if (function == kNumericMultiply || zeros != 0) {
        x = wide_multiply(x, y, &overflows);
      }
      if (op.bound != 0) failed |= BIT(overflows || !wide_is_within(x, limit), j);
      if (function == kNumericMove && !HAS(m->live, j)) continue;
      temporary(m, op.result.temporary)[j] = x.low;
      if (op.result.form == kWideForm) temporary(m, op.result.temporary + 1)[j] = x.high;
    }
  }
  store_result_nulls(m, function, op);
  fail_rows(m, failed & ~nulls_of(m, op.result), kNumericOverflow);
}

// Applies a function to the rows that two words can hold. Returns the other rows.
INLINE Mask apply_in_two_words(uint function, long packed, __private long* temporaries, Mask rows) {
  const struct NumericOperands op = unpack_operands(packed);
  if (op.a.form >= kFloat8Form || op.result.form == kFloat4Form) return rows;
  Mask others = 0;
  EACH_STORED_ROW_IN (j, apply_to_tile(function, op, temporaries, rows)) {
    if (!apply_decimal128_function(function, op, temporaries + j)) others |= BIT(1, j);
  }
  return others;
}

// The generic kernel calls it out of line, so that other instructions do not pay for its registers.
SHARED_OUTLINED Mask apply_any_in_two_words(uint function, long packed, __private long* temporaries,
                                            Mask rows) {
  return apply_in_two_words(function, packed, temporaries, rows);
}

INLINE void call_numeric_function(Machine* m, uint function, long packed, bool is_fixed_point) {
  const struct NumericOperands op = unpack_operands(packed);
  Mask rows = m->live & ~nulls_of(m, op.a) & ~nulls_of(m, op.b);
  if (is_fixed_point && rows != 0 && function == kNumericCompare) {
    compare_fixed_point(m, op, first_row_of(rows));
  } else if (is_fixed_point && rows != 0) {
    fixed_point_arithmetic(m, function, op, first_row_of(rows));
  } else if (!is_fixed_point) {
    rows = IS_SPECIALIZED ? apply_in_two_words(function, packed, m->temporaries, rows)
                          : apply_any_in_two_words(function, packed, m->temporaries, rows);
    EACH_STORED_ROW_IN (j, rows) {
      const uint error = apply_numeric_function(function, packed, m->temporaries + j, TILE_ROWS);
      if (error != 0) fail_rows(m, BIT(1, j), error);
    }
  }
  store_result_nulls(m, function, op);
}

// IN, by binary search of `count` sorted values of two words each.
INLINE void is_among_wide(Machine* m, struct NumberSlot slot, uint start, uint count, uint flags) {
  // A cell has two words, of which the first is its value.
  const uint step = flags & kListIsInCells ? 2 : 1;
  __global const ulong* low =
      (step == 2 ? (__global const ulong*)m->constants : (__global const ulong*)m->code) +
      start * step;
  __global const ulong* high = low + step;
  Mask found = 0;
  EACH_STORED_ROW_IN (j, count == 0 ? 0 : m->live) {
    const struct Wide sought = wide_at(m, slot, j);
    uint first = 0;
    for (uint left = count; left > 1; left -= left / 2) {
      const uint middle = first + left / 2;
      if (!wide_less(sought, wide_of(low[2 * step * middle], high[2 * step * middle])))
        first = middle;
    }
    found |= BIT(low[2 * step * first] == sought.low && high[2 * step * first] == sought.high, j);
  }
  m->null = nulls_of(m, slot) | (flags & kListHasNull ? ~found : 0);
  set_truth(m, found);
}

// The lowest `bits` bits of one part of a row's mantissa, or of its word of scales.
INLINE ulong part_at(Machine* m, struct NumberSlot slot, uint part, uint bits, int j) {
  const uint last = mantissa_words(slot) - 1;
  const ulong mask = ~0UL >> (64 - bits);
  if (part == kScalesPart) {
    return slot.form == kUnconstrainedForm ? temporary(m, slot.temporary + last + 1)[j] & mask : 0;
  }
  if (part == kHighWordPart) return temporary(m, slot.temporary + last)[j];
  const ulong sign = temporary(m, slot.temporary + last)[j] >> 63;
  const uint word = part * kPartBits / 64, shift = part * kPartBits % 64;
  const ulong low = word > last ? sign : temporary(m, slot.temporary + word)[j];
  const ulong high = word >= last ? sign : temporary(m, slot.temporary + word + 1)[j];
  return (low >> shift | high << 1 << (63 - shift)) & mask;
}

INLINE void load_part(Machine* m, struct NumberSlot slot, uint part, uint bits) {
  // One vector loop for both would have masked loads of unused temporaries, which are very slow if
  // their page of the stack has never been touched.
  if (!TILE_IS_IN_REGISTERS && part == kScalesPart) {
    EACH_ROW (j) scratch(m, 0)[j] = part_at(m, slot, kScalesPart, bits, j);
  } else {
    EACH_STORED_ROW (j) scratch(m, 0)[j] = part_at(m, slot, part, bits, j);
  }
  EACH_ROW (j) m->acc[j] = scratch(m, 0)[j];
  m->null = nulls_of(m, slot);
}

#endif  // GPUAGG_KERNELS_VM_NUMERICS_CL_
