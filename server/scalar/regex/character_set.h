#pragma once

#include <span>
#include <vector>

namespace gpuagg::engine::regex {

// A set of Unicode code points.
class CharacterSet {
 public:
  static constexpr char32_t kLastCharacter = 0x10ffff;

  struct Range {
    char32_t first;
    char32_t last;

    bool operator==(const Range&) const = default;
  };

  static CharacterSet All() { return CharacterSet().Complement(); }

  // In order, with a gap between each two.
  std::span<const Range> ranges() const { return ranges_; }

  void Add(Range range);
  void Add(const CharacterSet& other);
  // Adds the other case of each ASCII letter, which is all that the C collation folds.
  void FoldCase();

  CharacterSet Complement() const;
  bool Overlaps(const CharacterSet& other) const;

  bool operator==(const CharacterSet&) const = default;

 private:
  std::vector<Range> ranges_;
};

}  // namespace gpuagg::engine::regex
