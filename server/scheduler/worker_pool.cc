#include "server/scheduler/worker_pool.h"

#include <utility>

#include "server/core/out_of_memory.h"
#include "server/core/status.h"
#include "server/scheduler/spin.h"

namespace gpuagg::engine {

WorkerPool::~WorkerPool() {
  std::vector<std::thread> threads;
  {
    const auto is_idle = [this] {
      mutex_.AssertReaderHeld();
      return running_ == 0;
    };
    const absl::MutexLock lock(&mutex_, absl::Condition(&is_idle));
    is_stopping_ = true;
    wake_.SignalAll();
    threads.swap(threads_);
  }
  for (std::thread& thread : threads) thread.join();
}

absl::Status WorkerPool::Run(std::function<void()> work, bool is_urgent) {
  const absl::MutexLock lock(&mutex_);
  if (!is_urgent && running_ >= max_running_) {
    waiting_.push_back(std::move(work));
    return absl::OkStatus();
  }
  if (running_ == threads_.size()) {
    RETURN_IF_ERROR(CatchOutOfMemory([this] {
      mutex_.AssertHeld();
      threads_.emplace_back([this] { Work(); });
    }));
  }
  Admit(std::move(work));
  return absl::OkStatus();
}

void WorkerPool::Admit(std::function<void()> work) {
  admitted_.push_back(std::move(work));
  ++running_;
  if (!is_expected_.exchange(false)) wake_.Signal();
}

// A client that waits for each answer will soon send another request.
void WorkerPool::ExpectWork() {
  if (is_expected_.exchange(true)) return;
  mutex_.Unlock();
  SpinUntil([this] { return !is_expected_; });
  mutex_.Lock();
  is_expected_ = false;
}

void WorkerPool::Work() {
  const absl::MutexLock lock(&mutex_);
  while (!is_stopping_) {
    if (admitted_.empty()) {
      wake_.Wait(&mutex_);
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
    if (running_ == 0) ExpectWork();
  }
}

}  // namespace gpuagg::engine
