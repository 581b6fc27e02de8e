#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/strings/string_view.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/exact.h"
#include "server/result/memory.h"

// States as the host keeps them. All are empty when their words are zero.

namespace gpuagg::engine::result {

enum class StateForm : uint8_t {
  kCount,
  kIntegerSum,  // an Int128, which holds the sum of as many int64s as a count can count
  kLongSum,     // a LongSum, of wide numerics
  // Of floats, products or unconstrained numerics. A header, then the limbs that this group needs,
  // wherever in the range of exponents they lie; or, if they are too many, their address in an
  // arena.
  kWideSum,
  // One word, stored as on a device: see StateMask().
  kExtreme,
  kBitUnion,
  kBitParity,
  // One word: see texts.h.
  kLeastText,
  kGreatestText,
  // A UInt128 that merges as a maximum: a wide numeric XOR WideMask().
  kWideExtreme,
  // A word that is 1 unless the state is empty, then a Numeric.
  kLeastNumeric,
  kGreatestNumeric,
};

inline bool IsSum(const State& state) {
  return state.kind == StateKind::kSum || state.kind == StateKind::kSumOfProducts;
}

// Like StateMask(), for a wide numeric. None is near enough an Int128's ends to be stored as zero.
constexpr UInt128 WideMask(StateKind kind) {
  return kind == StateKind::kMin ? kGreatestInt128 : ~UInt128{kGreatestInt128};
}

struct WideHeader {
  int64_t exponent : 12;
  int64_t size : 12;
  int64_t spilled_capacity : 12;  // 0 while the limbs are inline
  int64_t negative : 4;
  int64_t non_finite : 8;
  int64_t display_scale : 16;
};

// Where a state lies in its group's record, and how to read it and merge into it.
class StateSlot {
 public:
  static StateSlot For(const State& state, int word);

  Int128 IntegerSum(const uint64_t* record) const {
    Int128 sum;
    std::memcpy(&sum, record + word, sizeof sum);
    return sum;
  }
  bool is_short_sum() const { return form == StateForm::kIntegerSum; }
  LongSum Long(const uint64_t* record) const {
    LongSum sum;
    std::memcpy(static_cast<void*>(&sum), record + word, sizeof sum);
    return sum;
  }
  Total Sum(const uint64_t* record, Workspace& workspace) const {
    if (form == StateForm::kLongSum) return {workspace.FromLongSum(Long(record))};
    if (form == StateForm::kIntegerSum) return {workspace.FromInteger(IntegerSum(record))};
    const uint64_t* state = record + word;
    const auto header = std::bit_cast<WideHeader>(state[0]);
    return {{LimbsOf(state, header.spilled_capacity), static_cast<int>(header.size),
             static_cast<int>(header.exponent), header.negative != 0},
            static_cast<uint32_t>(header.non_finite),
            static_cast<int>(header.display_scale)};
  }
  // Gives no ShortSum, since the limbs of a record are as quick to round.
  static ShortSum ShortFloatSum(const uint64_t* /*record*/) { return {}; }
  Cell Text(const uint64_t* record) const;
  // For a min or max of numerics whose type needs more than a word. NULL if it is empty.
  Cell WideExtreme(StateKind kind, const uint64_t* record) const;

  void AddInteger(UInt128 term, uint64_t* record) const {
    term += IntegerSum(record);
    std::memcpy(record + word, &term, sizeof term);
  }
  void AddLong(LongSum term, uint64_t* record) const {
    AddInteger(term.low, record);
    AddInteger(term.high, record + 2);
  }
  [[nodiscard]] bool AddWide(const Total& term, uint64_t* record, Arena& arena) const {
    if (record[word] != 0 || term.finite.size >= words) return AddToWide(term, record, arena);
    StoreWide(term, 0, record + word);
    return true;
  }
  [[nodiscard]] bool MergeText(absl::string_view text, uint64_t* record, Arena& arena) const;
  void MergeWideExtreme(StateKind kind, const Cell& value, uint64_t* record) const;
  // Merges in the same state of another record.
  [[nodiscard]] bool Merge(StateKind kind, const uint64_t* other, uint64_t* record,
                           Arena& arena) const;
  // REQUIRES: the form is one word that holds a number.
  void MergeWord(uint64_t other, uint64_t* record) const {
    uint64_t& state = record[word];
    if (form == StateForm::kCount) {
      state += other;
    } else if (form == StateForm::kExtreme) {
      state = state < other ? other : state;
    } else {
      state = form == StateForm::kBitUnion ? state | other : state ^ other;
    }
  }

  bool is_text() const { return form == StateForm::kLeastText || form == StateForm::kGreatestText; }
  bool is_wide_extreme() const { return form >= StateForm::kWideExtreme; }

  StateForm form;
  int word;
  int words;

 private:
  template <typename Word>
  static Word* LimbsOf(Word* state, int spilled_capacity) {
    return spilled_capacity == 0 ? state + 1 : std::bit_cast<Word*>(state[1]);
  }

  static void StoreWide(const Total& total, int spilled_capacity, uint64_t* state) {
    const Exact& sum = total.finite;
    uint64_t* limbs = LimbsOf(state, spilled_capacity);
    for (int i = 0; i < sum.size; ++i) limbs[i] = sum.limbs[i];
    state[0] =
        std::bit_cast<uint64_t>(WideHeader{sum.exponent, sum.size, spilled_capacity, sum.negative,
                                           total.non_finite, total.display_scale});
  }

  [[nodiscard]] bool AddToWide(const Total& term, uint64_t* record, Arena& arena) const;
};

}  // namespace gpuagg::engine::result
