#include "server/sql/bind/aggregation.h"

#include "server/base/status.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/padding.h"

namespace gpuagg::engine::sql {
namespace {

int IdOf(const Term* term) { return term == nullptr ? -1 : term->id; }

std::vector<int> SignatureOf(const StateRecipe& state) {
  std::vector<int> signature = {static_cast<int>(state.kind), state.filter->id,
                                static_cast<int>(state.args.size())};
  for (const Term* arg : state.args) signature.push_back(arg->id);
  return signature;
}

// The same aggregate with PostgreSQL's scale, where its argument `x` is padded.
AggregateRecipe UnpaddedRecipe(Builder& b, AggregateRecipe recipe, const Term* x) {
  const bool has_sums = recipe.value == nullptr && recipe.kind != AggregateKind::kState;
  const Term* scale =
      has_sums && x->unpadded->type == kUnconstrained ? UnpaddedScale(b, x) : nullptr;
  if (scale != nullptr) {
    const Term* filter = AllInOrder(b, {recipe.states[1].filter, IsNotNull(b, x, x->at)}, x->at);
    recipe.scale = {StateKind::kMax, {scale}, filter};
    recipe.type = kUnconstrained;
    return recipe;
  }
  for (StateRecipe& state : recipe.states) {
    if (state.kind != StateKind::kCount) std::ranges::fill(state.args, x->unpadded);
  }
  if (recipe.value != nullptr) recipe.value = x->unpadded;
  if (recipe.type.data.is_numeric()) {
    const Type type = x->unpadded->type;
    const bool is_sum = recipe.kind == AggregateKind::kSum && type.data.is_exact_number();
    recipe.type = is_sum ? NumericType(kMaxDigits, type.data.scale) : type;
  }
  return recipe;
}

}  // namespace

bool Aggregation::needs_values() const {
  return std::ranges::any_of(recipes_, [](const auto& recipe) { return recipe.value != nullptr; });
}

const Term* Aggregation::AddGroupingCall(Terms args, int at) {
  Signature signature(args.size());
  std::ranges::transform(args, signature.begin(), IdOf);
  const auto [entry, is_new] =
      grouping_call_indexes_.try_emplace(std::move(signature), grouping_calls_.size());
  // No aggregate has a negative index.
  const Term* leaf = b_.Leaf(Op::kAggregate, SqlType::kInt4, ~entry->second, at);
  if (is_new) grouping_calls_.push_back({std::move(args), leaf});
  return leaf;
}

const Term* Aggregation::Add(AggregateRecipe recipe, int at, int origin) {
  const auto add = [&](AggregateRecipe added) {
    const Term* leaf = AddLeaf(std::move(added), at);
    origins_.emplace_back(origin, leaf->index);
    return leaf;
  };
  const Term* x = recipe.states.size() > 1 ? recipe.states[1].args[0] : recipe.value;
  if (recipe.type.sql != SqlType::kNumeric || x->unpadded == nullptr) return add(std::move(recipe));
  using enum AggregateKind;
  const bool keeps_scale = recipe.kind == kSum || recipe.kind == kState ||
                           recipe.kind == kPercentileDisc || recipe.kind == kMode;
  if (!keeps_scale && UnpaddedForQuotient(x) == x) return add(std::move(recipe));
  const Term* unpadded = add(UnpaddedRecipe(b_, recipe, x));
  const Term* padded = add(std::move(recipe));
  if (keeps_scale) return WithUnpadded(b_, padded, unpadded, x->pads_only_zero);
  padded_recipes_.try_emplace(unpadded->index, padded->index);
  return unpadded;
}

const Term* Aggregation::AsFloat(const Term* term, const Plan& plan) {
  if (term->op != Op::kAggregate) return Cast(b_, term, SqlType::kFloat8);
  const auto padded = padded_recipes_.find(term->index);
  AggregateRecipe recipe = recipes_[padded != padded_recipes_.end() ? padded->second : term->index];
  if (plan.selects_rows()) {
    const Term* value = Cast(b_, recipe.states[1].args[0], SqlType::kFloat8);
    return AddLeaf(RecipeForOnlyValue(b_, value), term->at);
  }
  using enum AggregateKind;
  if (recipe.kind == kState || recipe.kind == kPercentileDisc || recipe.kind == kMode ||
      recipe.scale) {
    return Cast(b_, term, SqlType::kFloat8);
  }
  // A float8 that is computed straight from the exact sums is rounded only once.
  recipe.type = SqlType::kFloat8;
  return AddLeaf(std::move(recipe), term->at);
}

const Term* Aggregation::AddLeaf(AggregateRecipe recipe, int at) {
  const Type type = recipe.type;
  Signature signature = {static_cast<int>(recipe.kind),
                         static_cast<int>(type.sql),
                         IdOf(recipe.value),
                         IdOf(recipe.filter),
                         IdOf(recipe.fraction),
                         recipe.descending,
                         recipe.is_in_array};
  std::ranges::transform(recipe.more_fields, std::back_inserter(signature), IdOf);
  signature.push_back(static_cast<int>(recipe.neighbor));
  for (const StateRecipe& state : recipe.states) {
    std::ranges::copy(SignatureOf(state), std::back_inserter(signature));
  }
  if (recipe.scale) std::ranges::copy(SignatureOf(*recipe.scale), std::back_inserter(signature));
  const auto [entry, is_new] = recipe_indexes_.try_emplace(std::move(signature), recipes_.size());
  if (is_new) recipes_.push_back(std::move(recipe));
  return b_.Leaf(Op::kAggregate, type, entry->second, at);
}

absl::Status Aggregation::StartScan(Terms filters, Terms keys, Plan& plan) {
  filters_ = std::move(filters);
  keys_ = std::move(keys);
  Stage& scan = plan.first_stage();
  ASSIGN_OR_RETURN(scan.filters, EmitPerRow(filters_));
  ASSIGN_OR_RETURN(scan.keys, EmitPerRow(keys_));
  return absl::OkStatus();
}

absl::StatusOr<Expr> Aggregation::Emit(const Term* term, Plan& plan) {
  ASSIGN_OR_RETURN(Expr expr, b_.Emit(term));
  RETURN_IF_ERROR(AddAggregatesOf(expr, plan));
  return expr;
}

std::multimap<int, Placements::OfAggregate> Aggregation::placements() const {
  const auto find = [](const auto& indexes, const Signature& signature) {
    const auto found = indexes.find(signature);
    return found == indexes.end() ? Version1Plan::kMissing : found->second;
  };
  std::multimap<int, Placements::OfAggregate> placements;
  for (const auto& [origin, index] : origins_) {
    const AggregateRecipe& recipe = recipes_[index];
    Placements::OfAggregate placed{
        .scale_state =
            find(state_indexes_, recipe.scale ? SignatureOf(*recipe.scale) : Signature()),
        .counting_scan = find(scan_indexes_, {IdOf(recipe.value), IdOf(recipe.filter)})};
    for (const StateRecipe& state : recipe.states) {
      placed.states.push_back(find(state_indexes_, SignatureOf(state)));
    }
    placements.emplace(origin, std::move(placed));
  }
  return placements;
}

absl::Status Aggregation::AddAggregatesOf(Expr& expr, Plan& plan) {
  for (Expr& arg : expr.args) RETURN_IF_ERROR(AddAggregatesOf(arg, plan));
  if (expr.op != Op::kAggregate) return absl::OkStatus();
  const auto [entry, is_new] = aggregate_indexes_.try_emplace(expr.index, plan.aggregates.size());
  if (is_new) {
    ASSIGN_OR_RETURN(Aggregate aggregate, Lower(recipes_[expr.index], plan));
    plan.aggregates.push_back(std::move(aggregate));
  }
  expr.index = entry->second;
  return absl::OkStatus();
}

absl::StatusOr<Aggregate> Aggregation::Lower(const AggregateRecipe& recipe, Plan& plan) {
  Aggregate aggregate{.kind = recipe.kind,
                      .type = recipe.type.data,
                      .descending = recipe.descending,
                      .is_in_array = recipe.is_in_array};
  aggregate.neighbor = recipe.neighbor;
  for (const StateRecipe& state : recipe.states) {
    ASSIGN_OR_RETURN(aggregate.states.emplace_back(), StateFor(state, plan.first_stage()));
  }
  if (recipe.scale) {
    ASSIGN_OR_RETURN(aggregate.scale_state, StateFor(*recipe.scale, plan.first_stage()));
  }
  if (recipe.value != nullptr) {
    ASSIGN_OR_RETURN(const int counts, CountingScanFor(recipe, plan));
    const Stage stage{.source = counts,
                      .sink = recipe.fraction != nullptr            ? Sink::kQuantiles
                              : recipe.kind == AggregateKind::kMode ? Sink::kModes
                                                                    : Sink::kAggregate};
    const auto known = std::ranges::find(plan.stages, stage);
    aggregate.stage = known != plan.stages.end() ? static_cast<int>(known - plan.stages.begin())
                                                 : plan.AddStage(stage);
  }
  if (recipe.fraction != nullptr) {
    ASSIGN_OR_RETURN(aggregate.fraction, b_.Emit(recipe.fraction));
  }
  return aggregate;
}

absl::StatusOr<int> Aggregation::StateFor(const StateRecipe& recipe, Stage& scan) {
  const auto [entry, is_new] = state_indexes_.try_emplace(SignatureOf(recipe), scan.states.size());
  if (!is_new) return entry->second;
  State& state = scan.states.emplace_back(State{.kind = recipe.kind});
  ASSIGN_OR_RETURN(state.args, EmitPerRow(recipe.args));
  if (!recipe.filter->is_true()) {
    ASSIGN_OR_RETURN(state.filter, b_.EmitPerRow(recipe.filter));
  }
  return entry->second;
}

absl::StatusOr<int> Aggregation::CountingScanFor(const AggregateRecipe& recipe, Plan& plan) {
  const Term* value = recipe.value;
  Signature signature = {value->id, recipe.filter->id};
  std::ranges::transform(recipe.more_fields, std::back_inserter(signature), IdOf);
  const auto [entry, is_new] = scan_indexes_.try_emplace(std::move(signature), plan.scan_count);
  if (!is_new) return entry->second;
  Terms filters = filters_;
  const Term* has_value =
      recipe.more_fields.empty() ? IsNotNull(b_, value, value->at) : b_.Bool(true, value->at);
  for (const Term* test : {recipe.filter, has_value}) {
    if (!test->is_true()) filters.push_back(test);
  }
  Terms keys = keys_;
  keys.push_back(value);
  keys.insert(keys.end(), recipe.more_fields.begin(), recipe.more_fields.end());
  Stage scan{.states = {State{}}, .key_sets = plan.first_stage().key_sets};
  ASSIGN_OR_RETURN(scan.filters, EmitPerRow(filters));
  ASSIGN_OR_RETURN(scan.keys, EmitPerRow(keys));
  return plan.AddStage(std::move(scan));
}

absl::StatusOr<std::vector<Expr>> Aggregation::EmitPerRow(const Terms& terms) {
  std::vector<Expr> exprs;
  for (const Term* term : terms) {
    ASSIGN_OR_RETURN(exprs.emplace_back(), b_.EmitPerRow(term));
  }
  return exprs;
}

}  // namespace gpuagg::engine::sql
