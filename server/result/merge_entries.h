#pragma once

#include "server/core/entries.h"
#include "server/result/groups.h"

// From a device's entries to the host's groups. See Accumulator::Add() and AddOutliers().

namespace gpuagg::engine::result {

[[nodiscard]] bool MergeEntries(const Entries& entries, int scan, bool keys_are_new,
                                Groups& groups);

[[nodiscard]] bool MergeOutliers(const Entries& records, Groups& groups);

}  // namespace gpuagg::engine::result
