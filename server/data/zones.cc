#include "server/data/zones.h"

#include <algorithm>

namespace gpuagg::engine {
namespace {

Zone CoreOf(const Zone& a, const Zone& b) {
  return {std::max(a.least, b.least), std::min(a.greatest, b.greatest), a.has_nulls && b.has_nulls};
}

void Set(ZoneGroup& group, size_t child, const Zone& zone) {
  group.least[child] = zone.least;
  group.greatest[child] = zone.greatest;
  group.has_nulls |= (zone.has_nulls ? 1U : 0U) << child;
}

}  // namespace

Zone HullOf(const Zone& a, const Zone& b) {
  return {std::min(a.least, b.least), std::max(a.greatest, b.greatest), a.has_nulls || b.has_nulls};
}

ZoneTree BuildZoneTree(std::vector<ZoneNode> leaves) {
  if (leaves.empty()) return {};
  const ZoneLevels levels(leaves.size());
  std::vector<ZoneGroup> groups(levels.size());
  std::vector<ZoneNode>& nodes = leaves;  // each level takes the place of the one below
  for (int level = 0; level <= levels.top(); ++level) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      const ZoneNode node = nodes[i];
      const size_t child = i % ZoneGroup::kSize;
      const size_t place = levels.PlaceOf(level, i / ZoneGroup::kSize);
      Set(groups[place], child, node.hull);
      if (level > 0) Set(groups[place + 1], child, node.core);
      ZoneNode& parent = nodes[i / ZoneGroup::kSize];
      parent = child == 0
                   ? node
                   : ZoneNode{HullOf(parent.hull, node.hull), CoreOf(parent.core, node.core)};
    }
    nodes.resize(DivideUp(nodes.size(), ZoneGroup::kSize));
  }
  return {nodes[0], std::move(groups)};
}

}  // namespace gpuagg::engine
