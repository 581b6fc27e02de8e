#pragma once

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/core/out_of_memory.h"

namespace gpuagg::engine {

// Lends the memory of requests to a thread that may hang in a driver. The lender can take it back
// and answer those requests, whether or not the thread ever returns. Thread-safe.
class Loan {
 public:
  // The memory may be touched only within `use`, which must not wait for the device.
  absl::Status Use(absl::FunctionRef<void()> use) {
    const absl::MutexLock lock(&mutex_);
    if (is_recalled_) return absl::UnavailableError("the launch was given up");
    return CatchOutOfMemory(use);
  }

  void Recall() { Set(true); }
  void Renew() { Set(false); }

 private:
  void Set(bool is_recalled) {
    const absl::MutexLock lock(&mutex_);
    is_recalled_ = is_recalled;
  }

  absl::Mutex mutex_;
  bool is_recalled_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace gpuagg::engine
