#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "server/plan/plan.h"
#include "server/result/group_evaluator.h"
#include "server/result/groups.h"

namespace gpuagg::engine::result {

// Puts lists of groups in order. Ties always go to the lesser group key.
class Sorter {
 public:
  Sorter(Groups& groups, GroupEvaluator& evaluator)
      : groups_(groups), evaluator_(evaluator), items_(groups.budget), cells_(groups.budget) {}

  // Leaves the first `keep` of `rows` under `order_by`, in order. Many rows are sorted by radix.
  // Choosing a few of them takes linear time, and memory for twice as many. REQUIRES: keep > 0.
  absl::Status Sort(std::span<const SortKey> order_by, size_t keep, Buffer<GroupId>& rows);

  // Leaves the first of each set of rows whose outputs are the same, in no useful order.
  absl::Status DropDuplicates(std::span<const Output> outputs, Buffer<GroupId>& rows);

 private:
  struct Criterion {
    const Expr* expr;
    bool descending;
    bool nulls_first;
  };

  struct Item {
    uint64_t prefix;  // decides most comparisons without a look at the cells
    GroupId group;
    uint32_t slot;  // which run of cells_ holds its criteria
  };

  // Makes items_ the first `keep` of `rows` under criteria_, in order.
  absl::Status SortItems(std::span<const GroupId> rows, size_t keep);
  void SelectAndSort(std::span<const GroupId> rows, size_t keep);
  void LoadItems(std::span<const GroupId> rows, Item* items);
  // These call CountComparison(). Keys are in ascending order, with NULLs last.
  bool KeyLess(GroupId a, GroupId b) const;
  int CompareCriteria(const Item& a, const Item& b) const;
  void Release();

  Groups& groups_;
  GroupEvaluator& evaluator_;
  std::vector<Criterion> criteria_;
  Buffer<Item> items_;
  Buffer<Cell> cells_;
};

}  // namespace gpuagg::engine::result
