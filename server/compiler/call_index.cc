#include "server/compiler/call_index.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "kernels/abi/call_index.h"
#include "server/base/integers.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

constexpr size_t kLinksPerPlace = sizeof(Cell) / sizeof(uint32_t);
// About one row in this many then needs a search.
constexpr size_t kBucketsPerCut = 16;
// Every row asks the root, which is worth a bucket for each value of a small range.
constexpr size_t kBucketsPerCutOfRoot = 64;
constexpr size_t kMaxBuckets = 8192;
// A call is in every node whose rows it may want. This bounds their sum over all nodes.
constexpr size_t kMaxMembersPerRegion = 8;

// The pieces into which the ends of some intervals cut all values. Piece 0 is below the first cut,
// and piece i starts at cut i - 1.
class Pieces {
 public:
  // REQUIRES: there is an interval, and none is empty.
  explicit Pieces(std::span<const Interval> intervals) {
    cuts_.reserve(2 * intervals.size());
    for (const Interval& interval : intervals) {
      cuts_.push_back(interval.least);
      if (interval.greatest < Interval().greatest) cuts_.push_back(interval.greatest + 1);
    }
    std::ranges::sort(cuts_);
    cuts_.erase(std::unique(cuts_.begin(), cuts_.end()), cuts_.end());
  }

  size_t size() const { return cuts_.size() + 1; }
  int64_t StartOf(size_t piece) const { return cuts_[piece - 1]; }
  // How far the piece starts above the first cut.
  uint64_t OffsetOf(size_t piece) const {
    return static_cast<uint64_t>(StartOf(piece)) - static_cast<uint64_t>(StartOf(1));
  }
  size_t Find(int64_t value) const {
    return std::ranges::upper_bound(cuts_, value) - cuts_.begin();
  }

 private:
  std::vector<int64_t> cuts_;
};

class Builder {
 public:
  Builder(size_t levels, CallIndex::IntervalOf interval_of, size_t max_regions, size_t max_places)
      : levels_(levels),
        interval_of_(interval_of),
        max_regions_(max_regions),
        max_places_(max_places) {}

  // REQUIRES: there is a call, and none has an empty interval.
  std::optional<CallIndex> Build(std::span<const uint32_t> calls) && {
    if (levels_ == 0) {
      index_.regions = 1;
      for (const uint32_t call : calls) index_.runs.push_back({call, 0, 1});
    } else {
      AddNode(calls, 0);
    }
    if (is_too_large()) return std::nullopt;
    return std::move(index_);
  }

 private:
  // The first and the last piece that a call wants.
  using Extent = std::pair<size_t, size_t>;

  bool is_too_large() const {
    return index_.regions > max_regions_ || index_.places.size() > max_places_ ||
           members_ > kMaxMembersPerRegion * max_regions_;
  }

  uint32_t Reserve(size_t places) {
    index_.places.resize(index_.places.size() + places);
    return static_cast<uint32_t>(index_.places.size() - places);
  }

  uint32_t AddNode(std::span<const uint32_t> calls, size_t level) {
    const uint32_t place = Reserve(1);
    std::vector<Interval> intervals(calls.size());
    for (size_t i = 0; i < calls.size(); ++i) intervals[i] = interval_of_(calls[i], level);
    const Pieces pieces(intervals);
    std::vector<Extent> extents(calls.size());
    std::vector<int> counts(pieces.size() + 1);  // of the calls that want each piece
    for (size_t i = 0; i < calls.size(); ++i) {
      extents[i] = {pieces.Find(intervals[i].least), pieces.Find(intervals[i].greatest)};
      ++counts[extents[i].first];
      --counts[extents[i].second + 1];
    }
    counts.pop_back();
    std::partial_sum(counts.begin(), counts.end(), counts.begin());

    const std::vector<uint32_t> links = level + 1 == levels_
                                            ? AddRegions(calls, extents, counts)
                                            : AddChildren(calls, extents, counts, level + 1);
    if (is_too_large()) return 0;
    const kernels::IndexNode node =
        AddBuckets(pieces, links, level == 0 ? kBucketsPerCutOfRoot : kBucketsPerCut);
    index_.places[place] = std::bit_cast<Cell>(node);
    return place;
  }

