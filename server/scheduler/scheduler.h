#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/device/device.h"
#include "server/scheduler/device_set.h"
#include "server/scheduler/job.h"
#include "server/scheduler/launch_policy.h"

// server/scheduler decides what runs on which device, and when. It knows no SQL.
//
// A *job* (job.h) is a block of tasks, with its size and its *needs*: what a device must have to
// run it. A *launch* is one run of the kernel, on all the jobs that were waiting and fit. Each
// device has a few *slots*, and a slot has one launch under way at a time. The *DeviceSet*
// (device_set.h) holds the devices and picks one for each job. A *LaunchBudget* (launch_budget.h)
// bounds how long a job may take, and the *LaunchPolicy* (launch_policy.h) chooses the jobs of each
// launch, so that cheap ones do not wait for costly ones. The *Watchdog* (watchdog.h) sets aside a
// device that fails or hangs, and brings it back.

namespace gpuagg::engine {

struct SchedulerOptions {
  // Without it, a device runs one job at a time.
  bool coalesces = true;
  bool pins_threads = false;
};

// Coalesces jobs into launches. Each slot of each device has a dispatcher thread which, whenever it
// is free, launches the jobs that the LaunchPolicy gives it. There is no timer: a lone job leaves
// at once, and launches grow with load.
//
// Every job ends exactly once. If its device fails it ends with UNAVAILABLE, and its owner, who can
// write it anew for another device, may try again. Thread-safe.
class Scheduler {
 public:
  // The devices start as set aside.
  Scheduler(std::vector<std::unique_ptr<Device>> devices, const SchedulerOptions& options);
  // Runs the jobs that are waiting.
  ~Scheduler();

  // Fails the job unless its block's input and output are each within max_block_bytes().
  void Submit(Job& job);

  bool coalesces() const { return coalesces_; }
  // Half an arena, so that small jobs find room beside any other.
  size_t max_block_bytes() const { return max_block_bytes_; }
  DeviceSet& devices() { return devices_; }

  // The rest is for the Watchdog.

  // The listener is called, on any thread, when a device is set aside. It may read the DeviceSet,
  // but must not call the scheduler. Once OnFailure() returns, the previous listener is not
  // running.
  using FailureListener = std::function<void(DeviceState&, const absl::Status& cause)>;
  void OnFailure(FailureListener listener);

  // Sets the device's state, unless it has failed again since it had that many `failures`.
  void Promote(DeviceState& device, DeviceState::State state, uint64_t failures);
  void SetAside(DeviceState& device, const absl::Status& cause);
  bool HasLaunches(const DeviceState& device);
  // Counts one more tick for each launch under way, and gives up those with more than `max_ticks`.
  void GiveUpHungLaunches(int max_ticks);

 private:
  struct Dispatcher {
    DeviceState* device = nullptr;
    int slot = 0;
    size_t index = 0;  // among all dispatchers, which is its slot's number in the policy
    absl::CondVar wake;
    std::atomic<bool> is_woken = false;
    std::thread thread;

    // The jobs of its launch. Whoever removes them, under the mutex, must end them.
    std::vector<Job*> jobs;
    RevocableAccess access;
    int ticks = 0;
  };
  struct Activity {
    int launches = 0;
    Clock::time_point counted_until;
  };

  // Wakes an idle dispatcher that has a launch to start, and is on `device` unless that is null. It
  // wakes the next in turn.
  void WakeOne(const DeviceState* device = nullptr) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns false once the scheduler has stopped.
  bool WaitForJobs(Dispatcher& dispatcher) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Dispatch(Dispatcher& dispatcher);
  void NoteLaunches(DeviceState& device, int more) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Adds to `ended` the waiting jobs that no device is left for.
  void SetAside(DeviceState& device, const absl::Status& cause, std::vector<Job*>& ended)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const bool coalesces_;
  DeviceSet devices_;
  size_t max_block_bytes_;
  std::deque<Dispatcher> dispatchers_;

  absl::Mutex mutex_;
  LaunchPolicy policy_ ABSL_GUARDED_BY(mutex_);
  std::vector<Dispatcher*> idle_ ABSL_GUARDED_BY(mutex_);  // the latest to fall idle is last
  absl::flat_hash_map<const DeviceState*, Activity> activity_ ABSL_GUARDED_BY(mutex_);
  FailureListener on_failure_ ABSL_GUARDED_BY(mutex_);
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace gpuagg::engine
