#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/compiler/inputs.h"
#include "server/compiler/program.h"
#include "server/compiler/ranges.h"
#include "server/compiler/scan_stats.h"
#include "server/plan/expression.h"
#include "server/scalar/functions.h"

namespace gpuagg::engine {

// An expression, with what the stats prove of it for every row that the filters have left.
struct Node {
  enum class Kind : uint8_t {
    kInput,     // if it is joined, `args` are what it is loaded for: see Input::is_joined
    kConstant,  // reads no row, so the host evaluates it
    kPosition,
    kRescaled,  // args[0] times 10^rescale_digits; it saturates, so it can only be compared
    kOperator,
    kStringRead,  // see string_reads.h; in `args`, codes take the place of a column
  };

  Kind kind = Kind::kOperator;
  const Expr* expr = nullptr;
  std::vector<Node> args;
  int input = 0;
  int rescale_digits = 0;
  int domain = kNoDomain;
  // A text constant that is compared by order stands for the nearest text of its domain.
  Constant::Role role = Constant::Role::kValue;
  // Whether it is a bare column that the kernel holds as it is stored; text, as its own codes.
  bool is_stored_column = false;

  ValueRange range;
  int64_t step = 1;  // every value is the least plus a multiple of this: see time_buckets.h
  // If `divisor` is not 0, the value is the least plus step * ((args[0] - origin) / divisor), and
  // neither the operator nor any other argument is evaluated.
  int64_t divisor = 0;
  int64_t origin = 0;
  DigitBounds digits;          // in place of `range`, for an unconstrained numeric
  bool is_row_column = false;  // of a join
  // Whether its operator is a numeric function, which works on slots of several temporaries.
  bool works_in_slots = false;
  // Not 0 if it or an argument is a kStringRead: see StringCosts.
  uint64_t string_cost = 0;
  bool may_be_null = true;
  bool may_fail = false;        // it or one of its arguments may raise an error
  bool may_overflow = false;    // its result may not fit an int64
  bool may_leave_type = false;  // its result may not fit its SQL type
  int temporaries = 0;          // about how many it needs, to choose which argument goes first

  // Whether it needs more than one word. The range decides that, and not the type's precision. The
  // least and greatest int64 count as wide, since a one-word min or max stores them as "no value".
  bool is_wide() const {
    return expr->type.is_unconstrained() || expr->type.is_word_pair() ||
           (expr->type.is_wide() && range.magnitude() >= ValueRange().greatest);
  }
  // The temporaries that its value takes.
  int words() const;
  // Whether an instruction can take it as its operand.
  bool is_operand() const {
    return kind <= Kind::kPosition && args.empty() && !may_leave_type && !is_wide();
  }
  // REQUIRES: it is a number, of any type.
  DigitBounds digit_bounds() const;
  // The bits of a wide node's mantissa, with its sign.
  int mantissa_bits() const;
};

// REQUIRES: the node is a kConstant.
inline Constant ConstantOf(const Node& node) {
  return {.expr = *node.expr, .role = node.role, .domain = node.domain};
}

// REQUIRES: `expr` outlives the node, which points into it.
Node Analyze(const Expr& expr, const ScanInputs& inputs, const ScanStats& stats);
std::vector<Node> AnalyzeAll(std::span<const Expr> exprs, const ScanInputs& inputs,
                             const ScanStats& stats);

// Whether the operator is plain int64 arithmetic, which needs no row function.
bool IsIntegerArithmetic(const Expr& expr);

// Whether it subtracts timestamps that are known to be finite, and near enough not to overflow.
bool IsPlainDifference(const Node& node);

}  // namespace gpuagg::engine
