#include "server/base/threads.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <vector>

#include "absl/synchronization/blocking_counter.h"
#include "server/base/request_scope.h"
#include "server/base/worker_pool.h"

namespace gpuagg::engine {

void RunInParallel(size_t count, absl::FunctionRef<void(size_t index)> work) {
  if (count == 1) return work(0);
  if (count == 0) return;
  // Unbounded, since a part may wait for a launch or for parts of its own. Never destroyed, since
  // a request's threads may outlast main().
  static auto* const pool = new WorkerPool;
  struct Part {
    bool has_thread = false;
    std::exception_ptr failure;
  };
  std::vector<Part> parts(count);
  absl::BlockingCounter unfinished(static_cast<int>(count));
  const auto run = [&, scope = RequestScope::Current()](size_t index) {
    try {
      const RequestScope::Entry entry(scope);
      work(index);
    } catch (...) {
      parts[index].failure = std::current_exception();
    }
    unfinished.DecrementCount();
  };
  for (size_t index = 1; index < count; ++index) {
    parts[index].has_thread = pool->Run([&run, index] { run(index); }).ok();
  }
  for (size_t index = 0; index < count; ++index) {
    if (!parts[index].has_thread) run(index);
  }
  unfinished.Wait();
  for (const Part& part : parts) {
    if (part.failure) std::rethrow_exception(part.failure);
  }
}

namespace {

// About one round trip of a client that waits for each answer, or one short morsel of a scan.
constexpr std::chrono::microseconds kSpinTime{800};

}  // namespace

void SpinUntil(absl::FunctionRef<bool()> is_ready) {
  static const unsigned cores = std::thread::hardware_concurrency();
  static std::atomic<unsigned> spinners = 0;
  if (cores < 8 || is_ready()) return;
  if (++spinners <= cores / 2) {
    const auto end = std::chrono::steady_clock::now() + kSpinTime;
    while (!is_ready() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  }
  --spinners;
}

}  // namespace gpuagg::engine
