#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/data/source.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Copies into a pool, in jobs that launches can pass, and waits.
absl::Status WritePool(Scheduler& scheduler, int pool, size_t offset, absl::string_view bytes);

// Enlarges a pool to `bytes`, and then its devices' group buffers to suit tables of that size,
// since a query may not. Returns false if the pool is still as it was.
bool GrowPool(Scheduler& scheduler, int pool, size_t bytes);

// Whether a launch that was given up may still read the pool.
bool IsHung(const DeviceSet& devices, int pool);

// All pools, those of the fastest devices first.
std::vector<PoolInfo> RankPools(const DeviceSet& devices);

}  // namespace gpuagg::engine
