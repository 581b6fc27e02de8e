#include "server/scheduler/worker_pool.h"

#include <utility>

namespace gpuagg::engine {

WorkerPool::~WorkerPool() {
  std::vector<std::thread> threads;
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
    wake_.SignalAll();
    threads.swap(threads_);
  }
  for (std::thread& thread : threads) thread.join();
}

void WorkerPool::Run(std::function<void()> work) {
  const absl::MutexLock lock(&mutex_);
  waiting_.push_back(std::move(work));
  if (waiting_.size() > idle_threads_ && threads_.size() < max_threads_) {
    threads_.emplace_back([this] { Work(); });
  }
  wake_.Signal();
}

void WorkerPool::Work() {
  const absl::MutexLock lock(&mutex_);
  while (!waiting_.empty() || !is_stopping_) {
    if (waiting_.empty()) {
      ++idle_threads_;
      wake_.Wait(&mutex_);
      --idle_threads_;
      continue;
    }
    std::function<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    mutex_.Unlock();
    work();
    work = nullptr;
    mutex_.Lock();
  }
}

}  // namespace gpuagg::engine
