#include "server/result/states.h"

#include <algorithm>

#include "server/result/texts.h"

namespace gpuagg::engine::result {
namespace {

// Enough for a group whose own values span some twenty orders of magnitude.
constexpr int kInlineLimbs = 3;
constexpr int kInlineFloatProductLimbs = 5;
constexpr int kInlineUnconstrainedLimbs = 7;

StateSlot ExtremeSlot(DataType type, bool is_min, int word) {
  using enum StateForm;
  if (type.is_text()) return {is_min ? kLeastText : kGreatestText, word, 1};
  if (type.is_unconstrained()) {
    return {is_min ? kLeastNumeric : kGreatestNumeric, word, 1 + kernels::kNumericWords};
  }
  return type.is_wide() ? StateSlot{kWideExtreme, word, 2} : StateSlot{kExtreme, word, 1};
}

}  // namespace

StateSlot StateSlot::For(const State& state, int word) {
  const DataType type = state.args.empty() ? DataType() : state.args[0].type;
  switch (state.kind) {
    case StateKind::kCount:
      break;
    case StateKind::kSum:
      if (type.is_float()) return {StateForm::kWideSum, word, 1 + kInlineLimbs};
      if (type.is_unconstrained())
        return {StateForm::kWideSum, word, 1 + kInlineUnconstrainedLimbs};
      if (type.is_wide()) return {StateForm::kLongSum, word, 4};
      return {StateForm::kIntegerSum, word, 2};
    case StateKind::kSumOfProducts:
      return {StateForm::kWideSum, word,
              1 + (type.is_float() ? kInlineFloatProductLimbs : kInlineLimbs)};
    case StateKind::kMin:
    case StateKind::kMax:
      return ExtremeSlot(type, state.kind == StateKind::kMin, word);
    case StateKind::kBitAnd:
    case StateKind::kBitOr:
      return {StateForm::kBitUnion, word, 1};
    case StateKind::kBitXor:
      return {StateForm::kBitParity, word, 1};
  }
  return {StateForm::kCount, word, 1};
}

Cell StateSlot::Text(const uint64_t* record) const {
  return record[word] == 0 ? Cell::Null() : Cell::Text(TextAt(record[word]));
}

Cell StateSlot::WideExtreme(StateKind kind, const uint64_t* record) const {
  if (form == StateForm::kWideExtreme) {
    const UInt128 stored = IntegerSum(record);
    return stored == 0 ? Cell::Null() : Cell::Number(static_cast<Int128>(stored ^ WideMask(kind)));
  }
  if (record[word] == 0) return Cell::Null();
  const uint64_t scales = record[word + kernels::kNumericWords];
  return Cell::Unconstrained(record + word + 1, kernels::display_scale_in(scales));
}

void StateSlot::MergeWideExtreme(StateKind kind, const Cell& value, uint64_t* record) const {
  if (form == StateForm::kWideExtreme) {
    const UInt128 best = std::max<UInt128>(IntegerSum(record), value.number ^ WideMask(kind));
    std::memcpy(record + word, &best, sizeof best);
    return;
  }
  const Numeric candidate = value.numeric();
  if (const Cell kept = WideExtreme(kind, record); kept.has_value()) {
    const Numeric best = kept.numeric();
    const int order = CompareNumerics(candidate, best);
    // Of equal values the one with more places wins, so that the order of rows cannot matter.
    const bool wins = order == 0 ? kernels::display_scale_in(candidate.scales) >
                                       kernels::display_scale_in(best.scales)
                                 : (order < 0) == (kind == StateKind::kMin);
    if (!wins) return;
  }
  record[word] = 1;
  std::memcpy(record + word + 1, &candidate, sizeof candidate);
}

bool StateSlot::Merge(StateKind kind, const uint64_t* other, uint64_t* record, Arena& arena) const {
  if (is_text()) return other[word] == 0 || MergeText(TextAt(other[word]), record, arena);
  if (form == StateForm::kWideSum) {
    Workspace workspace;
    return AddWide(Sum(other, workspace), record, arena);
  }
  if (form == StateForm::kIntegerSum) {
    AddInteger(IntegerSum(other), record);
  } else if (form == StateForm::kLongSum) {
    AddLong(Long(other), record);
  } else if (!is_wide_extreme()) {
    MergeWord(other[word], record);
  } else if (const Cell extreme = WideExtreme(kind, other); extreme.has_value()) {
    MergeWideExtreme(kind, extreme, record);
  }
  return true;
}

bool StateSlot::AddToWide(const Total& term, uint64_t* record, Arena& arena) const {
  uint64_t* state = record + word;
  Workspace workspace;
  const Total before = Sum(record, workspace);
  const Exact sum = workspace.Add(before.finite, term.finite);
  int spilled_capacity = std::bit_cast<WideHeader>(state[0]).spilled_capacity;
  if (sum.size >= words && sum.size > spilled_capacity) {
    spilled_capacity = static_cast<int>(std::bit_ceil(static_cast<unsigned>(sum.size)));
    uint64_t* spilled = arena.Allocate(spilled_capacity);
    if (spilled == nullptr) return false;
    state[1] = std::bit_cast<uint64_t>(spilled);
  }
  StoreWide({sum, before.non_finite | term.non_finite,
             std::max(before.display_scale, term.display_scale)},
            spilled_capacity, state);
  return true;
}

bool StateSlot::MergeText(absl::string_view text, uint64_t* record, Arena& arena) const {
  uint64_t& state = record[word];
  if (state != 0) {
    const int order = text.compare(TextAt(state));
    if (form == StateForm::kLeastText ? order >= 0 : order <= 0) return true;
  }
  return StoreText(text, arena, state);
}

}  // namespace gpuagg::engine::result
