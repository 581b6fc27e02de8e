#include "server/result/kept_entries.h"

#include <algorithm>
#include <cstring>

#include "server/result/hash_index.h"

namespace gpuagg::engine::result {
namespace {

// Kept entries may use only a part of the budget, since merging them later needs a table too.
constexpr size_t kBudgetsPerShare = 4;

}  // namespace

bool KeptEntries::Suit(const Plan& plan, const Entries& entries) {
  const Stage& scan = plan.first_stage();
  const auto has_no_text_to_copy = [&](const auto& field) {
    return field.domain == kNoDomain || entries.texts[field.domain].are_stored;
  };
  if (plan.scan_count > 1 || scan.keys.empty() || plan.rolls_up() || plan.has_grand_total() ||
      std::ranges::any_of(entries.layout->keys, &KeyField::is_in_parts) ||
      std::ranges::any_of(entries.layout->states, &StateField::parts)) {
    return false;
  }
  return entries.texts_stay || (std::ranges::all_of(entries.layout->keys, has_no_text_to_copy) &&
                                std::ranges::all_of(entries.layout->states, has_no_text_to_copy));
}

bool KeptEntries::Add(const Entries& entries) {
  if (size_ == 0) {
    layout_ = *entries.layout;
    texts_.assign(entries.texts.begin(), entries.texts.end());
  }
  const auto has_same_texts = [&](const auto& field) {
    return field.domain == kNoDomain ||
           texts_[field.domain].list.data() == entries.texts[field.domain].list.data();
  };
  if (!std::ranges::all_of(layout_.keys, has_same_texts) ||
      !std::ranges::all_of(layout_.states, has_same_texts)) {
    return false;
  }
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

void KeptEntries::Retain(std::span<const uint32_t> indexes) {
  for (size_ = 0; size_ < indexes.size(); ++size_) {
    std::memmove(&words_[size_ * stride()], entry(indexes[size_]), stride() * sizeof(uint64_t));
  }
  words_.Truncate(size_ * stride());
}

}  // namespace gpuagg::engine::result
