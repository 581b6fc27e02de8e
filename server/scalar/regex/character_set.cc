#include "server/scalar/regex/character_set.h"

#include <algorithm>

namespace gpuagg::engine::regex {

void CharacterSet::Add(Range range) {
  const auto first = std::ranges::partition_point(
      ranges_, [&](const Range& held) { return held.last + 1 < range.first; });
  auto end = first;
  for (; end != ranges_.end() && end->first <= range.last + 1; ++end) {
    range = {std::min(range.first, end->first), std::max(range.last, end->last)};
  }
  ranges_.insert(ranges_.erase(first, end), range);
}

void CharacterSet::Add(const CharacterSet& other) {
  for (const Range& range : other.ranges_) Add(range);
}

void CharacterSet::FoldCase() {
  constexpr char32_t kCaseBit = 'a' - 'A';
  for (const Range& range : std::vector(ranges_)) {
    for (const Range letters : {Range{'A', 'Z'}, Range{'a', 'z'}}) {
      const char32_t first = std::max(range.first, letters.first);
      const char32_t last = std::min(range.last, letters.last);
      if (first <= last) Add({first ^ kCaseBit, last ^ kCaseBit});
    }
  }
}

CharacterSet CharacterSet::Complement() const {
  CharacterSet others;
  char32_t next = 0;
  for (const Range& range : ranges_) {
    if (range.first > next) others.ranges_.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) others.ranges_.push_back({next, kLastCharacter});
  return others;
}

bool CharacterSet::Overlaps(const CharacterSet& other) const {
  return std::ranges::any_of(ranges_, [&](const Range& range) {
    const auto next = std::ranges::lower_bound(other.ranges_, range.first, {}, &Range::last);
    return next != other.ranges_.end() && next->first <= range.last;
  });
}

}  // namespace gpuagg::engine::regex
