#include "server/exec/text_list.h"

#include <algorithm>
#include <utility>

#include "server/base/sorting.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

// The bytes that a computed text takes beyond its characters.
constexpr size_t kBytesPerComputedText = 48;
// The bytes of text that one step of the RequestScope compares.
constexpr size_t kBytesPerStep = 16;

struct SortedText {
  uint64_t prefix;
  size_t code;
};

}  // namespace

std::optional<int32_t> TextList::Find(absl::string_view text) const {
  if (is_sorted_) {
    const auto place = std::ranges::lower_bound(entries_, text);
    if (place == entries_.end() || *place != text) return std::nullopt;
    return static_cast<int32_t>(place - entries_.begin());
  }
  if (const auto code = start_ != nullptr ? start_->Find(text) : std::nullopt) return code;
  const std::optional<int32_t> code = added_.Find(text);
  return code ? std::optional(static_cast<int32_t>(start_count() + *code)) : std::nullopt;
}

int32_t TextList::AddView(absl::string_view text) {
  if (const auto code = start_ != nullptr ? start_->Find(text) : std::nullopt) return *code;
  const size_t known = added_.entries().size();
  const int32_t code = added_.Add(text);
  if (added_.entries().size() > known) bytes_ += ViewDictionary::kBytesPerEntry;
  return static_cast<int32_t>(start_count() + code);
}

int32_t TextList::Add(std::string text) {
  if (const std::optional<int32_t> code = Find(text)) return *code;
  bytes_ += kBytesPerComputedText + text.capacity();
  return AddView(computed_.emplace_back(std::move(text)));
}

size_t TextList::BytesToFinish(bool sorts) const {
  const size_t count = start_count() + added_.entries().size();
  const bool joins = start_ != nullptr && !added_.entries().empty();
  constexpr size_t kBytesToSort = sizeof(SortedText) + sizeof(int32_t) + sizeof(absl::string_view);
  return count * ((joins ? sizeof(absl::string_view) : 0) + (sorts ? kBytesToSort : 0));
}

absl::StatusOr<std::vector<int32_t>> TextList::Finish(bool sorts) {
  const std::span added = added_.entries();
  entries_ = start_ != nullptr ? start_->entries() : added;
  if (start_ != nullptr && !added.empty()) {
    list_.reserve(entries_.size() + added.size());
    list_.assign(entries_.begin(), entries_.end());
    list_.insert(list_.end(), added.begin(), added.end());
    entries_ = list_;
  }
  if (sorts || !list_.empty()) bytes_ += entries_.size() * sizeof(absl::string_view);
  return sorts ? Sort() : std::vector<int32_t>();
}

absl::StatusOr<std::vector<int32_t>> TextList::Sort() {
  std::vector<SortedText> order(entries_.size());
  for (size_t code = 0; code < order.size(); ++code) order[code] = {PrefixOf(entries_[code]), code};
  const auto less = [this](const SortedText& a, const SortedText& b) {
    if (a.prefix != b.prefix) {
      CountComparison(1);
      return a.prefix < b.prefix;
    }
    CountComparison(1 + entries_[a.code].size() / kBytesPerStep);
    return entries_[a.code] < entries_[b.code];
  };
  RETURN_IF_ERROR(UntilInterrupted([&] { SortOnThreads(std::span(order), less); }));
  std::vector<int32_t> ranks(order.size());
  std::vector<absl::string_view> sorted(order.size());
  for (size_t rank = 0; rank < order.size(); ++rank) {
    ranks[order[rank].code] = static_cast<int32_t>(rank);
    sorted[rank] = entries_[order[rank].code];
  }
  list_ = std::move(sorted);
  entries_ = list_;
  is_sorted_ = true;
  bytes_ -= added_.entries().size() * ViewDictionary::kBytesPerEntry;
  added_ = {};
  return ranks;
}

}  // namespace gpuagg::engine
