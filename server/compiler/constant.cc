#include <algorithm>
#include <vector>

#include "kernels/abi/row_error.h"
#include "server/compiler/program.h"
#include "server/scalar/row_function.h"
#include "server/scalar/unconstrained.h"

namespace gpuagg::engine {
namespace {

constexpr kernels::Cell kNullCell{.value = 0, .is_null = 1, .error = 0};
constexpr Int128 kBeyondInt64 = Int128{1} << 64;

// Floor and ceiling of number * 10^places; far beyond int64, only the sign is kept.
ValueRange Rescaled(Int128 number, int places) {
  if (places >= 0) {
    for (; places > 0; --places) number = std::clamp(number, -kBeyondInt64, kBeyondInt64) * 10;
    return {number, number};
  }
  const Int128 divisor = PowerOfTen(-places);
  const Int128 quotient = number / divisor;
  const Int128 rest = number % divisor;
  return {quotient - (rest < 0 ? 1 : 0), quotient + (rest > 0 ? 1 : 0)};
}

// Floor and ceiling of an unconstrained numeric, in units of 10^-scale.
ValueRange Rescaled(const Numeric& number, int scale) {
  const auto rounded = [&](kernels::RoundingMode mode) {
    Decimal decimal;
    Unpack(number, decimal);
    kernels::decimal_round(&decimal, scale, mode);
    kernels::decimal_raise_scale(&decimal, scale);
    const bool is_beyond = decimal.magnitude.size > 2 || decimal.magnitude.overflowed;
    const Int128 magnitude =
        is_beyond ? kBeyondInt64 : kernels::natural_word(&decimal.magnitude, 0);
    return decimal.negative ? -magnitude : magnitude;
  };
  return {rounded(kernels::kRoundDown), rounded(kernels::kRoundUp)};
}

// REQUIRES: no cell is NULL or has an error.
void SortPairs(std::span<kernels::Cell> cells) {
  std::vector<Int128> values;
  for (size_t i = 0; i < cells.size(); i += 2) {
    values.push_back(Int128{cells[i + 1].value} << 64 | static_cast<uint64_t>(cells[i].value));
  }
  std::ranges::sort(values);
  for (size_t i = 0; i < cells.size(); ++i) {
    cells[i].value = WordOf(values[i / 2], static_cast<int>(i % 2));
  }
}

}  // namespace

absl::StatusOr<kernels::Cell> CellOf(const Value& value, DataType type) {
  if (IsNull(value)) return kNullCell;
  const Int128 number = OrderedNumber(value);
  if (!RangeOfType(type).Contains({number, number}) || number != static_cast<int64_t>(number)) {
    return RowErrorStatus(kernels::kNumericOverflow);
  }
  return kernels::Cell{.value = static_cast<int64_t>(number)};
}

absl::StatusOr<kernels::Cell> CellOf(const Value& value, const Constant& constant) {
  using enum Constant::Role;
  if (constant.role == kValue || IsNull(value)) return CellOf(value, constant.expr.type);
  const auto* numeric = std::get_if<Numeric>(&value);
  const auto [floor, ceiling] =
      numeric != nullptr
          ? Rescaled(*numeric, constant.scale)
          : Rescaled(OrderedNumber(value), constant.scale - constant.expr.type.scale);
  ValueRange kept = constant.range;
  const bool is_lower = constant.role == kAtLeast || constant.role == kAbove;
  if (is_lower) {
    kept.least = std::max(kept.least, constant.role == kAtLeast ? ceiling : floor + 1);
  } else {
    kept.greatest = std::min(kept.greatest, constant.role == kAtMost ? floor : ceiling - 1);
  }
  if (kept.least > kept.greatest) return kNullCell;
  return kernels::Cell{.value = static_cast<int64_t>(is_lower ? kept.least : kept.greatest)};
}

kernels::Cell CellOfText(absl::string_view text, Constant::Role role,
                         std::span<const absl::string_view> texts) {
  using enum Constant::Role;
  if (role == kValue) {
    const auto found = std::ranges::lower_bound(texts, text);
    return {.value = found != texts.end() && *found == text ? found - texts.begin() : -1};
  }
  const auto next = role == kAtLeast || role == kBelow ? std::ranges::lower_bound(texts, text)
                                                       : std::ranges::upper_bound(texts, text);
  return {.value = next - texts.begin() - (role == kAtLeast || role == kAbove ? 0 : 1)};
}

void SortLists(const Program& program, std::span<kernels::Cell> cells) {
  for (const CellList& list : program.lists) {
    const std::span members = cells.subspan(list.first, list.count);
    if (list.has_pairs) {
      SortPairs(members);
    } else if (!std::ranges::is_sorted(members, {}, &kernels::Cell::value)) {
      std::ranges::sort(members, {}, &kernels::Cell::value);
    }
  }
}

}  // namespace gpuagg::engine
