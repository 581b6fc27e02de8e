#pragma once

#include "server/plan/entries.h"
#include "server/result/groups.h"

// From a device's entries to the host's groups. See Accumulator::Add() and AddOutliers().

namespace gpuagg::engine::result {

[[nodiscard]] bool MergeEntries(const Entries& entries, int scan, bool keys_are_new,
                                Groups& groups);

[[nodiscard]] bool MergeOutliers(const Entries& records, Groups& groups);

// Whether several entries of one device's table can belong to one group: its candidates, or keys
// that differ only in their display scales.
bool RepeatsKeys(const EntryLayout& layout);

}  // namespace gpuagg::engine::result
