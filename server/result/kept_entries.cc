#include "server/result/kept_entries.h"

#include <algorithm>

#include "server/result/hash_index.h"

namespace gpuagg::engine::result {
namespace {

// Kept entries may use only a part of the budget, since merging them later needs a table too.
constexpr size_t kBudgetsPerShare = 4;

}  // namespace

bool KeptEntries::Suit(const Plan& plan, const Entries& entries) {
  const Stage& scan = plan.first_stage();
  const auto is_text = [](const Expr& expr) { return expr.type.is_text(); };
  const auto holds_text = [&](const State& state) {
    return state.kind != StateKind::kCount && std::ranges::any_of(state.args, is_text);
  };
  if (plan.scan_count > 1 || scan.keys.empty() ||
      std::ranges::any_of(entries.layout->keys, &KeyField::is_in_parts) ||
      std::ranges::any_of(entries.layout->states, &StateField::parts)) {
    return false;
  }
  return entries.texts_stay || (std::ranges::none_of(scan.keys, is_text) &&
                                std::ranges::none_of(scan.states, holds_text));
}

bool KeptEntries::Add(const Entries& entries) {
  if (size_ == 0) {
    layout_ = *entries.layout;
    texts_ = entries.texts_stay ? entries.texts : std::span<const absl::string_view>();
  }
  if (!texts_.empty() && texts_.data() != entries.texts.data()) return false;
  const size_t most_bytes = (size_ + entries.count) * stride() * sizeof(uint64_t);
  if (layout_ != *entries.layout || entries.stride != stride() ||
      size_ + entries.count > HashIndex::kMaxItems ||
      most_bytes > budget_.limit_bytes() / kBudgetsPerShare) {
    return false;
  }
  for (size_t first = 0, end = 0; first < entries.count; first = ++end) {
    while (end < entries.count && entries.IsUsed(end)) ++end;
    if (end > first && !words_.Append({entries[first], entries[end]})) {
      words_.Truncate(size_ * stride());
      return false;
    }
  }
  size_ = words_.size() / stride();
  return true;
}

}  // namespace gpuagg::engine::result
