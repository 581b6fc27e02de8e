#include "server/result/states.h"

#include <bit>

#include "server/result/texts.h"

namespace gpuagg::engine::result {
namespace {

// Enough for a group whose own values span some twenty orders of magnitude.
constexpr int kInlineLimbs = 3;
constexpr int kInlineFloatProductLimbs = 5;

struct WideHeader {
  int16_t exponent;
  uint16_t size;
  uint16_t spilled_capacity;  // 0 while the limbs are inline
  bool negative;
  uint8_t non_finite;
};

template <typename Word>
Word* LimbsOf(Word* state, WideHeader header) {
  return header.spilled_capacity == 0 ? state + 1 : std::bit_cast<Word*>(state[1]);
}

Total ReadWide(const uint64_t* state) {
  const auto header = std::bit_cast<WideHeader>(state[0]);
  return {{LimbsOf(state, header), header.size, header.exponent, header.negative},
          header.non_finite};
}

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

Total StateSlot::Sum(const uint64_t* record, Workspace& workspace) const {
  if (form == StateForm::kIntegerSum) return {workspace.FromInteger(IntegerSum(record))};
  return ReadWide(record + word);
}

Cell StateSlot::Text(const uint64_t* record) const {
  return record[word] == 0 ? Cell::Null() : Cell::Text(TextAt(record[word]));
}

bool StateSlot::AddWide(const Total& term, uint64_t* record, Arena& arena) const {
  uint64_t* state = record + word;
  auto header = std::bit_cast<WideHeader>(state[0]);
  header.non_finite |= term.non_finite;
  if (!term.finite.is_zero()) {
    Workspace workspace;
    const Exact sum =
        header.size == 0 ? term.finite : workspace.Add(ReadWide(state).finite, term.finite);
    if (sum.size >= words && sum.size > header.spilled_capacity) {
      header.spilled_capacity = std::bit_ceil(static_cast<uint16_t>(sum.size));
      uint64_t* spilled = arena.Allocate(header.spilled_capacity);
      if (spilled == nullptr) return false;
      state[1] = std::bit_cast<uint64_t>(spilled);
    }
    uint64_t* limbs = LimbsOf(state, header);
    for (int i = 0; i < sum.size; ++i) limbs[i] = sum.limbs[i];
    header.exponent = static_cast<int16_t>(sum.exponent);
    header.size = sum.size;
    header.negative = sum.negative;
  }
  state[0] = std::bit_cast<uint64_t>(header);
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
