#include "server/base/worker_pool.h"

#include <thread>
#include <utility>

#include "server/base/status.h"
#include "server/base/threads.h"

namespace gpuagg::engine {

WorkerPool::~WorkerPool() {
  const auto is_idle = [this] {
    mutex_.AssertReaderHeld();
    return running_ == 0;
  };
  const auto has_no_threads = [this] {
    mutex_.AssertReaderHeld();
    return threads_ == 0;
  };
  const absl::MutexLock lock(&mutex_, absl::Condition(&is_idle));
  is_stopping_ = true;
  wake_.SignalAll();
  mutex_.Await(absl::Condition(&has_no_threads));
}

absl::Status WorkerPool::Run(std::function<void()> work, bool is_urgent) {
  const absl::MutexLock lock(&mutex_);
  if (!is_urgent && running_ >= max_running_) {
    waiting_.push_back(std::move(work));
    return absl::OkStatus();
  }
  if (running_ == threads_) {
    RETURN_IF_ERROR(CatchOutOfMemory([this] { std::thread([this] { Work(); }).detach(); }));
    ++threads_;
  }
  Admit(std::move(work));
  return absl::OkStatus();
}

void WorkerPool::Admit(std::function<void()> work) {
  admitted_.push_back(std::move(work));
  ++running_;
  if (!has_spinner_.exchange(false)) wake_.Signal();
}

// A client that waits for each answer will soon send another request.
void WorkerPool::SpinForWork() {
  if (has_spinner_.exchange(true)) return;
  mutex_.Unlock();
  SpinUntil([this] { return !has_spinner_; });
  mutex_.Lock();
  has_spinner_ = false;
}

void WorkerPool::Work() {
  const absl::MutexLock lock(&mutex_);
  while (!is_stopping_) {
    if (admitted_.empty()) {
      if (wake_.WaitWithTimeout(&mutex_, absl::Minutes(1)) && admitted_.empty()) break;
      continue;
    }
    std::function<void()> work = std::move(admitted_.front());
    admitted_.pop_front();
    mutex_.Unlock();
    work();
    work = nullptr;
    mutex_.Lock();
    if (--running_ < max_running_ && !waiting_.empty()) {
      Admit(std::move(waiting_.front()));
      waiting_.pop_front();
    }
    if (running_ == 0) SpinForWork();
  }
  --threads_;
}

}  // namespace gpuagg::engine
