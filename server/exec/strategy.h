#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "server/base/limits.h"
#include "server/exec/query.h"
#include "server/exec/shared_scan_call.h"
#include "server/exec/staged_call.h"

namespace gpuagg::engine {

// How a call's scans run. It is chosen from sizes and statistics, before anything is launched.
struct Strategy {
  enum class Kind : uint8_t {
    // The call is one segment, and returns a group table of its own. One launch answers thousands.
    kSmallCall,
    // The call reads only the rows that its predicates lead to, and the device runs its later
    // stages too. One launch answers hundreds.
    kStagedCall,
    // One pass over a resident table serves every call that is waiting for the same rows.
    kSharedScan,
    // The call has its own passes, in morsels, and adds into a group table kept on the device.
    kDedicatedScan,
    // The table's statistics hold the call's states, so nothing is launched.
    kStatistics,
  };

  Kind kind = Kind::kSmallCall;
  // For EXPLAIN. Each is null if that strategy was chosen, or was not considered.
  const char* why_not_small = nullptr;
  const char* why_not_staged = nullptr;
  const char* why_not_shared = nullptr;
  // For kSharedScan: the call and those that follow it on the same rows, ready to run.
  std::unique_ptr<SharedScanQuery> shared;
  std::vector<uint64_t> states;  // for kStatistics: see table_statistics.h
};

// What a call would take as a small call.
struct CallSize {
  // A call with more rows, or with larger tables, is better spread over the device.
  static constexpr uint64_t kMaxRows = 64 * kKiB;
  static constexpr size_t kMaxTableBytes = 256 * kKiB;

  uint64_t rows = 0;
  size_t table_bytes = 0;  // of all its scans
  bool fits_launch_budget = true;
  bool fits_block = true;
};

// Null if a call of this size is small.
inline const char* WhyNotSmall(const CallSize& size) {
  if (size.rows > CallSize::kMaxRows) return "it reads more than 65,536 rows";
  if (!size.fits_launch_budget) return "its rows cost too much for one segment";
  if (size.table_bytes > CallSize::kMaxTableBytes) return "it may have too many groups";
  return size.fits_block ? nullptr : "its rows and groups do not fit one job";
}

// Null if the call is best staged, and `staged` is then prepared for it.
const char* WhyNotStaged(const Query& query, size_t call, const CallSize& size,
                         const StagedCall::Attempt& attempt, Scheduler& scheduler,
                         StagedCall& staged);

// Chooses the strategy of call `call`, given what WhyNotStaged() says of it. Those before `end` may
// share a scan with it.
Strategy ChooseStrategy(const Query& query, size_t call, size_t end, const CallSize& size,
                        const char* why_not_staged, size_t max_block_bytes);

}  // namespace gpuagg::engine
