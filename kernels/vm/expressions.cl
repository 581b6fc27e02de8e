// Expressions over a tile. The common ones work on every row, live or not, without branches.
#ifndef GPUAGG_KERNELS_VM_EXPRESSIONS_CL_
#define GPUAGG_KERNELS_VM_EXPRESSIONS_CL_

#include "kernels/functions/math.h"
#include "kernels/functions/row_functions.h"
#include "kernels/vm/machine.cl"
#include "kernels/vm/operands.cl"

// Signed overflow is undefined, and rows that are not live can hold any value.
#define WRAPPING(a, op, b) ((long)((ulong)(a)op(ulong)(b)))

INLINE void set_truth(Machine* m, Mask truth) {
  EACH_ROW (j) m->acc[j] = HAS(truth, j);
}

INLINE Mask nonzero_rows(__private const long* tile) {
  Mask rows = 0;
  EACH_ROW (j) rows |= BIT(tile[j] != 0, j);
  return rows;
}

INLINE void checked_arithmetic(Machine* m, uint opcode, uint error) {
  Mask overflow = 0;
  if (opcode == kPlusChecked) {
    EACH_ROW (j) {
      const long a = m->acc[j], b = m->operand[j], sum = WRAPPING(a, +, b);
      overflow |= BIT(((a ^ sum) & (b ^ sum)) < 0, j);
      m->acc[j] = sum;
    }
  } else if (opcode == kMinusChecked) {
    EACH_ROW (j) {
      const long a = m->acc[j], b = m->operand[j], difference = WRAPPING(a, -, b);
      overflow |= BIT(((a ^ b) & (a ^ difference)) < 0, j);
      m->acc[j] = difference;
    }
  } else {
    EACH_ROW (j) {
      const long a = m->acc[j], b = m->operand[j], product = WRAPPING(a, *, b);
      overflow |= BIT(multiply_high_signed(a, b) != product >> 63, j);
      m->acc[j] = product;
    }
  }
  fail_rows(m, overflow & ~m->null, error);
}

INLINE void check_range(Machine* m, long least, long greatest, uint error) {
  Mask outside = 0;
  EACH_ROW (j) outside |= BIT((m->acc[j] < least) | (m->acc[j] > greatest), j);
  fail_rows(m, outside & ~m->null, error);
}

#if HAS_FP64
#define FLOAT_ARITHMETIC(m, function)                               \
  {                                                                 \
    const Mask counted = (m)->live & ~(m)->null;                    \
    Mask failed = 0;                                                \
    uint errors = 0;                                                \
    EACH_ROW (j) {                                                  \
      uint error = 0;                                               \
      (m)->acc[j] = function((m)->acc[j], (m)->operand[j], &error); \
      errors |= HAS(counted, j) ? error : 0;                        \
      failed |= BIT(error != 0, j);                                 \
    }                                                               \
    fail_rows(m, failed& counted, errors);                          \
  }
#endif

// Copies the accumulator and the operand to scratch tiles 0 and 1. A loop can index those at run
// time, so it need not be unrolled.
INLINE void spill_arguments(Machine* m) {
  EACH_ROW (j) scratch(m, 0)[j] = m->acc[j];
  EACH_ROW (j) scratch(m, 1)[j] = m->operand[j];
}

INLINE void call_function(Machine* m, uint function, int argument) {
  spill_arguments(m);
  __private long* a = scratch(m, 0);
  EACH_STORED_ROW_IN (j, m->live & ~m->null) {
    uint error = 0;
    a[j] = apply_function(function, argument, a[j], scratch(m, 1)[j], &error);
    if (error == kResultIsNull) {
      m->null |= BIT(1, j);
    } else if (error != 0) {
      fail_rows(m, BIT(1, j), error & ~kResultIsNull);
    }
  }
  EACH_ROW (j) m->acc[j] = a[j];
}

INLINE void call_math_function(Machine* m, uint function) {
  spill_arguments(m);
  __private long* a = scratch(m, 0);
  EACH_STORED_ROW_IN (j, m->live & ~m->null) {
    uint error = 0;
    a[j] = apply_math_function(function, a[j], scratch(m, 1)[j], &error);
    if (error != 0) fail_rows(m, BIT(1, j), error);
  }
  EACH_ROW (j) m->acc[j] = a[j];
}

