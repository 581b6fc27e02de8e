#include "server/scalar/unconstrained.h"

#include <array>
#include <bit>
#include <cstring>

#include "kernels/functions/numeric_functions.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine {
namespace {

using kernels::kNumericWords;
using Words = std::array<int64_t, kNumericWords>;

// The slot for a host value of this type. The host holds every fixed-scale numeric in two words.
kernels::NumberSlot SlotFor(DataType type, uint32_t temporary) {
  return {temporary, FormOf(type, type.is_numeric()),
          type.is_unconstrained() ? int32_t{kernels::kMantissaWords} : type.scale};
}

constexpr kernels::NumberSlot kFullWidthSlot{0, kernels::kUnconstrainedForm,
                                             kernels::kMantissaWords};

void StoreWords(const Value& value, int64_t* words) {
  if (const auto* numeric = std::get_if<Numeric>(&value)) {
    std::memcpy(words, numeric, sizeof *numeric);
    return;
  }
  words[0] = WordOf(value, 0);
  words[1] = WordOf(value, 1);
}

}  // namespace

void Unpack(const Value& value, DataType type, Decimal& decimal) {
  if (const auto* numeric = std::get_if<Numeric>(&value)) return Unpack(*numeric, decimal);
  Unpack(std::get<Int128>(value), type.scale, decimal);
}

void Unpack(Int128 digits, int scale, Decimal& decimal) {
  const auto words = std::bit_cast<std::array<int64_t, 2>>(digits);
  kernels::unpack_exact(&decimal, words.data(), 1,
                        kernels::pack_slot({0, kernels::kWideForm, scale}));
}

void Unpack(const Numeric& numeric, Decimal& decimal) {
  const auto words = std::bit_cast<Words>(numeric);
  kernels::unpack_exact(&decimal, words.data(), 1, kernels::pack_slot(kFullWidthSlot));
}

absl::StatusOr<Numeric> Pack(Decimal& decimal) {
  Words words;
  const uint32_t errors = kernels::pack_exact(&decimal, words.data(), 1, kFullWidthSlot, 0);
  if (errors != 0) return RowErrorStatus(errors);
  return std::bit_cast<Numeric>(words);
}

int CompareNumerics(const Numeric& a, const Numeric& b) {
  Decimal left;
  Decimal right;
  Unpack(a, left);
  Unpack(b, right);
  return kernels::decimal_compare(&left, &right);
}

absl::StatusOr<Value> ApplyNumericFunction(const Expr& expr, const Value& a, const Value& b) {
  std::array<int64_t, 2 * kNumericWords> words;
  StoreWords(a, words.data());
  StoreWords(b, words.data() + kNumericWords);
  const NumericCall call =
      NumericCallFor(expr, SlotFor(expr.args.front().type, 0),
                     SlotFor(expr.args.back().type, kNumericWords), SlotFor(expr.type, 0));
  const uint32_t errors = kernels::apply_numeric_function(
      call.function, kernels::pack_operands(call.operands), words.data(), 1);
  if (errors != 0) return RowErrorStatus(errors);

  if (expr.type.is_float()) return Value(FromOrdered(words[0]));
  if (expr.type.is_numeric()) return Value(std::bit_cast<Int128>(std::array{words[0], words[1]}));
  if (!expr.type.is_unconstrained()) return Value(Int128{words[0]});
  Words result;
  std::copy_n(words.begin(), result.size(), result.begin());
  return Value(std::bit_cast<Numeric>(result));
}

Int128 ListKeyOf(const Numeric& numeric) {
  auto words = std::bit_cast<Words>(numeric);
  const kernels::NumberSlot key{0, kernels::kWideForm, kernels::kListScale};
  kernels::apply_numeric_function(
      kernels::kNumericListKey,
      kernels::pack_operands({kFullWidthSlot, kFullWidthSlot, key, kMaxDigits, 0}), words.data(),
      1);
  return std::bit_cast<Int128>(std::array{words[0], words[1]});
}

int64_t WordOf(const Value& value, int index) {
  if (const auto* numeric = std::get_if<Numeric>(&value)) {
    return std::bit_cast<Words>(*numeric)[index];
  }
  return static_cast<int64_t>(OrderedNumber(value) >> (index == 0 ? 0 : 64));
}

}  // namespace gpuagg::engine
