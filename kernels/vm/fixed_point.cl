// Arithmetic on fixed-point numerics, a whole tile at a time.
//
// An unconstrained numeric is *fixed-point* if the compiler has proved that its mantissa fits one
// word at one scale in every row, as that of cents / 100.0 does: see DigitBounds::OfRowResult() in
// server/compiler/ranges.h. Only its display scale differs from row to row. Nothing here can
// overflow or needs rounding, so the loops have no branches.
#ifndef GPUAGG_KERNELS_VM_FIXED_POINT_CL_
#define GPUAGG_KERNELS_VM_FIXED_POINT_CL_

#include "kernels/vm/decimal128.cl"
#include "kernels/vm/expressions.cl"
#include "kernels/vm/machine.cl"

// The word of scales of a narrow or a fixed-point numeric.
INLINE long scales_at(Machine* m, struct NumberSlot slot, int j) {
  const bool has_scales = slot.form == kUnconstrainedForm;
  const long stored = temporary(m, slot.temporary + has_scales)[j];
  return has_scales ? stored : pack_scales(slot.scale, slot.scale);
}

INLINE long display_scale_at(Machine* m, struct NumberSlot slot, int j) {
  return (ulong)scales_at(m, slot, j) >> 16;
}

// The steps of four digits that a word can span.
#define SCALE_STEPS 6

// Writes to `scales` what quotient_scale() gives for each row, when all have one divisor. That
// falls by four each time that the dividend's first group, at any place, passes the divisor's.
INLINE void find_quotient_scales(Machine* m, struct NumericOperands op, int dividend_scale,
                                 ulong divisor, __private long* scales) {
  const struct FirstGroup first = first_group_of(divisor, op.b.scale);
  const ulong group = first.digits / first.unit;
  ulong steps[SCALE_STEPS];
  steps[0] = group / power_of_ten(4 - dividend_scale % 4);
#pragma unroll
  for (int i = 1; i < SCALE_STEPS; ++i) {
    const ulong unit = power_of_ten(dividend_scale % 4 + 4 * (i - 1));
    steps[i] = multiply_high(group + 1, unit) != 0 ? ULONG_MAX : (group + 1) * unit - 1;
  }
  const long of_zero = 20 + 4 * first.place, of_least = of_zero + 4 * (dividend_scale / 4 + 1);
  EACH_STORED_ROW (j) {
    const ulong dividend = magnitude_of(temporary(m, op.a.temporary)[j]);
    long scale = of_least;
#pragma unroll
    for (int i = 0; i < SCALE_STEPS; ++i) scale -= dividend > steps[i] ? 4 : 0;
    scales[j] = dividend == 0 ? of_zero : scale;
  }
}

// Adds, subtracts, multiplies or divides, and gives the result the scale `op.option`.
// REQUIRES: `row` is live and not NULL. A divisor is narrow, and the same in all such rows.
INLINE void fixed_point_arithmetic(Machine* m, uint function, struct NumericOperands op, int row) {
  __private const long *a = temporary(m, op.a.temporary), *b = temporary(m, op.b.temporary);
  const int a_scale = scale_in(scales_at(m, op.a, row));
  const int b_scale = scale_in(scales_at(m, op.b, row));
  // The result takes the operands' place, so writing it at once would keep a loop from vectors.
  __private long *mantissas = scratch(m, 0), *display_scales = scratch(m, 1);
  if (function == kNumericMultiply) {
    EACH_STORED_ROW (j) {
      mantissas[j] = WRAPPING(a[j], *, b[j]);
      display_scales[j] = display_scale_at(m, op.a, j) + display_scale_at(m, op.b, j);
    }
  } else if (function == kNumericDivide) {
    const ulong divisor = magnitude_of(b[row]);
    const long factor =
        with_sign(power_of_ten(op.option - a_scale + b_scale) / divisor, b[row] < 0);
    find_quotient_scales(m, op, a_scale, divisor, display_scales);
    EACH_STORED_ROW (j) {
      mantissas[j] = WRAPPING(a[j], *, factor);
      display_scales[j] = max(display_scales[j], max(display_scale_at(m, op.a, j), (long)b_scale));
    }
  } else {
    const long a_factor = power_of_ten(op.option - a_scale);
    const long b_factor = with_sign(power_of_ten(op.option - b_scale), function != kNumericAdd);
    EACH_STORED_ROW (j) {
      mantissas[j] = WRAPPING(WRAPPING(a[j], *, a_factor), +, WRAPPING(b[j], *, b_factor));
      display_scales[j] = max(display_scale_at(m, op.a, j), display_scale_at(m, op.b, j));
    }
  }
  EACH_STORED_ROW (j) {
    temporary(m, op.result.temporary)[j] = mantissas[j];
    temporary(m, op.result.temporary + 1)[j] = (ulong)display_scales[j] << 16 | op.option;
  }
}

// REQUIRES: `row` is live and not NULL, and both operands fit one word at the greater scale.
INLINE void compare_fixed_point(Machine* m, struct NumericOperands op, int row) {
  const int places = scale_in(scales_at(m, op.b, row)) - scale_in(scales_at(m, op.a, row));
  const long a_factor = power_of_ten(max(places, 0)), b_factor = power_of_ten(max(-places, 0));
  EACH_STORED_ROW (j) {
    const long a = WRAPPING(temporary(m, op.a.temporary)[j], *, a_factor);
    const long b = WRAPPING(temporary(m, op.b.temporary)[j], *, b_factor);
    scratch(m, 0)[j] = (op.option & (a < b ? kIsLess : a == b ? kIsEqual : kIsGreater)) != 0;
  }
  EACH_STORED_ROW (j) temporary(m, op.result.temporary)[j] = scratch(m, 0)[j];
}

#endif  // GPUAGG_KERNELS_VM_FIXED_POINT_CL_