// GREATEST or LEAST, which pass over a NULL.
INLINE void pick_extreme(Machine* m, Mask left_null, bool is_greatest) {
  EACH_ROW (j) {
    const long a = m->acc[j], b = m->operand[j];
    const long extreme = (a < b) == is_greatest ? b : a;
    m->acc[j] = HAS(left_null, j) ? b : HAS(m->operand_null, j) ? a : extreme;
  }
  m->null = left_null & m->operand_null;
}

INLINE Mask compare(Machine* m, uint comparison) {
  Mask truth = 0;
  switch (comparison & ~kNegated) {
    case kIfLess:
      EACH_ROW (j) truth |= BIT(m->acc[j] < m->operand[j], j);
      break;
    case kIfGreater:
      EACH_ROW (j) truth |= BIT(m->acc[j] > m->operand[j], j);
      break;
    default:
      EACH_ROW (j) truth |= BIT(m->acc[j] == m->operand[j], j);
  }
  return comparison & kNegated ? ~truth : truth;
}

// A whole tile is compared with each of this many values sooner than its rows search them.
#define MAX_COMPARED_VALUES 8

// IN, for `count` sorted values.
INLINE void is_among(Machine* m, uint start, uint count, uint flags) {
  // A cell has two words, of which the first is its value.
  const uint shift = flags & kListIsInCells ? 1 : 0;
  __global const long* sorted =
      (shift ? (__global const long*)m->constants : (__global const long*)m->code) +
      (start << shift);
  Mask found = 0;
  if (count <= MAX_COMPARED_VALUES) {
    for (uint i = 0; i < count; ++i) {
      const long value = sorted[i << shift];
      EACH_ROW (j) found |= BIT(m->acc[j] == value, j);
    }
  } else {
    __private long* values = scratch(m, 0);
    EACH_ROW (j) values[j] = m->acc[j];
    EACH_STORED_ROW_IN (j, m->live) {
      uint first = 0;
      for (uint left = count; left > 1; left -= left / 2) {
        first += sorted[first + (left / 2 << shift)] <= values[j] ? left / 2 << shift : 0;
      }
      found |= BIT(sorted[first] == values[j], j);
    }
  }
  if (flags & kListHasNull) m->null |= ~found;
  set_truth(m, found);
}

// AND or OR, in three-valued logic.
// `decisive` is the truth value that settles the result alone: false for AND, true for OR.
INLINE void logical_and_or(Machine* m, Mask left_null, bool decisive) {
  const Mask flip = decisive ? 0 : ~(Mask)0;
  const Mask settled = ((nonzero_rows(m->acc) ^ flip) & ~left_null) |
                       ((nonzero_rows(m->operand) ^ flip) & ~m->operand_null);
  m->null &= ~settled;
  set_truth(m, settled ^ flip);
}

INLINE Mask rows_with_truth(Machine* m, uint truths) {
  const Mask nonzero = nonzero_rows(m->acc);
  return (truths & kTrue ? nonzero & ~m->null : 0) | (truths & kFalse ? ~nonzero & ~m->null : 0) |
         (truths & kUnknown ? m->null : 0);
}

INLINE void keep_between(Machine* m, uint least_index, uint greatest_index, bool is_narrow) {
  const struct Cell least = use_constant(m, least_index);
  const struct Cell greatest = use_constant(m, greatest_index);
  Mask inside = 0;
  if (GROUP_SIZE > 1 && is_narrow) {
    // The host clamps the bounds of 32-bit values to 32 bits.
    const uint span = (uint)greatest.value - (uint)least.value;
    EACH_ROW (j) inside |= BIT((uint)m->acc[j] - (uint)least.value <= span, j);
  } else {
    const ulong span = WRAPPING(greatest.value, -, least.value);
    EACH_ROW (j) inside |= BIT((ulong)WRAPPING(m->acc[j], -, least.value) <= span, j);
  }
  const bool is_empty = least.is_null | greatest.is_null | (least.value > greatest.value);
  m->live &= is_empty ? 0 : inside & ~m->null;
}

#endif  // GPUAGG_KERNELS_VM_EXPRESSIONS_CL_