  // These two return the link of each piece.
  std::vector<uint32_t> AddRegions(std::span<const uint32_t> calls, std::span<const Extent> extents,
                                   std::span<const int> counts) {
    std::vector<uint32_t> links(counts.size());
    for (size_t piece = 0; piece < counts.size(); ++piece) {
      if (counts[piece] > 0) links[piece] = ++index_.regions;
    }
    for (size_t i = 0; i < calls.size(); ++i) {
      index_.runs.push_back({calls[i], links[extents[i].first] - 1, links[extents[i].second]});
    }
    return links;
  }

  std::vector<uint32_t> AddChildren(std::span<const uint32_t> calls,
                                    std::span<const Extent> extents, std::span<const int> counts,
                                    size_t level) {
    // The pieces' calls are listed one piece after another, and each list is filled from its end.
    std::vector<size_t> starts(counts.size());
    std::inclusive_scan(counts.begin(), counts.end(), starts.begin(), std::plus(), size_t{0});
    members_ += starts.back();
    if (is_too_large()) return {};
    std::vector<uint32_t> members(starts.back());
    for (size_t i = 0; i < calls.size(); ++i) {
      for (size_t piece = extents[i].first; piece <= extents[i].second; ++piece) {
        members[--starts[piece]] = calls[i];
      }
    }
    std::vector<uint32_t> links(counts.size());
    for (size_t piece = 0; piece < counts.size() && !is_too_large(); ++piece) {
      if (counts[piece] == 0) continue;
      links[piece] = AddNode(std::span(members).subspan(starts[piece], counts[piece]), level);
    }
    return links;
  }

  kernels::IndexNode AddBuckets(const Pieces& pieces, std::span<const uint32_t> links,
                                size_t buckets_per_cut) {
    const size_t last_piece = pieces.size() - 1;
    const uint64_t span = pieces.OffsetOf(last_piece);
    const int shift = std::bit_width(span / std::min(buckets_per_cut * last_piece, kMaxBuckets));
    const uint64_t last_bucket = span >> shift;

    std::vector<uint32_t> buckets(1 + last_bucket + 1);
    size_t piece = 1;
    for (uint64_t bucket = 0; bucket <= last_bucket; ++bucket) {
      if (piece < last_piece && pieces.OffsetOf(piece + 1) == bucket << shift) ++piece;
      const size_t first = piece;
      while (piece < last_piece && pieces.OffsetOf(piece + 1) >> shift == bucket) ++piece;
      buckets[1 + bucket] = first == piece ? links[piece] : AddSplits(pieces, links, first, piece);
    }
    const uint32_t place = Reserve(DivideUp(buckets.size(), kLinksPerPlace));
    std::memcpy(&index_.places[place], buckets.data(), buckets.size() * sizeof(uint32_t));
    return {.base = pieces.StartOf(1),
            .links = static_cast<uint32_t>(place * kLinksPerPlace),
            .last_bucket = static_cast<uint16_t>(last_bucket),
            .shift = static_cast<uint16_t>(shift)};
  }

  // Returns a link that tells the pieces from `first` to `last` apart.
  uint32_t AddSplits(const Pieces& pieces, std::span<const uint32_t> links, size_t first,
                     size_t last) {
    if (first == last) return links[first];
    const size_t middle = (first + last + 1) / 2;
    const kernels::IndexSplit split{.value = pieces.StartOf(middle),
                                    .if_less = AddSplits(pieces, links, first, middle - 1),
                                    .otherwise = AddSplits(pieces, links, middle, last)};
    index_.places.push_back(std::bit_cast<Cell>(split));
    return kernels::kIsSplit + static_cast<uint32_t>(index_.places.size() - 1);
  }

  const size_t levels_;
  const CallIndex::IntervalOf interval_of_;
  const size_t max_regions_;
  const size_t max_places_;
  size_t members_ = 0;
  CallIndex index_;
};

}  // namespace

std::optional<CallIndex> CallIndex::Build(size_t calls, size_t levels, IntervalOf interval_of,
                                          size_t max_regions, size_t max_places) {
  std::vector<uint32_t> wanting;
  for (uint32_t call = 0; call < calls; ++call) {
    size_t level = 0;
    while (level < levels && !interval_of(call, level).empty()) ++level;
    if (level == levels) wanting.push_back(call);
  }
  if (wanting.empty()) return std::nullopt;
  return Builder(levels, interval_of, max_regions, max_places).Build(wanting);
}

CallIndex CallIndex::OfAllRows(size_t levels) {
  const auto everything = [](size_t /*call*/, size_t /*level*/) { return Interval(); };
  return Build(1, levels, everything, 1 + levels, kernels::kIsSplit).value_or(CallIndex());
}

}  // namespace gpuagg::engine
