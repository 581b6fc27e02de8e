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
  State count{.args = {counting.keys.back()}};
  std::vector<Expr> filters(counting.filters.begin() + std::ssize(first.filters),
                            counting.filters.end());
  if (!filters.empty() && TestsNotNull(filters.back(), count.args[0])) filters.pop_back();
  if (filters.size() == 1) count.filter = std::move(filters[0]);
  if (filters.size() > 1) count.filter = {Op::kAnd, {TypeId::kBool}, std::move(filters)};
  return count;
}

}  // namespace

bool FoldScans(Plan& plan, std::vector<Collection>& collections) {
  Stage& scan = plan.first_stage();
  const auto add_state = [&scan](State state) {
    scan.states.push_back(std::move(state));
    return static_cast<int>(scan.states.size()) - 1;
  };
  absl::flat_hash_map<std::pair<int, bool>, size_t> known;  // by stage and direction
  for (Aggregate& aggregate : plan.aggregates) {
    if (!aggregate.states.empty()) continue;
    const Stage& counting = plan.stages[plan.stages[aggregate.stage].source];
    if (WordCountOf(counting.keys.back().type) > 1) return false;
    const auto [place, is_new] =
        known.try_emplace({aggregate.stage, aggregate.descending}, collections.size());
    if (is_new) {
      using enum Collection::Kind;
      collections.push_back({.kind = aggregate.fraction ? kRankedValues : kDistinctValues,
                             .state = add_state(CountOfValues(counting, scan)),
                             .descending = aggregate.descending,
                             .counting_scan = plan.stages[aggregate.stage].source});
    }
    Collection& collection = collections[place->second];
    aggregate.stage = 0;
    aggregate.states = {collection.state};
    if (!aggregate.fraction) {
      aggregate.kind = AggregateKind::kCount;
      continue;
    }
    State ranked = scan.states[collection.state];
    ranked.kind = collection.order();
    const bool is_continuous = aggregate.kind == AggregateKind::kPercentileCont;
    aggregate.states.push_back(add_state(ranked));
    collection.percentiles.push_back({*aggregate.fraction, is_continuous, aggregate.states[1]});
    if (is_continuous) {
      aggregate.states.push_back(add_state(ranked));
    } else {
      aggregate.kind = AggregateKind::kState;
    }
  }
  plan.stages.erase(plan.stages.begin() + 1, plan.stages.end() - 1);
  plan.scan_count = 1;
  return true;
}

SetShape::SetShape(const EntryLayout& layout, const ValueRange& values) {
  using kernels::kKeyBitsPerWord;
  for (const KeyField& key : layout.keys) {
    first_bit = std::max({first_bit, key.first_bit + key.bits, key.null_bit + 1});
  }
  const auto span = static_cast<uint64_t>(values.greatest - values.least);
  const int bits = std::max(static_cast<int>(std::bit_width(span)), 1);
  const int used = first_bit % kKeyBitsPerWord;
  if (used > 0 && used + bits > kKeyBitsPerWord) first_bit += kKeyBitsPerWord - used;
  words = (first_bit + bits + kKeyBitsPerWord - 1) / kKeyBitsPerWord;
  if (first_bit + bits <= kMaxBitmapBits) key_space = (span + 1) << first_bit;
}

}  // namespace gpuagg::engine
