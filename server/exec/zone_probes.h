#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/abi/layout.h"
#include "server/compiler/zone_filter.h"
#include "server/data/source.h"
#include "server/data/zones.h"

namespace gpuagg::engine {

// A ZoneFilter with one call's constants put in. What is left are *probes*, which ask only about
// the values that are stored. It keeps its memory over Bind().
class ZoneProbes {
 public:
  // Inclusive, and never empty.
  struct Interval {
    int64_t least;
    int64_t greatest;
  };

  // The probes form a tree, in which each is followed by its arguments.
  struct Probe {
    enum class Kind : uint8_t { kAll, kAny, kNulls, kValues };

    Kind kind;
    uint32_t size = 1;  // with all the probes below it
    int column = 0;     // in the source
    // The values, as intervals that ascend and do not touch.
    uint32_t first_interval = 0;
    uint32_t interval_count = 0;
    const ZoneGroup* tree = nullptr;  // the one that is being searched
  };

  // Returns false if no row need be read. `columns` is Plan::columns.
  // REQUIRES: the source is a resident table.
  bool Bind(const ZoneFilter& filter, std::span<const int> columns, const Source& source,
            std::span<const kernels::Cell> cells);

  // Empty if every row must be read.
  std::span<const Probe> probes() const { return probes_; }
  // The probes that every row must pass, with their arguments.
  std::span<const Probe> conjuncts() const {
    return probes().subspan(!probes_.empty() && probes_[0].kind == Probe::Kind::kAll ? 1 : 0);
  }
  std::span<const Interval> IntervalsOf(const Probe& probe) const {
    return std::span(intervals_).subspan(probe.first_interval, probe.interval_count);
  }

  // Turns to the zone trees of these columns, which are a source's or a chunk's.
  template <typename Column>
  void Search(std::span<const Column> columns) {
    for (Probe& probe : probes_) probe.tree = columns[probe.column].zones;
  }
  // A bit for each child, of the group at this place of the trees, that the probes meet.
  uint32_t Meet(size_t place) const { return Meet(probes_.data(), place); }

 private:
  enum class Outcome : uint8_t { kNever, kAlways, kMayFail, kProbed };

  // These add probes only if they return kProbed.
  Outcome Add(const ZoneTest& test);
  Outcome AddJunction(Probe::Kind kind, std::span<const ZoneTest> args, bool stops_at_failure);
  Outcome AddValues(const ZoneTest& test);

  // Folds the last probe into the one before it, if both test the values of one column. Returns
  // nullopt if they do not, and otherwise whether any value is left.
  std::optional<bool> MergeLast(Probe::Kind junction);
  void SortIntervals(Probe& probe);
  uint32_t Meet(const Probe* probe, size_t place) const;

  std::span<const int> columns_;
  const Source* source_ = nullptr;
  std::span<const kernels::Cell> cells_;
  std::vector<Probe> probes_;
  std::vector<Interval> intervals_;
};

}  // namespace gpuagg::engine
