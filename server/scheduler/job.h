#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "server/device/block.h"
#include "server/scheduler/device_set.h"

namespace gpuagg::engine {

using Clock = std::chrono::steady_clock;

// How a job or a request ran. The first two fields describe its last launch, and the others are
// sums over all its launches.
struct Execution {
  const DeviceInfo* device = nullptr;
  uint32_t requests_in_launch = 0;
  uint32_t launches = 0;
  uint64_t queue_nanoseconds = 0;
  uint64_t kernel_nanoseconds = 0;
  uint64_t wait_nanoseconds = 0;  // that the request's thread spent waiting for the launches
  uint64_t rows = 0;
  uint64_t bytes_read_back = 0;
  uint32_t retries = 0;  // how often rows had to run again

  void Add(const Execution& later) {
    if (later.launches == 0) return;
    device = later.device;
    requests_in_launch = later.requests_in_launch;
    launches += later.launches;
    queue_nanoseconds += later.queue_nanoseconds;
    kernel_nanoseconds += later.kernel_nanoseconds;
    wait_nanoseconds += later.wait_nanoseconds;
    rows += later.rows;
    bytes_read_back += later.bytes_read_back;
    retries += later.retries;
  }
};

inline constexpr int kAnySlot = -1;

// A block on its way through a launch. The scheduler owns it from Submit() until `on_done`.
struct Job {
  // Writes or grows a device's buffers. It may outlive the job, if the driver hangs, so it must
  // reach the job's memory only through the access.
  using BufferUpdate = std::function<absl::Status(Device&, int slot, RevocableAccess&)>;

  Block block;
  BufferUpdate buffer_update;  // if set, it runs in place of the block
  uint32_t requests = 0;
  // Jobs with the same owner, if it is not null, work for the same requests.
  const void* owner = nullptr;
  // Jobs with the same client, if it is not null, have one share of the devices between them.
  const void* client = nullptr;
  // Whether it is one of the many jobs of a scan, and not all the work of its requests.
  bool is_morsel = false;
  uint64_t rows = 0;  // counted once for each call that reads them
  uint64_t cost = 0;  // the most that it can take: see LaunchBudget
  // Its likely kernel time, from its owner's earlier jobs; otherwise 0.
  uint64_t cost_nanoseconds = 0;
  Needs needs;
  int slot = kAnySlot;  // the slot of needs.device that holds its leased table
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

  // Identifies the jobs that have one share between them. If it is null, the job has its own.
  const void* flow() const { return client != nullptr ? client : owner; }

  // These count it in a device's outstanding work.
  void AddTo(DeviceState& device) const {
    device.outstanding_work += work();
    device.outstanding_requests += requests;
  }
  void RemoveFrom(DeviceState& device) const {
    device.outstanding_work -= work();
    device.outstanding_requests -= requests;
  }

  void Clear() {
    block.Clear();
    buffer_update = nullptr;
    requests = 0;
    owner = nullptr;
    client = nullptr;
    is_morsel = false;
    rows = 0;
    cost = 0;
    cost_nanoseconds = 0;
    needs = {};
    slot = kAnySlot;
  }
};

}  // namespace gpuagg::engine
