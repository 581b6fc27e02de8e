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

TextParts::Part EntriesOf(const Dictionary* dictionary) {
  return dictionary == nullptr ? TextParts::Part() : dictionary->entries();
}

}  // namespace

TextParts TextList::texts() const {
  if (sorted_) return {*sorted_};
  return {EntriesOf(start_), EntriesOf(computed_), added_.entries()};
}

std::optional<int32_t> TextList::Find(absl::string_view text) const {
  size_t before = 0;
  for (const Dictionary* part :
       std::initializer_list<const Dictionary*>{start_, computed_, &added_}) {
    if (part == nullptr) continue;
    if (const auto code = part->Find(text)) return static_cast<int32_t>(before + *code);
    before += part->entries().size();
  }
  return std::nullopt;
}

int32_t TextList::AddView(absl::string_view text) {
  if (const std::optional<int32_t> number = Find(text)) return *number;
  bytes_ += ViewDictionary::kBytesPerEntry;
  added_.Add(text);
  return static_cast<int32_t>(texts().size() - 1);
}

int32_t TextList::Add(std::string text) {
  if (const std::optional<int32_t> number = Find(text)) return *number;
  bytes_ += ViewDictionary::kBytesPerEntry + kBytesPerComputedText + text.capacity();
  added_.Add(owned_.emplace_back(std::move(text)));
  return static_cast<int32_t>(texts().size() - 1);
}

size_t TextList::BytesToSort() const {
  return texts().size() * (sizeof(SortedText) + sizeof(int32_t) + sizeof(absl::string_view));
}

absl::StatusOr<std::vector<int32_t>> TextList::Sort() {
  const TextParts list = texts();
  std::vector<SortedText> order(list.size());
  for (size_t code = 0; code < order.size(); ++code) order[code] = {PrefixOf(list[code]), code};
  const auto less = [&list](const SortedText& a, const SortedText& b) {
    if (a.prefix != b.prefix) {
      CountComparison(1);
      return a.prefix < b.prefix;
    }
    CountComparison(1 + list[a.code].size() / kBytesPerStep);
    return list[a.code] < list[b.code];
  };
  RETURN_IF_ERROR(UntilInterrupted([&] { SortOnThreads(std::span(order), less); }));
  std::vector<int32_t> ranks(order.size());
  std::vector<absl::string_view> sorted(order.size());
  for (size_t rank = 0; rank < order.size(); ++rank) {
    ranks[order[rank].code] = static_cast<int32_t>(rank);
    sorted[rank] = list[order[rank].code];
  }
  bytes_ += sorted.size() * sizeof(absl::string_view);
  bytes_ -= added_.entries().size() * ViewDictionary::kBytesPerEntry;
  sorted_ = std::move(sorted);
  added_ = {};
  return ranks;
}

}  // namespace gpuagg::engine
