#include "server/result/group_evaluator.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <tuple>

#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/result/finalize.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine::result {
namespace {

bool IsLeaf(const Expr& expr) { return expr.op == Op::kKey || expr.op == Op::kAggregate; }

}  // namespace

void GroupEvaluator::Clear() {
  for (const auto& counts : value_counts_) counts->Clear();
  keys_.clear();
  aggregates_.clear();
  texts_.Clear();
  error_ = absl::OkStatus();
}

bool GroupEvaluator::Prepare() {
  const Plan& plan = *groups_.plan;
  if (!groups_.tables[0]->EnsureSoleGroup()) return false;
  for (size_t i = 0; plan.scan_count + i + 1 < plan.stages.size(); ++i) {
    const Stage& stage = plan.stages[plan.scan_count + i];
    if (i == value_counts_.size()) {
      value_counts_.push_back(std::make_unique<ValueCounts>(groups_.budget));
    }
    const bool keeps_values = std::ranges::any_of(plan.aggregates, [&](const Aggregate& aggregate) {
      return std::cmp_equal(aggregate.stage, plan.scan_count + i) &&
             aggregate.kind != AggregateKind::kCountDistinct;
    });
    if (!value_counts_[i]->Gather(*groups_.tables[stage.source], *groups_.tables[0],
                                  keeps_values)) {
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
  if (IsLeaf(expr) && HasCells(expr)) {
    EvaluateLeaf(expr, groups, cells);
    return;
  }
  keys_.resize(groups_.plan->first_stage().keys.size());
  aggregates_.resize(groups_.plan->aggregates.size());
  leaves_.clear();
  FindLeaves(expr);
  const auto identity = [](const Expr* leaf) { return std::pair(leaf->op, leaf->index); };
  std::ranges::sort(leaves_, {}, identity);
  leaves_.erase(std::ranges::unique(leaves_, {}, identity).begin(), leaves_.end());
  for (const GroupId group : groups) *cells++ = EvaluateTree(expr, group);
}

bool GroupEvaluator::EvaluateLeaf(const Expr& leaf, std::span<const GroupId> groups, Cell* cells) {
  if (leaf.op == Op::kKey) {
    for (const GroupId group : groups) cells++->Set(groups_.KeyCell(group, leaf.index));
    return true;
  }
  if (groups_.selected.size() > 0) {
    groups_.selected.Read(leaf.index, groups, cells);
    return true;
  }
  const Aggregate& aggregate = groups_.plan->aggregates[leaf.index];
  const bool has_values =
      aggregate.states.empty() || aggregate.kind == AggregateKind::kPercentileCont;
  return has_values ? FinalizeValues(aggregate, groups, cells)
                    : FinalizeStates(aggregate, groups, cells);
}

bool GroupEvaluator::FinalizeStates(const Aggregate& aggregate, std::span<const GroupId> groups,
                                    Cell* cells) {
  const std::span results(cells, groups.size());
  groups_.WithStates([&](auto state_at, auto row_of) {
    const auto row_at = [row_of, groups](size_t i) { return row_of(groups[i]); };
    Finalizer(groups_.plan->first_stage(), aggregate, state_at, row_at, results).Run();
  });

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
  absl::StatusOr<Value> fraction = Value();
  if (aggregate.fraction) fraction = engine::Evaluate(*aggregate.fraction, {groups_.parameters});
  bool ok = true;
  for (const GroupId group : groups) {
    const absl::StatusOr<Cell> cell =
        fraction.ok() ? FromValues(aggregate, std::get_if<double>(&*fraction), group)
                      : fraction.status();
    *cells++ = cell.value_or(Cell::Null());
    if (!cell.ok()) Fail(cell.status());
    ok &= cell.ok();
  }
  return ok;
}

absl::StatusOr<Cell> GroupEvaluator::FromValues(const Aggregate& aggregate, const double* fraction,
                                                GroupId group) {
  using enum AggregateKind;
  if (aggregate.fraction && fraction == nullptr) return Cell::Null();
  // The device selects only at fractions that it has checked.
  if (!aggregate.states.empty()) return InterpolateStates(aggregate, *fraction, group);
  ValueCounts& counts = *prepared_->value_counts_[aggregate.stage - groups_.plan->scan_count];
  const Cell count = counts.CountDistinct(group);
  if (aggregate.kind == kCountDistinct) return count;
  if (aggregate.kind == kSum || aggregate.kind == kAvg) {
    ASSIGN_OR_RETURN(const Value sum, counts.SumOrAverage(aggregate, group));
    return ToCell(sum);
  }
  if (!RequestScope::Spend(static_cast<size_t>(count.number))) return RequestScope::status();
  if (aggregate.kind == kMode) return counts.Mode(aggregate, group);
  if (aggregate.is_in_array && count.number == 0) return Cell::Null();
  RETURN_IF_ERROR(CheckFraction(*fraction));
  return counts.Percentile(aggregate, *fraction, group);
}

Cell GroupEvaluator::InterpolateStates(const Aggregate& aggregate, double fraction,
                                       GroupId group) const {
  return groups_.WithStates([&](auto state_at, auto row_of) {
    const auto word = [&](size_t position) {
      const int state = aggregate.states[position];
      return row_of(group)[state_at(state).word] ^
             StateMask(groups_.plan->first_stage().states[state].kind);
    };
    if (word(0) == 0) return Cell::Null();
    return Interpolate(aggregate, fraction * static_cast<double>(word(0) - 1),
                       static_cast<int64_t>(word(1)), static_cast<int64_t>(word(2)));
  });
}

absl::StatusOr<Value> GroupEvaluator::FinalizeNumeric(const Aggregate& aggregate,
                                                      GroupId group) const {
  return groups_.WithStates([&](auto state_at, auto row_of) -> absl::StatusOr<Value> {
    const uint64_t* row = row_of(group);
    const uint64_t count = row[state_at(aggregate.states[0]).word];
    if (count == 0) return Value();
    const State& state = groups_.plan->first_stage().states[aggregate.states[1]];
    if (aggregate.kind == AggregateKind::kState) {
      const Cell extreme = state_at(aggregate.states[1]).WideExtreme(state.kind, row);
      return extreme.has_value() ? Value(extreme.numeric()) : Value();
    }
    Workspace workspace;
    const auto sum = [&](size_t i) { return state_at(aggregate.states[i]).Sum(row, workspace); };
    const DataType summed = state.args[0].type;
    Total total = sum(1);
    if (!summed.is_unconstrained()) total.display_scale = summed.scale;
    if (aggregate.scale_state >= 0) {
      const uint64_t scale = row[state_at(aggregate.scale_state).word] ^ StateMask(StateKind::kMax);
      total.display_scale = static_cast<int>(std::min<uint64_t>(scale, summed.scale));
    }
    const Exact squares = aggregate.states.size() > 2 ? sum(2).finite : Exact();
    return NumericAggregate(aggregate.kind, summed, count, total, squares);
  });
}

// Whether EvaluateLeaf() can give the leaf's values.
bool GroupEvaluator::HasCells(const Expr& leaf) const {
  return !leaf.type.is_unconstrained() || leaf.op == Op::kKey || groups_.selected.size() > 0 ||
         groups_.plan->aggregates[leaf.index].states.empty();
}

void GroupEvaluator::FindLeaves(const Expr& expr) {
  if (IsLeaf(expr)) leaves_.push_back(&expr);
  for (const Expr& arg : expr.args) FindLeaves(arg);
}

Cell GroupEvaluator::EvaluateTree(const Expr& expr, GroupId group) {
  for (const Expr* leaf : leaves_) {
    if (!HasCells(*leaf)) {
      absl::StatusOr<Value> value = FinalizeNumeric(groups_.plan->aggregates[leaf->index], group);
      if (!value.ok()) {
        Fail(value.status());
        return Cell::Null();
      }
      aggregates_[leaf->index] = *std::move(value);
      continue;
    }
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
  if (const auto* text = std::get_if<std::string>(&value)) {
    uint64_t word = 0;
    if (StoreText(*text, texts_, word)) return Cell::Text(TextAt(word));
  } else if (const auto* numeric = std::get_if<Numeric>(&value)) {
    if (uint64_t* words = texts_.Allocate(kernels::kNumericWords)) {
      std::memcpy(words, numeric, sizeof *numeric);
      return Cell::Unconstrained(words, kernels::display_scale_in(numeric->scales));
    }
  } else {
    return CellViewing(value);
  }
  Fail(budget_.Refusal());
  return Cell::Null();
}

void GroupEvaluator::Fail(const absl::Status& status) {
  const auto rank = [](const absl::Status& s) { return std::tuple(s.code(), s.message()); };
  if (error_.ok() || rank(status) < rank(error_)) error_ = status;
}

ThreadEvaluators::ThreadEvaluators(GroupEvaluator& prepared, size_t threads) : prepared_(prepared) {
  while (size() < threads) {
    helpers_.push_back(std::make_unique<Helper>(prepared, prepared.budget_.Share(threads)));
  }
}

absl::Status ThreadEvaluators::TakeError() {
  for (const std::unique_ptr<Helper>& helper : helpers_) {
    if (helper->evaluator.has_error()) prepared_.Fail(helper->evaluator.TakeError());
  }
  return prepared_.TakeError();
}

}  // namespace gpuagg::engine::result
