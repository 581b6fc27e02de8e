#include "server/result/accumulator.h"

#include <algorithm>

#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/result/groups.h"
#include "server/result/output_stage.h"
#include "server/result/partial_states.h"
#include "server/result/roll_up.h"

namespace gpuagg::engine {

class Accumulator::Impl {
 public:
  absl::Status OkOrRefusal(bool had_memory) const {
    if (had_memory) return absl::OkStatus();
    return groups.key_error.ok() ? groups.budget.Refusal() : groups.key_error;
  }

  // Must come before anything that adds to a group, or that reads tables[0] itself.
  absl::Status MergeKeptEntries() {
    if (groups.kept.size() == 0) return absl::OkStatus();
    const bool had_memory = result::MergeEntries(groups.kept.entries(), 0, true, groups);
    groups.kept.Clear();
    return OkOrRefusal(had_memory);
  }

  absl::StatusOr<result::PartialStates*> PreparePartialStates() {
    if (groups.plan->selects_rows()) {
      return absl::InvalidArgumentError("a plain selection of rows has no partial states");
    }
    RETURN_IF_ERROR(MergeKeptEntries());
    if (!partial_states) partial_states.emplace(groups);
    return &*partial_states;
  }

  result::Groups groups;
  result::OutputStage output_stage{groups};
  std::optional<result::PartialStates> partial_states;
  bool has_scanned = false;
  std::vector<uint64_t> rows_passed;     // of each scan, under EXPLAIN ANALYZE
  std::vector<uint64_t> scanned_groups;  // of each scan, if the host has added to them
};

Accumulator::Accumulator() : impl_(std::make_unique<Impl>()) {}

Accumulator::~Accumulator() = default;

void Accumulator::Reset(const Plan& plan, std::span<const Value> parameters, const Limits& limits,
                        Claim* claim) {
  result::Groups& groups = impl_->groups;
  impl_->output_stage.Reset({limits.max_result_bytes, claim});
  groups.texts.Clear();
  groups.kept.Clear();
  groups.selected.Clear();
  groups.key_error = absl::OkStatus();
  for (const auto& table : groups.tables) table->Clear();
  groups.budget.Reset(limits.max_group_bytes, claim);
  impl_->partial_states.reset();
  impl_->has_scanned = false;
  impl_->scanned_groups.clear();

  groups.plan = &plan;
  if (plan.explain == Explain::kAnalyze) impl_->rows_passed.assign(plan.scan_count, 0);
  groups.parameters = parameters;
  for (size_t scan = 0; scan < plan.scan_count; ++scan) {
    if (scan == groups.tables.size()) {
      groups.tables.push_back(std::make_unique<result::GroupTable>(groups.budget));
    }
    groups.tables[scan]->Configure(plan.stages[scan]);
  }
}

void Accumulator::SendPartsTo(const PartSink& sink) { impl_->output_stage.SendPartsTo(sink); }

absl::Status Accumulator::Add(int scan, const Entries& entries, bool keys_are_new) {
  result::Groups& groups = impl_->groups;
  if (groups.plan->explain == Explain::kAnalyze) {
    const std::vector<State>& states = groups.plan->stages[scan].states;
    const int word =
        entries.layout->states[std::ranges::find(states, State{}) - states.begin()].word;
    for (size_t i = 0; i < entries.count; ++i) impl_->rows_passed[scan] += entries[i][word];
  }
  impl_->has_scanned = true;
  keys_are_new &= !result::RepeatsKeys(*entries.layout);
  if (keys_are_new && groups.tables[0]->size() == 0 &&
      result::KeptEntries::Suit(*groups.plan, entries) && groups.kept.Add(entries)) {
    return impl_->output_stage.SendFinalGroups();
  }
  RETURN_IF_ERROR(impl_->MergeKeptEntries());
  return impl_->OkOrRefusal(result::MergeEntries(entries, scan, keys_are_new, groups));
}

absl::Status Accumulator::AddRows(const RowRuns& rows) {
  result::Groups& groups = impl_->groups;
  const size_t before = groups.selected.size();
  RETURN_IF_ERROR(impl_->OkOrRefusal(groups.selected.Add(*groups.plan, rows)));
  const size_t added = groups.selected.size() - before;
  if (groups.plan->explain == Explain::kAnalyze) impl_->rows_passed[0] += added;
  if (!RequestScope::Spend(added)) return RequestScope::status();
  return impl_->output_stage.SendFinalGroups();
}

absl::Status Accumulator::AddOutliers(const Entries& records) {
  RETURN_IF_ERROR(impl_->MergeKeptEntries());
  return impl_->OkOrRefusal(result::MergeOutliers(records, impl_->groups));
}

absl::StatusOr<bool> Accumulator::DropRowsPastLimit() {
  RETURN_IF_ERROR(impl_->MergeKeptEntries());
  return impl_->output_stage.DropRowsPastLimit();
}

const std::optional<Value>& Accumulator::last_sort_value() const {
  return impl_->output_stage.last_sort_value();
}

absl::Status Accumulator::ExportPartialStates(size_t part_bytes, std::vector<std::string>& parts) {
  ASSIGN_OR_RETURN(const result::PartialStates* states, impl_->PreparePartialStates());
  RETURN_IF_ERROR(states->CheckKeysAgree(impl_->has_scanned));
  return states->Export(part_bytes, impl_->output_stage.room(), parts);
}

absl::Status Accumulator::MergePartialStates(absl::string_view part) {
  ASSIGN_OR_RETURN(result::PartialStates * states, impl_->PreparePartialStates());
  return states->Merge(part);
}

Accumulator::StageCounts Accumulator::CountsOf(size_t index) const {
  const result::Groups& groups = impl_->groups;
  const Plan& plan = *groups.plan;
  const auto size_of = [&](size_t scan) {
    if (plan.selects_rows()) return impl_->rows_passed[scan];
    return scan == 0 ? groups.size() : groups.tables[scan]->size();
  };
  if (index < plan.scan_count) {
    const std::vector<uint64_t>& scanned = impl_->scanned_groups;
    return {0, impl_->rows_passed[index], scanned.empty() ? size_of(index) : scanned[index]};
  }
  const uint64_t rows = size_of(plan.stages[index].source);
  const bool has_filters = !plan.stages[index].filters.empty();
  return {rows, has_filters ? impl_->output_stage.rows_passed() : rows, groups.size()};
}

absl::Status Accumulator::Finish(std::span<Column> columns) {
  if (impl_->partial_states) {
    RETURN_IF_ERROR(impl_->partial_states->CheckKeysAgree(impl_->has_scanned));
  }
  result::Groups& groups = impl_->groups;
  if (groups.plan->rolls_up() || groups.plan->has_grand_total()) {
    for (const auto& table : groups.tables) impl_->scanned_groups.push_back(table->size());
    RETURN_IF_ERROR(result::RollUp(groups));
  }
  return impl_->output_stage.Finish(columns);
}

}  // namespace gpuagg::engine
