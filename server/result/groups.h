#pragma once

#include <memory>
#include <span>
#include <vector>

#include "server/data/value.h"
#include "server/plan/plan.h"
#include "server/result/group_table.h"
#include "server/result/kept_entries.h"
#include "server/result/memory.h"
#include "server/result/texts.h"

namespace gpuagg::engine::result {

// All that a call has merged so far.
struct Groups {
  // These are about the groups of the first scan, wherever they lie.
  size_t size() const { return kept.size() + tables[0]->size(); }
  Cell KeyCell(GroupId group, size_t key) const {
    return kept.size() > 0 ? kept.KeyCell(group, key, tables[0]->IsTextKey(key))
                           : tables[0]->KeyCell(group, key);
  }
  void Prefetch(GroupId group) const {
    kept.size() > 0 ? kept.Prefetch(group) : tables[0]->Prefetch(group);
  }
  // Ascending, with NULLs last.
  bool KeyLess(GroupId a, GroupId b) const {
    for (size_t key = 0; key < plan->first_stage().keys.size(); ++key) {
      const Cell left = KeyCell(a, key);
      const Cell right = KeyCell(b, key);
      if (left.kind != right.kind) return left.has_value();
      const int order = CompareCells(left, right, plan->first_stage().keys[key].type);
      if (order != 0) return order < 0;
    }
    return false;
  }

  const Plan* plan = nullptr;
  std::span<const Value> parameters;

  MemoryBudget budget;
  TextPool texts{budget};
  // One for each of plan->scans(); any more are empty, and kept for later calls.
  std::vector<std::unique_ptr<GroupTable>> tables;
  // In place of tables[0]: one of the two is always empty.
  KeptEntries kept{budget};
};

}  // namespace gpuagg::engine::result
