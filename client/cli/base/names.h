#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/base/ascii.h"

namespace gpuagg::cli {

// Finds a name as SQL does: exactly, or else regardless of case where that is unambiguous.
template <typename Named, typename NameOf = std::identity>
std::optional<size_t> FindName(const std::vector<Named>& candidates, const std::string& name,
                               NameOf name_of = {}) {
  const auto is_alike = [&](const std::string& other) { return EqualsIgnoringCase(other, name); };
  auto found = std::ranges::find(candidates, name, name_of);
  if (found == candidates.end() && std::ranges::count_if(candidates, is_alike, name_of) == 1) {
    found = std::ranges::find_if(candidates, is_alike, name_of);
  }
  if (found == candidates.end()) return std::nullopt;
  return found - candidates.begin();
}

// Whether the name is a word of the SQL, in any case. REQUIRES: `lower_sql` is in lower case.
bool IsMentioned(const std::string& name, std::string_view lower_sql);

// Whether the text holds a name such as column1, which a column gets if no header names it.
bool HasDefaultName(std::string_view text);

// A line that offers the name nearest to one that was not found, or else lists them.
std::string SuggestColumn(std::string_view wanted, const std::vector<std::string>& names);

}  // namespace gpuagg::cli
