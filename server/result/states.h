#pragma once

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

// Where a state lies in its group's record. To read one, see StateReader in finalize.h.
struct StateSlot {
  static StateSlot For(const State& state, int word);

  Int128 IntegerSum(const uint64_t* record) const {
    Int128 sum;
    std::memcpy(&sum, record + word, sizeof sum);
    return sum;
  }
  Total Sum(const uint64_t* record, Workspace& workspace) const;
  Cell Text(const uint64_t* record) const;

  void AddInteger(UInt128 term, uint64_t* record) const {
    term += IntegerSum(record);
    std::memcpy(record + word, &term, sizeof term);
  }
  [[nodiscard]] bool AddWide(const Total& term, uint64_t* record, Arena& arena) const;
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
};

}  // namespace gpuagg::engine::result
