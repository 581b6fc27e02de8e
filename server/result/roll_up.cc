#include "server/result/roll_up.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "server/base/request_scope.h"
#include "server/base/status.h"

namespace gpuagg::engine::result {
namespace {

// Makes `key` that of a group of the set: NULL for the keys that it lacks, and with its number.
void MoveToSet(const KeySet& set, size_t number, uint64_t* key) {
  for (size_t i = 0; i < set.size(); ++i) {
    if (set[i]) continue;
    key[WordOfKey(i)] = 0;
    key[NullWordOfKey(i)] |= NullBitOfKey(i);
  }
  key[WordOfKey(set.size())] = number;
}

class TableRollUp {
 public:
  TableRollUp(const Groups& groups, GroupTable& table)
      : sets_(groups.plan->grouping_sets), budget_(groups.budget), table_(table) {}

  absl::Status Run() {
    const Span scanned{0, table_.size()};
    std::vector<Span> spans;  // by set
    for (size_t number = 0; number < sets_.size(); ++number) {
      const int source = sets_[number].source;
      const size_t first = table_.size();
      if (source != GroupingSet::kScanned) RETURN_IF_ERROR(AddSet(number, spans[source]));
      spans.push_back(source == GroupingSet::kScanned ? scanned : Span{first, table_.size()});
    }
    return absl::OkStatus();
  }

 private:
  // Groups, among which are all those of some set.
  struct Span {
    size_t first;
    size_t end;
  };

  absl::Status AddSet(size_t number, Span sources) {
    const GroupingSet& set = sets_[number];
    const size_t number_word = WordOfKey(set.keys.size());
    const size_t steps_per_group = table_.key_words() + table_.slots().size();
    for (size_t first = sources.first; first < sources.end; first += kKeyBatch) {
      if (!RequestScope::Spend(kKeyBatch * steps_per_group)) return RequestScope::status();
      GroupId batch[kKeyBatch];
      size_t count = 0;
      for (GroupId group = first; group < std::min(first + kKeyBatch, sources.end); ++group) {
        if (std::cmp_equal(table_.record(group)[number_word], set.source)) batch[count++] = group;
      }
      if (!MergeIntoSet(number, {batch, count})) return budget_.Refusal();
    }
    return absl::OkStatus();
  }

  bool MergeIntoSet(size_t number, std::span<const GroupId> sources) {
    KeyBatch keys(sources.size(), table_.key_words());
    for (size_t i = 0; i < sources.size(); ++i) {
      std::copy_n(table_.record(sources[i]), table_.key_words(), keys[i]);
      MoveToSet(sets_[number].keys, number, keys[i]);
    }
    GroupId targets[kKeyBatch];
    if (!table_.FindOrAdd(keys, targets)) return false;
    for (size_t i = 0; i < sources.size(); ++i) {
      if (!table_.MergeGroup(sources[i], targets[i])) return false;
    }
    return true;
  }

  const std::vector<GroupingSet>& sets_;
  const MemoryBudget& budget_;
  GroupTable& table_;
};

bool AddGrandTotals(const Plan& plan, GroupTable& table) {
  for (size_t number = 0; number < plan.grouping_sets.size(); ++number) {
    const KeySet& set = plan.grouping_sets[number].keys;
    if (std::ranges::count(set, true) > 0) continue;
    KeyBatch keys(1, table.key_words());
    MoveToSet(set, number, keys[0]);
    if (GroupId added = 0; !table.AddNew(keys, &added)) return false;
  }
  return true;
}

}  // namespace

absl::Status RollUp(Groups& groups) {
  const Plan& plan = *groups.plan;
  if (groups.size() == 0) {
    return AddGrandTotals(plan, *groups.tables[0]) ? absl::OkStatus() : groups.budget.Refusal();
  }
  for (size_t scan = 0; scan < plan.scan_count; ++scan) {
    RETURN_IF_ERROR(TableRollUp(groups, *groups.tables[scan]).Run());
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::result
