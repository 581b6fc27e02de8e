#include "server/result/group_evaluator.h"

#include <algorithm>
#include <string>
#include <tuple>

#include "server/core/request_scope.h"
#include "server/core/scalar/evaluate.h"
#include "server/result/entry_state.h"
#include "server/result/finalize.h"

namespace gpuagg::engine::result {
namespace {

bool IsLeaf(const Expr& expr) { return expr.op == Op::kKey || expr.op == Op::kAggregate; }

}  // namespace

void GroupEvaluator::Clear() {
  for (const auto& scan : value_scans_) scan->Clear();
  keys_.clear();
  aggregates_.clear();
  texts_.Clear();
  error_ = absl::OkStatus();
}

bool GroupEvaluator::Prepare() {
  const Plan& plan = *groups_.plan;
  if (!groups_.tables[0]->EnsureSoleGroup()) return false;
  for (size_t scan = 1; scan < plan.scans.size(); ++scan) {
    if (value_scans_.size() < scan) {
      value_scans_.push_back(std::make_unique<ValueScan>(groups_.budget));
    }
    const bool has_percentile = std::ranges::any_of(plan.aggregates, [&](const Aggregate& a) {
      return a.fraction && static_cast<size_t>(a.scan) == scan;
    });
    if (!value_scans_[scan - 1]->Gather(*groups_.tables[scan], *groups_.tables[0],
                                        has_percentile)) {
      return false;
    }
  }
  return true;
}

void GroupEvaluator::Evaluate(const Expr& expr, std::span<const GroupId> groups, Cell* cells) {
  if (!RequestScope::Spend(groups.size())) {
    std::fill_n(cells, groups.size(), Cell::Null());
    return Fail(RequestScope::status());
  }
  if (IsLeaf(expr)) {
    EvaluateLeaf(expr, groups, cells);
    return;
  }
  keys_.resize(groups_.plan->scans[0].keys.size());
  aggregates_.resize(groups_.plan->aggregates.size());
  leaves_.clear();
  FindLeaves(expr);
  const auto identity = [](const Expr* leaf) { return std::pair(leaf->op, leaf->index); };
  std::ranges::sort(leaves_, {}, identity);
  const auto same = [&](const Expr* a, const Expr* b) { return identity(a) == identity(b); };
  leaves_.erase(std::unique(leaves_.begin(), leaves_.end(), same), leaves_.end());
  for (const GroupId group : groups) *cells++ = EvaluateTree(expr, group);
}

bool GroupEvaluator::EvaluateLeaf(const Expr& leaf, std::span<const GroupId> groups, Cell* cells) {
  if (leaf.op == Op::kKey) {
    for (const GroupId group : groups) cells++->Set(groups_.KeyCell(group, leaf.index));
    return true;
  }
  const Aggregate& aggregate = groups_.plan->aggregates[leaf.index];
  return aggregate.states.empty() ? FinalizeValues(aggregate, groups, cells)
                                  : FinalizeStates(aggregate, groups, cells);
}

bool GroupEvaluator::FinalizeStates(const Aggregate& aggregate, std::span<const GroupId> groups,
                                    Cell* cells) {
  const GroupTable& table = *groups_.tables[0];
  const std::span results(cells, groups.size());
  if (const Entries kept = groups_.kept.entries(); kept.count > 0) {
    const auto state_at = [&](int state) { return EntryState(table.scan(), kept, state); };
    const auto row_at = [kept, groups](size_t i) { return kept[groups[i]]; };
    Finalizer(table.scan(), aggregate, state_at, row_at, results).Run();
  } else {
    const auto state_at = [&](int state) { return table.slots()[state]; };
    const auto row_at = [&table, groups](size_t i) { return table.record(groups[i]); };
    Finalizer(table.scan(), aggregate, state_at, row_at, results).Run();
  }

  bool ok = true;
  for (Cell& cell : results) {
    if (cell.kind != Cell::Kind::kOverflow) continue;
    cell = Cell::Null();
    ok = false;
  }
  if (!ok) Fail(OverflowError(aggregate.type));
  return ok;
}

bool GroupEvaluator::FinalizeValues(const Aggregate& aggregate, std::span<const GroupId> groups,
                                    Cell* cells) {
  ValueScan& scan = *value_scans_[aggregate.scan - 1];
  if (!aggregate.fraction) {
    for (const GroupId group : groups) *cells++ = scan.CountDistinct(group);
    return true;
  }
  const absl::StatusOr<Value> value = engine::Evaluate(*aggregate.fraction, {groups_.parameters});
  const double* fraction = value.ok() ? std::get_if<double>(&*value) : nullptr;
  const absl::Status status = fraction == nullptr ? value.status() : CheckFraction(*fraction);
  const bool defined = status.ok() && fraction != nullptr;
  for (const GroupId group : groups) {
    *cells++ = defined ? scan.Percentile(aggregate, *fraction, group) : Cell::Null();
  }
  if (!status.ok()) Fail(status);
  return status.ok();
}

void GroupEvaluator::FindLeaves(const Expr& expr) {
  if (IsLeaf(expr)) leaves_.push_back(&expr);
  for (const Expr& arg : expr.args) FindLeaves(arg);
}

Cell GroupEvaluator::EvaluateTree(const Expr& expr, GroupId group) {
  for (const Expr* leaf : leaves_) {
    Cell cell;
    if (!EvaluateLeaf(*leaf, {&group, 1}, &cell)) return Cell::Null();
    AssignCell(cell, leaf->type, (leaf->op == Op::kKey ? keys_ : aggregates_)[leaf->index]);
  }
  const absl::StatusOr<Value> value = engine::Evaluate(
      expr, {.parameters = groups_.parameters, .keys = keys_, .aggregates = aggregates_});
  if (value.ok()) return ToCell(*value);
  Fail(value.status());
  return Cell::Null();
}

Cell GroupEvaluator::ToCell(const Value& value) {
  if (const auto* integer = std::get_if<Int128>(&value)) return Cell::Number(*integer);
  if (const auto* real = std::get_if<double>(&value)) return Cell::Float(*real);
  if (const auto* text = std::get_if<std::string>(&value)) {
    uint64_t word = 0;
    if (StoreText(*text, texts_, word)) return Cell::Text(TextAt(word));
    Fail(budget_.Refusal());
  }
  return Cell::Null();
}

void GroupEvaluator::Fail(const absl::Status& status) {
  const auto rank = [](const absl::Status& s) { return std::tuple(s.code(), s.message()); };
  if (error_.ok() || rank(status) < rank(error_)) error_ = status;
}

}  // namespace gpuagg::engine::result
