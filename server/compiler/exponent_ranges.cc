#include <algorithm>
#include <cstdlib>
#include <limits>

#include "server/compiler/scan_stats.h"
#include "server/data/value.h"

namespace gpuagg::engine {
namespace {

constexpr int kDigitBits = 32;

// The power of two of the lowest bit of a float's mantissa.
int ExponentOf(int64_t ordered) {
  return std::max(static_cast<int>(std::abs(ordered) >> 52), 1) - 1075;
}

}  // namespace

bool HasExponentRange(const State& state) {
  return (state.kind == StateKind::kSum || state.kind == StateKind::kSumOfProducts) &&
         state.args[0].type.is_float();
}

// These put a digit's start at 2^-68, so that the terms of everyday magnitudes, from 2^-16 to 2^16,
// all start in the same digit.
ExponentRange DefaultExponents(StateKind kind) {
  return kind == StateKind::kSum ? ExponentRange{-132, 7} : ExponentRange{-200, 10};
}

ExponentRange FullExponents(StateKind kind) {
  const int64_t least = ToOrdered(std::numeric_limits<double>::denorm_min());
  const int64_t greatest = ToOrdered(std::numeric_limits<double>::max());
  return NarrowestExponents(kind, {0, least, least}, {0, greatest, greatest});
}

ExponentRange NarrowestExponents(StateKind kind, const Outlier& least, const Outlier& greatest) {
  constexpr int kAboveEveryTerm = 128 * kDigitBits;
  const int above = DefaultExponents(kind).low_exponent + kAboveEveryTerm;
  return Widened({Widened({above, 0}, kind, least).low_exponent, 0}, kind, greatest);
}

ExponentRange Widened(ExponentRange range, StateKind kind, const Outlier& outlier) {
  const bool is_product = kind == StateKind::kSumOfProducts;
  const int exponent = ExponentOf(outlier.first) + (is_product ? ExponentOf(outlier.second) : 0);
  while (exponent < range.low_exponent) {
    range.low_exponent -= kDigitBits;
    ++range.digits;
  }
  const int digits_per_term = is_product ? 5 : 3;
  range.digits =
      std::max(range.digits, (exponent - range.low_exponent) / kDigitBits + digits_per_term);
  return range;
}

}  // namespace gpuagg::engine
