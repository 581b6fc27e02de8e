#include "server/exec/find_rows.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "server/base/request_scope.h"
#include "server/data/zones.h"
#include "server/exec/index_search.h"
#include "server/exec/zone_probes.h"

namespace gpuagg::engine {
namespace {

// The search of a chunk must pay its way. A visit to a group costs as much as reading this many
// zones on a fast device, and each zone that is ruled out earns one. When the credit is spent, the
// undecided nodes are read. It starts with enough for both ends of a range, and some to spare.
constexpr int64_t kZonesPerVisit = 4;
constexpr int64_t kFirstCredit = 12 * kZonesPerVisit;

// A few ranges cost a large scan nothing. The more there are, the wider the gaps that are closed,
// up to the rows that a GPU reads while the host writes one range.
constexpr uint64_t kGapRowsPerRange = 64;
constexpr uint64_t kMaxGapRows = uint64_t{1} << 16;

// Leaves of a zone tree, from `first` to before `end`.
struct Leaves {
  size_t first;
  size_t end;

  size_t size() const { return end > first ? end - first : 0; }
  Leaves Within(Leaves other) const {
    return {std::max(first, other.first), std::min(end, other.end)};
  }
};

// The leaves below a node, which is numbered within its level.
Leaves LeavesOf(int level, size_t node) {
  const int shift = level * ZoneGroup::kSizeBits;
  return {node << shift, (node + 1) << shift};
}

// A bit for each child in a group that has some of the leaves below it. REQUIRES: one has.
uint32_t ChildrenWith(Leaves leaves, int level, size_t group) {
  const Leaves own = leaves.Within(LeavesOf(level + 1, group));
  const int shift = level * ZoneGroup::kSizeBits;
  const size_t first = (own.first >> shift) % ZoneGroup::kSize;
  const size_t last = ((own.end - 1) >> shift) % ZoneGroup::kSize;
  return (2U << last) - (1U << first);
}

class ZoneSearch {
 public:
  ZoneSearch(ZoneProbes& probes, const Source& source, RowRange within,
             std::vector<ChunkRows>& found)
      : probes_(probes), source_(source), within_(within), found_(found) {}

  void Run() {
    Leaves chunks{0, source_.chunks.size()};
    if (within_.count < source_.rows) {
      chunks = {NumberOfChunk(within_.first), NumberOfChunk(within_.end() - 1) + 1};
    }
    if (probes_.probes().empty()) return AddChunks(chunks);
    const ZoneLevels levels(source_.chunks.size());
    VisitChunks(levels, chunks, levels.top(), 0);
  }

  void AddChunks(Leaves chunks) {
    for (const SourceChunk& chunk : source_.chunks.subspan(chunks.first, chunks.size())) {
      Enter(chunk);
      found_.push_back({&chunk, first_row_, end_row_ - first_row_});
    }
  }

 private:
  size_t NumberOfChunk(uint64_t row) const {
    return &ChunkOf(source_.chunks, row) - source_.chunks.data();
  }

  void Enter(const SourceChunk& chunk) {
    chunk_ = &chunk;
    first_row_ = static_cast<uint32_t>(std::max(within_.first, chunk.first_row) - chunk.first_row);
    end_row_ =
        static_cast<uint32_t>(std::min<uint64_t>(within_.end() - chunk.first_row, chunk.rows));
  }

  void VisitChunks(const ZoneLevels& levels, Leaves chunks, int level, size_t group) {
    probes_.Search(source_.columns);
    const size_t place = levels.PlaceOf(level, group);
    uint32_t some = probes_.Meet(place) & ChildrenWith(chunks, level, group);
    const uint32_t all = level == 0 || some == 0 ? 0 : probes_.Meet(place + 1);
    for (; some != 0; some &= some - 1) {
      const int child = std::countr_zero(some);
      const size_t node = group * ZoneGroup::kSize + child;
      if (((all >> child) & 1) != 0) {
        AddChunks(LeavesOf(level, node).Within(chunks));
      } else if (level > 0) {
        VisitChunks(levels, chunks, level - 1, node);
      } else {
        SearchChunk(node);
      }
    }
  }

