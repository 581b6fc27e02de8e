#include "server/compiler/string_forms.h"

#include "kernels/abi/layout.h"
#include "kernels/abi/pattern.h"
#include "server/base/request_scope.h"
#include "server/compiler/cost.h"
#include "server/compiler/cutoff.h"
#include "server/compiler/prepared_plan.h"
#include "server/compiler/string_reads.h"

namespace gpuagg::engine {
namespace {

// One look-up table can answer any number of reads of a column.
constexpr size_t kMaxReads = 32;
// Each form costs four times the one before, and serves from half to twice its cost.
constexpr uint64_t kLeastCost = 64;
// A GPU's work-item cannot be given less than a tile.
constexpr uint64_t kMaxRowCost = kGpuItemCost / kernels::kTileAlignmentRows;

constexpr StringCosts kOnlyFunctions{.functions = 1};
constexpr StringCosts kOnlyOrder{.order = 1};

}  // namespace

std::unique_ptr<const StringForms> StringForms::Of(const PreparedPlan& original) {
  std::unique_ptr<StringForms> forms(new StringForms(original));
  for (const Stage& scan : original.plan.scans()) {
    for (const Expr& filter : scan.filters) forms->Collect(filter);
    for (const Expr& key : scan.keys) forms->Collect(key);
    for (const State& state : scan.states) {
      if (state.filter) forms->Collect(*state.filter);
      for (const Expr& arg : state.args) forms->Collect(arg);
      if (kOnlyOrder.IsReadFor(scan, state)) forms->orders_.push_back(state.args.data());
    }
  }
  const Expr* sort_key = CutoffKey(original.plan);
  if (sort_key != nullptr && IsTextColumn(*sort_key)) forms->orders_.push_back(sort_key);
  if (forms->functions_.size() > kMaxReads) forms->functions_ = {};
  if (forms->orders_.size() > kMaxReads || (forms->functions_.empty() && forms->orders_.empty())) {
    return nullptr;
  }
  return forms;
}

void StringForms::Collect(const Expr& expr) {
  if (kOnlyFunctions.Of(expr) > 0) functions_.push_back(&expr);
  if (kOnlyOrder.Of(expr) > 0) orders_.push_back(&expr);
  for (const Expr& arg : expr.args) Collect(arg);
}

size_t StringForms::MostBytes() const {
  constexpr size_t kBytesPerRead =
      kernels::kPatternCells * (sizeof(Constant) + sizeof(kernels::Cell));
  const size_t forms = functions_.empty() || orders_.empty() ? kCosts : 2 * kCosts;
  const size_t plans = original_.folded != nullptr ? 2 : 1;
  // A growing vector of constants has as much room again.
  return forms * plans *
         (BytesOf(original_) + 2 * (functions_.size() + orders_.size()) * kBytesPerRead);
}

const PreparedPlan* StringForms::For(uint64_t cost, bool has_functions) const {
  static_assert(2 * (kLeastCost << 2 * (kCosts - 1)) == kMaxRowCost);
  if ((has_functions ? functions_ : orders_).empty()) return nullptr;
  if (cost * (orders_.size() + (has_functions ? functions_.size() : 0)) > kMaxRowCost) {
    return nullptr;
  }
  size_t index = has_functions ? kCosts : 0;
  uint64_t form_cost = kLeastCost;
  for (; cost > 2 * form_cost; form_cost *= 4) ++index;
  Form& form = forms_[index];
  if (!form.is_prepared) {
    const StringCosts costs{has_functions ? form_cost : 0, orders_.empty() ? 0 : form_cost};
    const absl::MutexLock lock(&mutex_);
    if (!form.is_prepared) form.plan = PrepareToReadStrings(original_, costs).value_or(nullptr);
    // An interruption says nothing of the plan, so the next request tries again.
    if (form.plan == nullptr && !RequestScope::status().ok()) return nullptr;
    form.is_prepared = true;
  }
  return form.plan.get();
}

}  // namespace gpuagg::engine
