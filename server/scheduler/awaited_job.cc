#include "server/scheduler/awaited_job.h"

#include <chrono>

#include "server/base/threads.h"

namespace gpuagg::engine {

AwaitedJob::AwaitedJob() {
  job_.on_done = [this] {
    const absl::MutexLock lock(&mutex_);
    is_done_ = true;
  };
}

Job& AwaitedJob::Begin() {
  Wait().IgnoreError();
  job_.Clear();
  job_.requests = 1;
  return job_;
}

void AwaitedJob::Submit(Scheduler& scheduler) {
  job_.status = charge_.Cover(job_.block.owned_bytes());
  if (!job_.status.ok()) return;
  is_done_ = false;
  scheduler.Submit(job_);
}

absl::Status AwaitedJob::Wait() {
  const auto is_done = [this] { return is_done_.load(); };
  SpinUntil(is_done, std::chrono::nanoseconds(job_.cost_nanoseconds));
  // Taken even if the job is done: the dispatcher may still hold it.
  const absl::MutexLock lock(&mutex_, absl::Condition(&is_done));
  return job_.status;
}

}  // namespace gpuagg::engine
