#include "kernels/abi/row_error.h"
#include "server/base/status.h"
#include "server/plan/entries.h"
#include "server/result/statistics.h"
#include "server/scalar/numeric_powers.h"
#include "server/scalar/row_function.h"
#include "server/scalar/unconstrained.h"

namespace gpuagg::engine::result {
namespace {

// The limbs that a count takes, and so adds to a product.
constexpr int kCountLimbs = 2;

// Unpacks a sum that is a whole number of units of 10^-scale. Fails if it needs over `max_limbs`.
absl::Status UnpackSum(const Exact& sum, int scale, int display_scale, int max_limbs,
                       kernels::RoundingMode mode, Decimal& decimal) {
  const int size = 2 * sum.end_exponent();
  if (size > kernels::kMaxLimbs) return RowErrorStatus(kernels::kNumericOverflow);
  for (int i = 0; i < size; ++i) {
    const uint64_t word = i / 2 < sum.exponent ? 0 : sum.limbs[i / 2 - sum.exponent];
    decimal.magnitude.limbs[i] = static_cast<uint32_t>(word >> (i % 2 * 32));
  }
  decimal.magnitude.size = size;
  decimal.magnitude.overflowed = false;
  kernels::natural_trim(&decimal.magnitude);
  decimal.negative = sum.negative;
  decimal.scale = scale;
  kernels::decimal_round(&decimal, display_scale, mode);
  return decimal.magnitude.size <= max_limbs ? absl::OkStatus()
                                             : RowErrorStatus(kernels::kNumericOverflow);
}

// (count * squares - sum^2) / (count * divisor), left in `squares`.
void Variance(uint64_t count, uint64_t divisor, Decimal& sum, Decimal& squares) {
  Decimal factor;
  Unpack(count, 0, factor);
  kernels::decimal_multiply(&squares, &factor);
  factor = sum;
  factor.negative = !sum.negative;
  kernels::decimal_multiply(&sum, &factor);
  kernels::decimal_add(&squares, &sum);
  if (kernels::decimal_sign(&squares) <= 0) return Unpack(0, 0, squares);
  Unpack(Int128{count} * divisor, 0, factor);
  kernels::decimal_divide(&squares, &factor, false);
}

}  // namespace

absl::StatusOr<Value> NumericAggregate(AggregateKind kind, DataType summed, uint64_t count,
                                       const Total& sum, const Exact& squares) {
  using enum AggregateKind;
  const int scale = SumScaleOf(summed);
  const int display_scale = sum.display_scale;
  Decimal result;
  Decimal other;
  const bool is_spread = kind != kSum && kind != kAvg;
  // Only sums that version 1 stored as floats have digits to round off. Rounding the sum outwards
  // and the squares down keeps the variance of equal values at zero.
  const kernels::RoundingMode outwards =
      sum.finite.negative ? kernels::kRoundDown : kernels::kRoundUp;
  RETURN_IF_ERROR(UnpackSum(sum.finite, scale, display_scale,
                            kernels::kMaxLimbs / (is_spread ? 2 : 1),
                            is_spread ? outwards : kernels::kRoundHalfAway, result));
  if (kind == kAvg) {
    Unpack(count, 0, other);
    kernels::decimal_divide(&result, &other, false);
  }
  if (!is_spread) return Pack(result);

  const uint64_t divisor = kind == kVarSamp || kind == kStddevSamp ? count - 1 : count;
  if (divisor == 0) return Value();
  RETURN_IF_ERROR(UnpackSum(squares, 2 * scale, 2 * display_scale, kernels::kMaxLimbs - kCountLimbs,
                            kernels::kRoundDown, other));
  Variance(count, divisor, result, other);
  if (kind == kVarPop || kind == kVarSamp || other.magnitude.overflowed) return Pack(other);
  return RootAtScale(other, other.display_scale);
}

}  // namespace gpuagg::engine::result
