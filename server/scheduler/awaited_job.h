#pragma once

#include <atomic>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/base/request_scope.h"
#include "server/scheduler/job.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// A job of one request, for a thread that waits for it. It can be reused.
class AwaitedJob {
 public:
  AwaitedJob();
  ~AwaitedJob() { Wait().IgnoreError(); }

  // Waits for any earlier use, and returns the job, empty.
  Job& Begin();
  // The job fails at once if the working memory has no room for its block.
  void Submit(Scheduler& scheduler);
  absl::Status Wait();

  const Job& job() const { return job_; }

 private:
  Job job_;
  MemoryCharge charge_;
  absl::Mutex mutex_;
  std::atomic<bool> is_done_ = true;
};

}  // namespace gpuagg::engine
