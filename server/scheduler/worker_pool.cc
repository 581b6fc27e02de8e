#include "server/scheduler/worker_pool.h"

#include <utility>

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

void WorkerPool::Run(std::function<void()> work, bool is_urgent) {
  const absl::MutexLock lock(&mutex_);
  if (is_urgent || running_ < max_running_) return Admit(std::move(work));
  waiting_.push_back(std::move(work));
}

void WorkerPool::Admit(std::function<void()> work) {
  admitted_.push_back(std::move(work));
  if (++running_ > threads_.size()) threads_.emplace_back([this] { Work(); });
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
