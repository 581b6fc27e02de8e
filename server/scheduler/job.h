#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "server/core/block.h"
#include "server/scheduler/member.h"

namespace gpuagg::engine {

using Clock = std::chrono::steady_clock;

// How something ran. Times add up over its launches; the rest describes the last one.
struct Execution {
  const DeviceInfo* device = nullptr;
  uint32_t requests_in_launch = 0;
  uint32_t launches = 0;
  uint64_t queue_nanoseconds = 0;
  uint64_t kernel_nanoseconds = 0;

  void Add(const Execution& later) {
    if (later.launches == 0) return;
    device = later.device;
    requests_in_launch = later.requests_in_launch;
    launches += later.launches;
    queue_nanoseconds += later.queue_nanoseconds;
    kernel_nanoseconds += later.kernel_nanoseconds;
  }
};

inline constexpr int kAnySlot = -1;

// A block on its way through a launch. The scheduler owns it from Submit() until `on_done`.
struct Job {
  // Writes or grows a device's buffers. It may outlive the job, if the driver hangs, so it must
  // reach the job's memory only through the loan.
  using BufferUpdate = std::function<absl::Status(Device&, int slot, Loan&)>;

  Block block;
  BufferUpdate buffer_update;  // if set, it runs in place of the block
  uint32_t requests = 0;
  // If not null, jobs with the same one are pieces of work for the same requests.
  const void* scan = nullptr;
  uint64_t rows = 0;  // counted once for each call that reads them
  uint64_t cost = 0;  // the most that it can take: see LaunchBudget
  // Its likely kernel time, from earlier pieces of its scan; otherwise 0.
  uint64_t cost_nanoseconds = 0;
  Needs needs;
  int slot = kAnySlot;  // of needs.member: the one that holds its leased table
  // Called once, on a dispatcher's thread: it must not block.
  std::function<void()> on_done;

  Clock::time_point submitted;
  absl::Status status;
  Execution execution;

  // A measure of its size, in rows, by which devices share the load.
  uint64_t work() const {
    constexpr uint64_t kRowsPerSegment = 16;
    constexpr uint64_t kCostPerRow = 64;
    return 1 + std::max(rows, cost / kCostPerRow) + kRowsPerSegment * block.segment_count();
  }

  void Clear() {
    block.Clear();
    buffer_update = nullptr;
    requests = 0;
    scan = nullptr;
    rows = 0;
    cost = 0;
    cost_nanoseconds = 0;
    needs = {};
    slot = kAnySlot;
  }
};

}  // namespace gpuagg::engine