  void SearchChunk(size_t number) {
    const SourceChunk& chunk = source_.chunks[number];
    // An interruption lasts, so the caller's next check meets it.
    if (chunk.rows <= kZoneRows || !RequestScope::Spend(std::exchange(steps_, 0))) {
      return AddChunks({number, number + 1});
    }
    Enter(chunk);
    probes_.Search(chunk.columns);
    credit_ = kFirstCredit;
    const ZoneLevels levels(DivideUp(chunk.rows, kZoneRows));
    VisitZones(levels, {first_row_ / kZoneRows, DivideUp(end_row_, kZoneRows)}, levels.top(), 0);
  }

  void VisitZones(const ZoneLevels& levels, Leaves zones, int level, size_t group) {
    const size_t place = levels.PlaceOf(level, group);
    const uint32_t children = ChildrenWith(zones, level, group);
    uint32_t some = probes_.Meet(place) & children;
    const uint32_t all = level == 0 || some == 0 ? some : probes_.Meet(place + 1) & some;
    credit_ += (int64_t{std::popcount(children ^ some)} << (level * ZoneGroup::kSizeBits)) -
               kZonesPerVisit;
    steps_ += probes_.probes().size() * ZoneGroup::kSize;
    while (some != 0) {
      const int child = std::countr_zero(some);
      const size_t node = group * ZoneGroup::kSize + child;
      const int run = std::countr_one((credit_ > 0 ? all : some) >> child);
      if (run == 0) {
        VisitZones(levels, zones, level - 1, node);
      } else {
        AddZones({LeavesOf(level, node).first, LeavesOf(level, node + run).first});
      }
      some &= ~0U << (child + std::max(run, 1));
    }
  }

  void AddZones(Leaves zones) {
    const auto first = static_cast<uint32_t>(std::max<size_t>(zones.first * kZoneRows, first_row_));
    const auto end = static_cast<uint32_t>(std::min<size_t>(zones.end * kZoneRows, end_row_));
    ChunkRows* last = found_.empty() ? nullptr : &found_.back();
    if (last != nullptr && last->chunk == chunk_ && last->first + last->count == first) {
      last->count = end - last->first;
    } else {
      found_.push_back({chunk_, first, end - first});
    }
  }

  ZoneProbes& probes_;
  const Source& source_;
  const RowRange within_;
  std::vector<ChunkRows>& found_;
  size_t steps_ = 0;  // that the RequestScope has yet to count

  // The chunk that is being searched, and its part of `within_`.
  const SourceChunk* chunk_ = nullptr;
  uint32_t first_row_ = 0;
  uint32_t end_row_ = 0;
  int64_t credit_ = 0;
};

}  // namespace

void FindRows(const ZoneFilter& filter, std::span<const int> columns, const Source& source,
              std::span<const kernels::Cell> cells, RowRange within, std::vector<ChunkRows>& found,
              std::vector<IndexPointer>* indexes) {
  thread_local ZoneProbes probes;
  found.clear();
  if (indexes != nullptr) indexes->clear();
  if (within.count == 0) return;
  const bool has_zones = !source.columns.empty() && source.columns[0].zones != nullptr;
  const ZoneFilter no_filter;
  if (!probes.Bind(has_zones ? filter : no_filter, columns, source, cells)) return;
  ZoneSearch(probes, source, within, found).Run();
  if (indexes != nullptr && has_zones) SearchIndexes(probes, source, found, *indexes);
}

void RowUnion::Add(std::span<const ChunkRows> rows) {
  for (const ChunkRows& some : rows) {
    ranges_.push_back({some.chunk->first_row + some.first, some.count});
  }
  // This keeps the ranges of any number of calls within a few times the table's zones.
  if (ranges_.size() > 2 * joined_count_) Join(0);
}

std::vector<RowRange> RowUnion::Ranges() && {
  Join(0);
  Join(std::min(ranges_.size() * kGapRowsPerRange, kMaxGapRows));
  return std::move(ranges_);
}

void RowUnion::Join(uint64_t gap) {
  if (!std::ranges::is_sorted(ranges_, {}, &RowRange::first)) {
    std::ranges::sort(ranges_, {}, &RowRange::first);
  }
  size_t kept = 0;
  for (const RowRange range : ranges_) {
    if (kept == 0 || range.first > ranges_[kept - 1].end() + gap) {
      ranges_[kept++] = range;
    } else {
      RowRange& last = ranges_[kept - 1];
      last.count = std::max(last.end(), range.end()) - last.first;
    }
  }
  ranges_.resize(kept);
  joined_count_ = kept;
}

}  // namespace gpuagg::engine
