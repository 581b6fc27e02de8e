#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "server/exec/device_stages.h"
#include "server/exec/scan.h"
#include "server/exec/shared_accumulator.h"
#include "server/exec/shares.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// One device's share of one scan of a call that has a dedicated scan.
struct LargeScan {
  struct Counts {
    uint64_t sent = 0;  // entries that went to the host
    PrunedCounts pruned;
    bool can_select = false;  // the device can choose the first groups
  };

  Scan& scan;  // bound to the call, and fitted to rows that include the share's
  size_t call;
  uint64_t rows;  // of all shares
  Share& share;
  SharedAccumulator& groups;
  bool keys_are_new;  // no key of the share reaches `groups` in any other way
  bool texts_stay;    // see Entries
  bool may_prune;     // REQUIRES: keys_are_new

  // Adds the share's groups to `groups`, and its launches to the share. Blocks.
  absl::StatusOr<Counts> Run(Scheduler& scheduler) const;
};

// The group table that such a scan of `rows` rows would have, unless a sample of them is to size
// it.
std::optional<TableShape> TableOfLargeScan(const Scan& scan, uint64_t rows,
                                           const DeviceInfo& device);

}  // namespace gpuagg::engine
