#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "server/base/integers.h"

// A *zone* is a run of kZoneRows rows of a chunk. For each column, a resident table keeps the least
// and greatest value of every zone, so that a scan can skip the zones in which no row can match.
//
// A *zone tree* finds those without visiting them all. Each chunk has one over its zones, and the
// table has one over its chunks. A node of either describes the zones below it in two ways. Their
// *hull* is the range that holds them all: a test that misses the hull misses every zone. Their
// *core* runs from the greatest of their least values to the least of their greatest ones: a test
// that reaches both those ends meets every zone. Either way a search need not look further down.
// It stops early both on sorted values, and on shuffled ones, whose zones are all alike.

namespace gpuagg::engine {

inline constexpr size_t kZoneRows = 1024;

// Values are as a kernel holds them, so text is codes. A numeric beyond an int64 is clamped to
// it, and an interval or a uuid is its high word.
struct Zone {
  // The defaults stand for no value.
  int64_t least = std::numeric_limits<int64_t>::max();
  int64_t greatest = std::numeric_limits<int64_t>::min();
  bool has_nulls = false;
};

Zone HullOf(const Zone& a, const Zone& b);

struct ZoneNode {
  Zone hull;
  Zone core;  // has NULLs if every zone does
};

// The hulls, or the cores, of the children of one node.
struct ZoneGroup {
  static constexpr int kSizeBits = 3;
  static constexpr size_t kSize = size_t{1} << kSizeBits;

  std::array<int64_t, kSize> least{};
  std::array<int64_t, kSize> greatest{};
  uint32_t has_nulls = 0;  // a bit for each child
};

// Where a tree's groups are in its array. Level 0 has the hulls of the leaves. On the levels above,
// each group of hulls is followed by its cores. The top level has one group.
class ZoneLevels {
 public:
  // REQUIRES: there is a leaf.
  explicit ZoneLevels(size_t leaves) {
    for (size_t groups = DivideUp(leaves, ZoneGroup::kSize); groups > 1; ++top_) {
      starts_[top_ + 1] = PlaceOf(top_, groups);
      groups = DivideUp(groups, ZoneGroup::kSize);
    }
  }

  int top() const { return top_; }
  size_t size() const { return PlaceOf(top_, 1); }
  size_t PlaceOf(int level, size_t group) const {
    return starts_[level] + (level == 0 ? group : 2 * group);
  }

 private:
  static constexpr size_t kMaxLevels = 12;

  std::array<uint32_t, kMaxLevels> starts_{};
  int top_ = 0;
};

struct ZoneTree {
  ZoneNode root;
  std::vector<ZoneGroup> groups;  // as ZoneLevels lays them out; empty if there is no leaf
};

ZoneTree BuildZoneTree(std::vector<ZoneNode> leaves);

}  // namespace gpuagg::engine
