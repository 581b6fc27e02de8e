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
#include "server/core/device.h"
#include "server/scheduler/fleet.h"
#include "server/scheduler/job.h"
#include "server/scheduler/shared_scans.h"

namespace gpuagg::engine {

struct SchedulerOptions {
  // Without it, a device runs one job at a time.
  bool coalesces = true;
  bool pins_threads = false;
};

// Coalesces jobs into launches. Each slot of each device has a dispatcher thread which, whenever it
// is free, takes all the jobs that wait and fit, but for those that another device would finish
// sooner. There is no timer: a lone job leaves at once, and launches grow with load.
//
// Every job ends exactly once. If its device fails it ends with UNAVAILABLE, and its owner, who can
// write it anew for another device, may try again. Thread-safe.
class Scheduler {
 public:
  // A launch takes no further costly job once it is expected to run this long.
  static constexpr uint64_t kLaunchBudgetNanoseconds = 1'500'000;

  // The devices start as set aside.
  Scheduler(std::vector<std::unique_ptr<Device>> devices, const SchedulerOptions& options);
  // Runs the jobs that are waiting.
  ~Scheduler();

  // The job's block must be within max_block_bytes(), each way.
  void Submit(Job& job);

  bool coalesces() const { return coalesces_; }
  // Half an arena, so that small jobs find room beside any other.
  size_t max_block_bytes() const { return max_block_bytes_; }
  Fleet& fleet() { return fleet_; }
  SharedScans& shared_scans() { return shared_scans_; }

  // The rest is for the Supervisor.

  // Called, on any thread, when a device that was not set aside is. It may read the fleet, but must
  // not call the scheduler. Once this returns, the one before is no longer running.
  using FailureListener = std::function<void(Member&, const absl::Status& cause)>;
  void OnFailure(FailureListener listener);

  // Does nothing if the device has been set aside since it had that many `failures`.
  void Promote(Member& member, Member::State state, uint64_t failures);
  void SetAside(Member& member, const absl::Status& cause);
  bool HasLaunches(const Member& member);
  // Counts one more tick for each launch under way, and gives up those with more than `max_ticks`.
  void GiveUpHungLaunches(int max_ticks);

 private:
  struct Dispatcher {
    Member* member = nullptr;
    int slot = 0;
    absl::CondVar wake;
    std::atomic<bool> is_woken = false;
    std::thread thread;

    // Of its launch. Whoever takes the jobs, under the mutex, must end them.
    std::vector<Job*> jobs;
    Loan loan;
    int ticks = 0;

    bool Suits(const Job& job, const Member* chosen) const;
  };
  struct Activity {
    int launches = 0;
    Clock::time_point counted_until;
  };

  void WakeFor(const Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeForWaitingJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeJobs(Dispatcher& dispatcher) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns false once the scheduler has stopped.
  bool WaitForJobs(Dispatcher& dispatcher) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Dispatch(Dispatcher& dispatcher);
  void NoteLaunches(Member& member, int more) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Adds to `ended` the waiting jobs that no device is left for.
  void SetAside(Member& member, const absl::Status& cause, std::vector<Job*>& ended)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const bool coalesces_;
  Fleet fleet_;
  size_t max_block_bytes_;
  SharedScans shared_scans_{*this};
  std::deque<Dispatcher> dispatchers_;

  absl::Mutex mutex_;
  std::deque<Job*> waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<Dispatcher*> idle_ ABSL_GUARDED_BY(mutex_);  // the latest to fall idle is last
  absl::flat_hash_map<const Member*, Activity> activity_ ABSL_GUARDED_BY(mutex_);
  FailureListener on_failure_ ABSL_GUARDED_BY(mutex_);
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace gpuagg::engine
