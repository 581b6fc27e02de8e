#include "server/result/encoding.h"

#include "kernels/abi/entry.h"
#include "server/data/interval.h"
#include "server/data/types.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine::result {

void PutValue(const Cell& cell, DataType type, std::string& out) {
  if (type.is_text()) return PutText(cell.text(), out);
  if (type.is_unconstrained()) return PutText(FormatValue(cell.numeric(), type), out);
  PutSigned(cell.number, out);
}

void PutWideSum(const Total& sum, const State& state, std::string& out) {
  PutUnsigned(state.args[0].type.is_unconstrained() ? sum.display_scale : sum.non_finite, out);
  PutUnsigned(2 * sum.finite.size + (sum.finite.negative ? 1 : 0), out);
  PutSigned(sum.finite.exponent, out);
  for (int i = 0; i < sum.finite.size; ++i) PutWord(sum.finite.limbs[i], out);
}

bool IsValueOf(DataType type, Int128 value) {
  if (type.id == TypeId::kInterval) {
    const IntervalParts parts = PartsOfInterval(value);
    return IntervalValue(parts.months, parts.days, parts.micros) == value;
  }
  if (type.is_numeric() || type.id == TypeId::kTime || type.id == TypeId::kUuid)
    return RangeOfType(type).Contains({value, value});
  const auto narrow = static_cast<int64_t>(value);
  if (narrow != value) return false;
  if (type.id == TypeId::kBool) return narrow == 0 || narrow == 1;
  if (type.is_float()) {
    const double real = FromOrdered(narrow);
    return ToOrdered(type.id == TypeId::kFloat4 ? static_cast<float>(real) : real) == narrow;
  }
  const int unused_bits = 64 - 8 * ValueBytes(type);
  return narrow << unused_bits >> unused_bits == narrow;
}

int MostLimbs(const State& state) {
  const int factors = static_cast<int>(state.args.size());
  const DataType type = state.args[0].type;
  return type.is_float() || type.is_unconstrained() ? kMaxSumExponent * factors : 2 * factors + 1;
}

Cell Decoder::ReadValue(DataType type, Value& storage) {
  if (type.is_text()) return Cell::Text(Text());
  if (!type.is_unconstrained()) {
    const Int128 number = Signed();
    return Cell::Number(Require(IsValueOf(type, number)) ? number : 0);
  }
  // Parsing leaves a Numeric without trailing zeros, as keys need.
  absl::StatusOr<Value> value = ParseValue(Text(), type);
  storage = Require(value.ok()) ? *std::move(value) : *ParseValue("0", type);
  return CellViewing(storage);
}

Total Decoder::WideSum(const State& state, SumLimbs& limbs) {
  constexpr uint64_t kAllFlags =
      kernels::kSawNan | kernels::kSawInfinity | kernels::kSawMinusInfinity;
  const DataType type = state.args[0].type;
  const int highest = MostLimbs(state);
  const int lowest = type.is_float() ? -highest : 0;
  Total total;
  if (type.is_unconstrained()) {
    total.display_scale = static_cast<int>(Unsigned(2 * kernels::kMaxDisplayScale));
  } else {
    total.non_finite = Unsigned(state.kind == StateKind::kSum ? kAllFlags : 0);
  }
  const uint64_t size_and_sign = Unsigned(2 * (highest - lowest) + 1);
  const auto size = static_cast<int>(size_and_sign / 2);
  const Int128 exponent = Signed();
  if (!Require(exponent >= lowest && exponent <= highest - size)) return {};
  for (int i = 0; i < size; ++i) limbs[i] = Word();
  total.finite = Exact::Trimmed(limbs, size, static_cast<int>(exponent), size_and_sign % 2 != 0);
  return total;
}

}  // namespace gpuagg::engine::result
