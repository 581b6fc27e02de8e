#include "server/compiler/domain_texts.h"

#include <algorithm>

#include "server/compiler/scan_stats.h"

namespace gpuagg::engine {

int64_t DomainTexts::EntriesOf(int column) const {
  return std::ssize(source_.columns[columns_[column]].dictionary->entries());
}

std::optional<int> DomainTexts::StartOf(int domain) const {
  const TextDomain& texts = inputs_.domains[domain];
  if (texts.column || texts.is_ordered || inputs_.has_per_row_inputs) return texts.column;
  std::optional<int> start;
  for (const Input& input : inputs_.inputs) {
    if (input.domain != domain || !input.is_bare_column()) continue;
    if (!start || EntriesOf(input.column) > EntriesOf(*start)) start = input.column;
  }
  return start;
}

int64_t DomainTexts::MostTextsOf(int domain) const {
  const TextDomain& texts = inputs_.domains[domain];
  if (texts.column) return EntriesOf(*texts.column);
  if (inputs_.has_per_row_inputs || std::ranges::any_of(texts.constants, UsesParameters)) {
    return kMaxTextCount;
  }
  int64_t count = std::ssize(texts.constants);
  for (const Input& input : inputs_.inputs) {
    // A function may give a text for NULL too.
    if (input.domain == domain) count += EntriesOf(input.column) + 1;
  }
  return std::min(count, kMaxTextCount);
}

}  // namespace gpuagg::engine
