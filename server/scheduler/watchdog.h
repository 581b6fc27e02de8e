#pragma once

#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

struct WatchdogOptions {
  // A launch that takes longer is given up, and its device is set aside.
  absl::Duration hang_time = absl::Seconds(30);
  // The pause before a device is tried again. It doubles, up to a minute, while the device keeps
  // failing.
  absl::Duration retry_time = absl::Seconds(1);
  // If a driver has not returned this long after it was given up, only a restart will help.
  absl::Duration restart_time = absl::Seconds(60);
  // Called on the watchdog's thread when only a restart will help a device that has served before.
  std::function<void(const DeviceState&)> on_stuck;
  // Whether the devices are parts of split ones, which are reopened in the context that they share.
  // If none of a device's parts can be brought back for `restart_time`, it counts as stuck too.
  bool parts_share_context = false;
};

// Brings each device into service, at the start and again after a failure, and watches for hangs.
// Each device has its own thread, since any call to a driver may never return. Thread-safe.
class Watchdog {
 public:
  // Tests and prepares a device that has just been opened. Fails if it cannot be trusted.
  using Trial = std::function<absl::Status(DeviceState&)>;

  Watchdog(Scheduler& scheduler, Trial trial, const WatchdogOptions& options);
  ~Watchdog();

  // Waits until each device has been tried once or, once one serves, for ten times `hang_time`.
  // Fails if none serves, or if their drivers do not answer.
  absl::Status AwaitStart();

  // Tries no device again. Returns false if a thread may be stuck in a driver, so that destroying
  // the watchdog or the scheduler could wait for ever.
  bool Stop();

  // What last set the device aside or kept it there; OK if nothing has.
  absl::Status LastFailure(const DeviceState& device) const;

  // Calls the listener now, and when DeviceSet::is_healthy() changes. Null ends the calls.
  void OnHealth(std::function<void(bool)> listener);

 private:
  void KeepInService(DeviceState& device);
  absl::Status Try(DeviceState& device);
  void Watch();
  // How long the device may stay as it is before a restart; nothing if a restart would not help.
  std::optional<absl::Duration> TimeBeforeRestart(const DeviceState& device) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasBrokenContext(const DeviceState& device) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteFailure(const DeviceState& device, const absl::Status& cause);
  void PublishHealth() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns false if the watchdog is stopping.
  bool Sleep(absl::Duration duration);

  Scheduler& scheduler_;
  const Trial trial_;
  const WatchdogOptions options_;

  mutable absl::Mutex mutex_;
  absl::flat_hash_map<const DeviceState*, absl::Status> failures_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<const DeviceState*> opening_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<const DeviceState*> failed_last_try_ ABSL_GUARDED_BY(mutex_);
  size_t trying_ ABSL_GUARDED_BY(mutex_) = 0;  // devices that are opening or on trial
  size_t untried_ ABSL_GUARDED_BY(mutex_);
  std::function<void(bool)> on_health_ ABSL_GUARDED_BY(mutex_);
  bool is_healthy_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace gpuagg::engine
