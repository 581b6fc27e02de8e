#include "server/result/value_sum.h"

#include <algorithm>
#include <cmath>

#include "kernels/abi/row_error.h"
#include "server/plan/entries.h"
#include "server/result/statistics.h"
#include "server/scalar/row_function.h"
#include "server/scalar/unconstrained.h"

namespace gpuagg::engine::result {
namespace {

// These hold the 76 digits before the point and the 108 after it that a kernel's term may have.
constexpr int kMostTermLimbs = 10;

uint32_t FlagOf(double non_finite) {
  if (std::isnan(non_finite)) return kernels::kSawNan;
  return non_finite > 0 ? kernels::kSawInfinity : kernels::kSawMinusInfinity;
}

// The numeric in units of 10^-kSumScale.
absl::StatusOr<Exact> TermOf(const Numeric& numeric, Workspace& workspace) {
  Decimal term;
  Unpack(numeric, term);
  if (term.scale > kSumScale) kernels::decimal_drop_zeros(&term);
  kernels::decimal_raise_scale(&term, kSumScale);
  const int size = term.magnitude.size;
  if (term.scale != kSumScale || term.magnitude.overflowed || size > 2 * kMostTermLimbs) {
    return RowErrorStatus(kernels::kNumericOverflow);
  }
  uint64_t digits[2 * kMostTermLimbs];
  std::copy_n(term.magnitude.limbs, size, digits);
  const Exact magnitude = workspace.FromDigits(digits, size, 0);
  return term.negative ? workspace.Subtract({}, magnitude) : magnitude;
}

}  // namespace

absl::Status ValueSum::Add(const Cell& value) {
  ++count_;
  if (type_.is_exact_number()) {
    integers_.low += static_cast<uint64_t>(value.number);
    integers_.high += value.number >> 64;
    return absl::OkStatus();
  }
  Workspace workspace;
  if (type_.is_unconstrained()) {
    const Numeric numeric = value.numeric();
    const absl::StatusOr<Exact> term = TermOf(numeric, workspace);
    if (!term.ok()) return term.status();
    AddWide(*term, workspace);
    wide_.display_scale = std::max(wide_.display_scale, kernels::display_scale_in(numeric.scales));
  } else if (const double number = FromOrdered(static_cast<int64_t>(value.number));
             std::isfinite(number)) {
    AddWide(workspace.FromFinite(number), workspace);
  } else {
    wide_.non_finite |= FlagOf(number);
  }
  return absl::OkStatus();
}

void ValueSum::AddWide(const Exact& term, Workspace& workspace) {
  wide_.finite = workspace.Add(wide_.finite, term);
  if (wide_.finite.limbs != limbs_) std::copy_n(wide_.finite.limbs, wide_.finite.size, limbs_);
  wide_.finite.limbs = limbs_;
}

Total ValueSum::total(Workspace& workspace) const {
  return type_.is_exact_number() ? Total{workspace.FromLongSum(integers_), 0, type_.scale} : wide_;
}

absl::StatusOr<Value> ValueSum::Finish(const Aggregate& aggregate) const {
  if (count_ == 0) return Value();
  if (aggregate.type.is_exact_number()) {
    const auto [low, high] = integers_.Carried();
    const Int128 sum = static_cast<Int128>(static_cast<UInt128>(high) << 64) | low;
    const bool fits = high == static_cast<int64_t>(high) && sum < kPowersOfTen[kMaxDigits] &&
                      sum > -kPowersOfTen[kMaxDigits];
    if (!fits) return OverflowError(aggregate.type);
    return Value(sum);
  }
  Workspace workspace;
  const Total sum = total(workspace);
  if (aggregate.type.is_unconstrained()) {
    return NumericAggregate(aggregate.kind, type_, count_, sum, {});
  }
  const uint64_t divisor = aggregate.kind == AggregateKind::kAvg ? count_ : 1;
  const Cell rounded = Average(divisor, sum, SumScaleOf(type_), workspace);
  if (!rounded.has_value()) return OverflowError(aggregate.type);
  return Value(FromOrdered(static_cast<int64_t>(rounded.number)));
}

}  // namespace gpuagg::engine::result
