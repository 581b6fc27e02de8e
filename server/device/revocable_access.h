#pragma once

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/base/out_of_memory.h"

namespace gpuagg::engine {

// Lets a thread that may hang in a driver touch the memory of requests. The watchdog can revoke the
// access and answer those requests, whether or not the thread ever returns. Thread-safe.
class RevocableAccess {
 public:
  // The memory may be touched only within `use`, which must not wait for the device.
  absl::Status Use(absl::FunctionRef<void()> use) {
    const absl::MutexLock lock(&mutex_);
    if (is_revoked_) return absl::UnavailableError("the launch was given up");
    return CatchOutOfMemory(use);
  }

  void Revoke() { Set(true); }
  void Grant() { Set(false); }

 private:
  void Set(bool is_revoked) {
    const absl::MutexLock lock(&mutex_);
    is_revoked_ = is_revoked;
  }

  absl::Mutex mutex_;
  bool is_revoked_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace gpuagg::engine
