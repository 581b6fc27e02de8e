#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/data/types.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"

// A DISTINCT aggregate, a percentile or a mode needs a group's values, not just a state. A plan
// keeps them as the keys of another scan, which can be merged across launches. A call whose rows
// are all on one device runs a *folded* plan instead, whose one scan *collects* them there: see
// kernels/stages.cl. A staged call does that as it groups the rows. A dedicated scan first makes
// the groups, and then reads the rows again for each collection.

namespace gpuagg::engine {

struct Percentile {
  Expr fraction;
  bool is_continuous = false;
  // The state that gets the value at its rank. If it is continuous, the next gets the one after.
  int state = 0;
};

// What a staged scan collects of the argument of one of its states.
struct Collection {
  enum class Kind : uint8_t {
    // A set. The state is a count of the values that were new to it. If that has several
    // arguments, they are the fields of a row value.
    kDistinctValues,
    kCountedValues,  // a set with counts, for a mode. The state is the greatest of those.
    kRankedValues,   // a list, for `percentiles`. The state is a count of the values.
    kSortKeys,       // bins, for the cutoff of a selection. The state is its first sort key.
  };

  // In place of a state, for a selection with no ORDER BY: its rows' positions.
  static constexpr int kPosition = -1;

  Kind kind = Kind::kDistinctValues;
  int state = 0;
  bool descending = false;
  bool nulls_first = false;
  std::vector<Percentile> percentiles;
  int counting_scan = 0;  // that it stands for, in the plan that was folded
  // The state that gets the mode, or the sum of the distinct values.
  std::optional<int> value_state;

  // A listed value is XORed with this, which makes the wanted order that of unsigned words. A state
  // of this kind stores a value in the same way.
  StateKind order() const { return descending ? StateKind::kMin : StateKind::kMax; }
};

// Rewrites a plan with several scans as one with a single scan, and lists what that must collect.
// Returns false, and leaves both in no useful state, if a value needs more than one word or the
// host must roll the values up.
bool FoldScans(Plan& plan, std::vector<Collection>& collections);

// The bits of a group's last key word that a value from `first_bit` on leaves to the group.
uint64_t MaskOfGroupKey(int group_words, int first_bit);

// How the keys of a set are packed: the words of the group's key, and a value from `first_bit` on.
struct SetShape {
  SetShape(const EntryLayout& layout, const ValueRange& values);

  ValueRange values;
  int first_bit = 0;
  int bits = 1;
  int words = 1;
  uint64_t key_mask;  // see kernels::CountStep
  // Every key is below this, so it can index a bitmap. 0 if the keys are too wide for that.
  uint64_t key_space = 0;
};

}  // namespace gpuagg::engine
