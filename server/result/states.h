#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/strings/string_view.h"
#include "server/core/plan.h"
#include "server/result/cell.h"
#include "server/result/exact.h"
#include "server/result/memory.h"

// States as the host keeps them. All are empty when their words are zero.

namespace gpuagg::engine::result {

enum class StateForm : uint8_t {
  kCount,
  kIntegerSum,  // an Int128, which holds the sum of as many int64s as a count can count
  // Of floats or products. A header, then the limbs that this group needs, wherever in the range of
  // exponents they lie; or, if they are too many, their address in an arena.
  kWideSum,
  // One word, stored as on a device: see StateMask().
  kExtreme,
  kBitUnion,
  kBitParity,
  // One word: see texts.h.
  kLeastText,
  kGreatestText,
};

struct WideHeader {
  int64_t exponent : 16;
  int64_t size : 16;
  int64_t spilled_capacity : 16;  // 0 while the limbs are inline
  int64_t negative : 8;
  int64_t non_finite : 8;
};

// Where a state lies in its group's record. To read one, see StateReader in finalize.h.
class StateSlot {
 public:
  static StateSlot For(const State& state, int word);

  Int128 IntegerSum(const uint64_t* record) const {
    Int128 sum;
    std::memcpy(&sum, record + word, sizeof sum);
    return sum;
  }
  Total Sum(const uint64_t* record, Workspace& workspace) const {
    if (form == StateForm::kIntegerSum) return {workspace.FromInteger(IntegerSum(record))};
    const uint64_t* state = record + word;
    const auto header = std::bit_cast<WideHeader>(state[0]);
    return {{LimbsOf(state, header.spilled_capacity), static_cast<int>(header.size),
             static_cast<int>(header.exponent), header.negative != 0},
            static_cast<uint32_t>(header.non_finite)};
  }
  // Limbs round as quickly as they are.
  static ShortSum ShortFloatSum(const uint64_t* /*record*/) { return {}; }
  Cell Text(const uint64_t* record) const;

  void AddInteger(UInt128 term, uint64_t* record) const {
    term += IntegerSum(record);
    std::memcpy(record + word, &term, sizeof term);
  }
  [[nodiscard]] bool AddWide(const Total& term, uint64_t* record, Arena& arena) const {
    if (record[word] != 0 || term.finite.size >= words) return AddToWide(term, record, arena);
    StoreWide(term, 0, record + word);
    return true;
  }
  [[nodiscard]] bool MergeText(absl::string_view text, uint64_t* record, Arena& arena) const;
  // For the forms that are one number.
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
    state[0] = std::bit_cast<uint64_t>(
        WideHeader{sum.exponent, sum.size, spilled_capacity, sum.negative, total.non_finite});
  }

  [[nodiscard]] bool AddToWide(const Total& term, uint64_t* record, Arena& arena) const;
};

}  // namespace gpuagg::engine::result
