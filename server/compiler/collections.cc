#include "server/compiler/collections.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/compiler/inputs.h"

namespace gpuagg::engine {
namespace {

constexpr int kMaxBitmapBits = 34;

bool TestsNotNull(const Expr& filter, const Expr& value) {
  return filter.op == Op::kNot && filter.args[0].op == Op::kIsNull &&
         filter.args[0].args[0] == value;
}

// A count of the values that `counting` groups by, as a state of the plan's first scan.
State CountOfValues(const Stage& counting, const Stage& first) {
  State count{.args = {counting.keys.begin() + std::ssize(first.keys), counting.keys.end()}};
  std::vector<Expr> filters(counting.filters.begin() + std::ssize(first.filters),
                            counting.filters.end());
  if (count.args.size() == 1 && !filters.empty() && TestsNotNull(filters.back(), count.args[0])) {
    filters.pop_back();
  }
  if (filters.size() == 1) count.filter = std::move(filters[0]);
  if (filters.size() > 1) count.filter = {Op::kAnd, {TypeId::kBool}, std::move(filters)};
  return count;
}

Collection::Kind CollectionFor(Sink sink) {
  using enum Collection::Kind;
  return sink == Sink::kQuantiles ? kRankedValues
         : sink == Sink::kModes   ? kCountedValues
                                  : kDistinctValues;
}

// Restates the aggregate in terms of states, which it adds to the scan for the collection to fill.
void FoldAggregate(Aggregate& aggregate, Collection& collection, Stage& scan) {
  const auto add_state = [&](StateKind kind) {
    State state = scan.states[collection.state];
    state.kind = kind;
    scan.states.push_back(std::move(state));
    return static_cast<int>(scan.states.size()) - 1;
  };
  aggregate.stage = 0;
  aggregate.states = {collection.state};
  if (aggregate.kind == AggregateKind::kCountDistinct) {
    aggregate.kind = AggregateKind::kCount;
    return;
  }
  if (!aggregate.fraction) {
    // Of values that are equally frequent, the mode is the first in their order.
    const bool is_mode = aggregate.kind == AggregateKind::kMode;
    const StateKind first = collection.descending ? StateKind::kMax : StateKind::kMin;
    if (!collection.value_state) {
      collection.value_state = add_state(is_mode ? first : StateKind::kSum);
    }
    aggregate.states.push_back(*collection.value_state);
    if (is_mode) aggregate.kind = AggregateKind::kState;
    return;
  }
  const bool is_continuous = aggregate.kind == AggregateKind::kPercentileCont;
  aggregate.states.push_back(add_state(collection.order()));
  collection.percentiles.push_back({*aggregate.fraction, is_continuous, aggregate.states[1]});
  if (is_continuous) {
    aggregate.states.push_back(add_state(collection.order()));
  } else {
    aggregate.kind = AggregateKind::kState;
  }
}

}  // namespace

bool FoldScans(Plan& plan, std::vector<Collection>& collections) {
  if (plan.rolls_up()) return false;
  Stage& scan = plan.first_stage();
  absl::flat_hash_map<std::pair<int, bool>, size_t> known;  // by stage and direction
  for (Aggregate& aggregate : plan.aggregates) {
    if (!aggregate.states.empty()) continue;
    const Stage& stage = plan.stages[aggregate.stage];
    const auto [place, is_new] =
        known.try_emplace({aggregate.stage, aggregate.descending}, collections.size());
    if (is_new) {
      collections.push_back({.kind = CollectionFor(stage.sink),
                             .state = static_cast<int>(scan.states.size()),
                             .descending = aggregate.descending,
                             .counting_scan = stage.source});
      scan.states.push_back(CountOfValues(plan.stages[stage.source], scan));
      const auto is_wide = [](const Expr& value) { return WordCountOf(value.type) > 1; };
      if (std::ranges::any_of(scan.states.back().args, is_wide)) return false;
    }
    FoldAggregate(aggregate, collections[place->second], scan);
  }
  plan.stages.erase(plan.stages.begin() + 1, plan.stages.end() - 1);
  plan.scan_count = 1;
  return true;
}

uint64_t MaskOfGroupKey(int group_words, int first_bit) {
  if (first_bit >= group_words * kernels::kKeyBitsPerWord) return ~uint64_t{0};
  return kernels::kKeyWordUsed | ((uint64_t{1} << first_bit % kernels::kKeyBitsPerWord) - 1);
}

SetShape::SetShape(const EntryLayout& layout, const ValueRange& values) : values(values) {
  using kernels::kKeyBitsPerWord;
  for (const KeyField& key : layout.keys) {
    first_bit = std::max({first_bit, key.first_bit + key.bits, key.null_bit + 1});
  }
  const auto span = static_cast<uint64_t>(values.greatest - values.least);
  bits = std::max(static_cast<int>(std::bit_width(span)), 1);
  const int used = first_bit % kKeyBitsPerWord;
  if (used > 0 && used + bits > kKeyBitsPerWord) first_bit += kKeyBitsPerWord - used;
  words = (first_bit + bits + kKeyBitsPerWord - 1) / kKeyBitsPerWord;
  key_mask = MaskOfGroupKey(layout.key_words, first_bit);
  if (first_bit + bits <= kMaxBitmapBits) key_space = (span + 1) << first_bit;
}

}  // namespace gpuagg::engine
