#pragma once

#include <cstdint>
#include <vector>

#include "server/compiler/inputs.h"
#include "server/compiler/ranges.h"
#include "server/compiler/scan_stats.h"
#include "server/plan/expression.h"

namespace gpuagg::engine {

// An expression, with what can be proved of it for every live row.
struct Node {
  enum class Kind : uint8_t {
    kInput,
    kConstant,  // reads no row, so the host evaluates it
    kPosition,
    kRescaled,  // args[0] times 10^rescale_digits, saturating: only good for comparing
    kOperator,
  };

  Kind kind = Kind::kOperator;
  const Expr* expr = nullptr;
  std::vector<Node> args;
  int input = 0;
  int rescale_digits = 0;

  ValueRange range;
  DigitBounds digits;  // in place of `range`, for an unconstrained numeric
  // Its operator works on temporaries, since the result or an argument needs more than one word.
  bool works_in_slots = false;
  bool may_be_null = true;
  bool may_fail = false;      // itself or below
  bool may_overflow = false;  // its int64
  bool may_leave_type = false;
  int temporaries = 0;  // roughly, to choose which argument goes first

  // Whether it needs more than one word. The range decides that, and not the type's precision.
  // The two ends of an int64 count as wide, since a state of one word stores either as it does
  // none.
  bool is_wide() const {
    return expr->type.is_unconstrained() ||
           (expr->type.is_wide() && range.magnitude() >= ValueRange().greatest);
  }
  // The temporaries that its value takes.
  int words() const;
  // Whether an instruction can take it as its operand.
  bool is_operand() const {
    return kind != Kind::kOperator && kind != Kind::kRescaled && !may_leave_type && !is_wide();
  }
  // For a number of any type.
  DigitBounds digit_bounds() const;
  // The bits of a wide node's mantissa, with its sign.
  int mantissa_bits() const;
};

// The node points into `expr`.
Node Analyze(const Expr& expr, const ScanInputs& inputs, const ScanStats& stats);

// Whether the operator is plain int64 arithmetic, which needs no row function.
bool IsIntegerArithmetic(const Expr& expr);

bool IsComparison(Op op);

}  // namespace gpuagg::engine
