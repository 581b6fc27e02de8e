#pragma once

#include <memory>
#include <span>
#include <vector>

#include "server/data/value.h"
#include "server/plan/plan.h"
#include "server/result/entry_state.h"
#include "server/result/group_table.h"
#include "server/result/kept_entries.h"
#include "server/result/memory.h"
#include "server/result/selected_rows.h"
#include "server/result/texts.h"

namespace gpuagg::engine::result {

// All that a call has merged so far.
struct Groups {
  // These methods are about the groups of the first scan, wherever they are held.
  size_t size() const { return selected.size() + kept.size() + tables[0]->size(); }
  Cell KeyCell(GroupId group, size_t key) const {
    if (selected.size() > 0) return Cell::Number(group);  // it sorts as the row's position does
    return kept.size() > 0 ? kept.KeyCell(group, key, tables[0]->IsTextKey(key))
                           : tables[0]->KeyCell(group, key);
  }
  void Prefetch(std::span<const GroupId> groups) const {
    if (selected.size() > 0) return;
    for (const GroupId group : groups) {
      kept.size() > 0 ? kept.Prefetch(group) : tables[0]->Prefetch(group);
    }
  }
  // Calls `use(state_at, row_of)`: state_at(i) reads state i from the words at row_of(group).
  // REQUIRES: there are no selected rows.
  template <typename Use>
  auto WithStates(Use use) const {
    const GroupTable& table = *tables[0];
    if (const Entries entries = kept.entries(); entries.count > 0) {
      return use([&](int state) { return EntryState(table.scan(), entries, state); },
                 [entries](GroupId group) { return entries[group]; });
    }
    return use([&](int state) { return table.slots()[state]; },
               [&table](GroupId group) -> const uint64_t* { return table.record(group); });
  }

  const Plan* plan = nullptr;
  std::span<const Value> parameters;

  MemoryBudget budget;
  TextPool texts{budget};
  // One for each of plan->scans(); any more are empty, and kept for later calls.
  std::vector<std::unique_ptr<GroupTable>> tables;
  // In place of tables[0]: at most one of the three has any groups.
  KeptEntries kept{budget};
  SelectedRows selected{budget};
  // Why merging failed, if a computed key did and memory did not run out.
  absl::Status key_error;
};

// These merge a device's entries into the groups: see Accumulator::Add() and AddOutliers().
[[nodiscard]] bool MergeEntries(const Entries& entries, int scan, bool keys_are_new,
                                Groups& groups);
[[nodiscard]] bool MergeOutliers(const Entries& records, Groups& groups);

// Whether several entries of one device's table can belong to one group: its candidates, keys
// that differ only in their display scales, or different parts of one computed key.
bool RepeatsKeys(const EntryLayout& layout);

}  // namespace gpuagg::engine::result
