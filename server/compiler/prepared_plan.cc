#include "server/compiler/prepared_plan.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "server/base/status.h"
#include "server/compiler/cutoff.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kMaxHostValuesPerStep = uint64_t{1} << 17;
// Each scan that is folded takes room for all of a call's rows.
constexpr size_t kMaxFoldedScans = 64;

size_t NodesOf(const Expr& expr) {
  size_t nodes = 1;
  for (const Expr& arg : expr.args) nodes += NodesOf(arg);
  return nodes;
}

void NoteColumnsCodedInAllScans(PreparedPlan& prepared) {
  std::vector<bool> is_renumbered(prepared.plan.columns.size());
  for (const PreparedScan& scan : prepared.scans) {
    for (const Input& input : scan.inputs.inputs) {
      if (input.is_bare_column() && input.needs_table) is_renumbered[input.column] = true;
    }
  }
  for (PreparedScan& scan : prepared.scans) {
    for (TextDomain& domain : scan.inputs.domains) {
      domain.is_coded_in_all_scans = domain.column && !is_renumbered[*domain.column];
    }
  }
}

absl::StatusOr<std::unique_ptr<PreparedPlan>> CompileScans(Plan plan, StringCosts costs) {
  auto prepared = std::make_unique<PreparedPlan>();
  prepared->plan = std::move(plan);
  const std::span<const Stage> scans = prepared->plan.scans();
  const Expr* cutoff_key = CutoffKey(prepared->plan);
  bool has_per_row_inputs = false;
  for (const Stage& scan : scans) {
    const ScanInputs& inputs = prepared->scans.emplace_back().inputs =
        FindInputs(scan, cutoff_key, costs, prepared->plan.joins);
    has_per_row_inputs |= inputs.has_per_row_inputs;
  }
  NoteColumnsCodedInAllScans(*prepared);
  uint64_t values_per_row = 0;
  for (size_t i = 0; i < scans.size(); ++i) {
    PreparedScan& ready = prepared->scans[i];
    if (has_per_row_inputs) MakeTablesPerRow(ready.inputs);
    values_per_row += std::ranges::count_if(ready.inputs.inputs, &Input::is_per_row);
    ASSIGN_OR_RETURN(ready.program, Compile(scans[i], ready.inputs, ScanStats{}));
  }
  if (values_per_row > 0) {
    prepared->max_step_rows = std::max<uint64_t>(kMaxHostValuesPerStep / values_per_row, 1);
  }
  prepared->bytes = BytesOf(*prepared);
  const Stage& last = prepared->plan.last_stage();
  size_t& nodes = prepared->nodes_per_group;
  for (const Expr& filter : last.filters) nodes += NodesOf(filter);
  for (const Output& output : prepared->plan.outputs) nodes += NodesOf(output.expr);
  for (const SortKey& key : last.order_by) nodes += NodesOf(key.expr);
  for (const PreparedScan& scan : prepared->scans) {
    for (const Expr& formula : scan.program.layout.formulas) nodes += NodesOf(formula);
  }
  return prepared;
}

std::unique_ptr<PreparedPlan> Folded(Plan plan, StringCosts costs) {
  std::vector<Collection> collections;
  plan.plan_version_1 = nullptr;
  if (!FoldScans(plan, collections)) return nullptr;
  // A percentile or a mode is selected among numbers, which must sort as their texts do.
  const auto ranks_texts = [&plan](const Collection& collection) {
    return collection.kind != Collection::Kind::kDistinctValues &&
           plan.first_stage().states[collection.state].args[0].type.is_text();
  };
  if (std::ranges::any_of(collections, ranks_texts)) costs.order = 0;
  std::unique_ptr<PreparedPlan> folded = CompileScans(std::move(plan), costs).value_or(nullptr);
  if (folded != nullptr) folded->collections = std::move(collections);
  return folded;
}

absl::StatusOr<std::unique_ptr<PreparedPlan>> CompileAndFold(Plan plan, StringCosts costs) {
  ASSIGN_OR_RETURN(auto prepared, CompileScans(std::move(plan), costs));
  // A device cannot collect the values of groups that only the host can tell apart.
  const bool has_computed_keys = std::ranges::any_of(
      prepared->scans, [](const PreparedScan& scan) { return !scan.inputs.computed_keys.empty(); });
  const size_t scans = prepared->plan.scan_count;
  if (scans > 1 && scans <= kMaxFoldedScans && !has_computed_keys) {
    prepared->folded = Folded(prepared->plan, costs);
    if (prepared->folded != nullptr) prepared->bytes += prepared->folded->bytes;
  }
  return prepared;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const PreparedPlan>> Prepare(Plan plan) {
  ASSIGN_OR_RETURN(auto prepared, CompileAndFold(std::move(plan), {}));
  prepared->string_forms = StringForms::Of(*prepared);
  if (prepared->string_forms != nullptr) prepared->bytes += prepared->string_forms->MostBytes();
  if (prepared->plan.subqueries == nullptr) return prepared;
  for (const Subquery& subquery : *prepared->plan.subqueries) {
    auto& arms = prepared->subqueries.emplace_back();
    for (const Plan& arm : subquery.arms) {
      ASSIGN_OR_RETURN(arms.emplace_back(), Prepare(arm));
      prepared->bytes += arms.back()->bytes;
    }
  }
  return prepared;
}

absl::StatusOr<std::shared_ptr<const PreparedPlan>> PrepareToReadStrings(
    const PreparedPlan& original, StringCosts costs) {
  ASSIGN_OR_RETURN(auto prepared, CompileAndFold(original.plan, costs));
  prepared->original = &original;
  return prepared;
}

}  // namespace gpuagg::engine
