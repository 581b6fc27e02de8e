#include "server/compiler/match_plans.h"

#include "kernels/abi/layout.h"
#include "server/base/request_scope.h"
#include "server/compiler/cost.h"
#include "server/compiler/pattern.h"
#include "server/compiler/prepared_plan.h"

namespace gpuagg::engine {
namespace {

// One look-up table can answer any number of matches of a column.
constexpr size_t kMaxMatches = 32;
// Each form costs four times the one before, and serves from half to twice its cost.
constexpr uint64_t kLeastCost = 64;
// A GPU's work-item cannot be given less than a tile.
constexpr uint64_t kMaxRowCost = kGpuItemCost / kernels::kTileAlignmentRows;
static_assert(2 * (kLeastCost << 2 * (MatchPlans::kForms - 1)) == kMaxRowCost);

}  // namespace

std::unique_ptr<const MatchPlans> MatchPlans::Of(const PreparedPlan& original) {
  std::unique_ptr<MatchPlans> plans(new MatchPlans(original));
  for (const Stage& scan : original.plan.scans()) {
    for (const Expr& filter : scan.filters) plans->has_other_filters_ |= !plans->Collect(filter);
    for (const Expr& key : scan.keys) plans->Collect(key);
    for (const State& state : scan.states) {
      if (state.filter) plans->Collect(*state.filter);
      for (const Expr& arg : state.args) plans->Collect(arg);
    }
  }
  if (plans->matches_.empty() || plans->matches_.size() > kMaxMatches) return nullptr;
  return plans;
}

bool MatchPlans::Collect(const Expr& expr) {
  bool has_any = IsMatch(expr);
  if (has_any) matches_.push_back(&expr);
  for (const Expr& arg : expr.args) has_any |= Collect(arg);
  return has_any;
}

size_t MatchPlans::MostBytes() const {
  constexpr size_t kBytesPerMatch =
      kernels::kPatternCells * (sizeof(Constant) + sizeof(kernels::Cell));
  // A growing vector of constants has as much room again.
  const size_t plans = original_.folded != nullptr ? 2 : 1;
  return kForms * plans * (BytesOf(original_) + 2 * matches_.size() * kBytesPerMatch);
}

const PreparedPlan* MatchPlans::For(uint64_t cost) const {
  if (cost * matches_.size() > kMaxRowCost) return nullptr;
  size_t index = 0;
  uint64_t form_cost = kLeastCost;
  for (; cost > 2 * form_cost; form_cost *= 4) ++index;
  Form& form = forms_[index];
  if (!form.is_prepared) {
    const absl::MutexLock lock(&mutex_);
    if (!form.is_prepared) form.plan = PrepareWithMatches(original_, form_cost).value_or(nullptr);
    // An interruption says nothing of the plan, so the next request tries again.
    if (form.plan == nullptr && !RequestScope::status().ok()) return nullptr;
    form.is_prepared = true;
  }
  return form.plan.get();
}

}  // namespace gpuagg::engine
