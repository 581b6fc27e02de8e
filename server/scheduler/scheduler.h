#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/core/device.h"
#include "server/scheduler/group_buffers.h"
#include "server/scheduler/job.h"
#include "server/scheduler/shared_scans.h"

namespace gpuagg::engine {

// Coalesces jobs into launches. Each slot of each device has a dispatcher thread which, whenever it
// is free, takes all the jobs that wait and fit. There is no timer: a lone job leaves at once, and
// launches grow with load. Thread-safe.
class Scheduler {
 public:
  struct DeviceCounters {
    std::atomic<uint64_t> launches = 0;
    std::atomic<uint64_t> kernel_nanoseconds = 0;
  };

  // A launch takes no further costly job once it is expected to run this long.
  static constexpr uint64_t kLaunchBudgetNanoseconds = 1'500'000;

  // Without `coalesce`, a launch takes one job.
  Scheduler(std::vector<std::unique_ptr<Device>> devices, bool coalesce);
  // Runs the jobs that are waiting.
  ~Scheduler();

  // The job's block must be within max_block_bytes(), each way.
  void Submit(Job& job);

  bool coalesces() const { return coalesce_; }
  // Half an arena, so that small jobs find room beside any other.
  size_t max_block_bytes() const { return max_block_bytes_; }
  GroupBuffers& group_buffers() { return group_buffers_; }

  SharedScans& shared_scans() { return shared_scans_; }

  bool CanMeet(Needs needs) const;
  // The one to cut pieces for.
  const DeviceInfo& WidestDevice(Needs needs) const;
  std::span<const std::unique_ptr<Device>> devices() const { return devices_; }
  const DeviceCounters& counters(size_t device) const { return counters_[device]; }

 private:
  struct Dispatcher {
    int id = 0;
    size_t device = 0;
    int device_slot = 0;
    absl::CondVar wake;
    std::atomic<bool> is_woken = false;
    std::thread thread;
  };

  bool CanRun(const Dispatcher& dispatcher, const Job& job) const;
  void Dispatch(Dispatcher& dispatcher);
  // Returns false once the scheduler has stopped.
  bool WaitForJobs(Dispatcher& dispatcher, std::vector<Job*>& jobs);
  void TakeJobs(const Dispatcher& dispatcher, std::vector<Job*>& jobs)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeFor(const Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::vector<std::unique_ptr<Device>> devices_;
  const bool coalesce_;
  size_t max_block_bytes_;

  std::vector<DeviceCounters> counters_;
  GroupBuffers group_buffers_;
  SharedScans shared_scans_{*this};
  std::deque<Dispatcher> dispatchers_;

  absl::Mutex mutex_;
  std::deque<Job*> waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<Dispatcher*> idle_ ABSL_GUARDED_BY(mutex_);  // the latest to fall idle is last
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace gpuagg::engine
