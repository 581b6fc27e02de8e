#include "server/result/states.h"

#include <bit>

#include "server/result/texts.h"

namespace gpuagg::engine::result {
namespace {

// Enough for a group whose own values span some twenty orders of magnitude.
constexpr int kInlineLimbs = 3;
constexpr int kInlineFloatProductLimbs = 5;

}  // namespace

StateSlot StateSlot::For(const State& state, int word) {
  const DataType type = state.args.empty() ? DataType() : state.args[0].type;
  switch (state.kind) {
    case StateKind::kCount:
      break;
    case StateKind::kSum:
      if (type.is_float()) return {StateForm::kWideSum, word, 1 + kInlineLimbs};
      return {StateForm::kIntegerSum, word, 2};
    case StateKind::kSumOfProducts:
      return {StateForm::kWideSum, word,
              1 + (type.is_float() ? kInlineFloatProductLimbs : kInlineLimbs)};
    case StateKind::kMin:
      return {type.is_text() ? StateForm::kLeastText : StateForm::kExtreme, word, 1};
    case StateKind::kMax:
      return {type.is_text() ? StateForm::kGreatestText : StateForm::kExtreme, word, 1};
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
  StoreWide({sum, before.non_finite | term.non_finite}, spilled_capacity, state);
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
