#include "server/base/threads.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <vector>

#include "absl/synchronization/blocking_counter.h"
#include "server/base/request_scope.h"
#include "server/base/worker_pool.h"

namespace gpuagg::engine {
namespace {

// About one round trip of a client that waits for each answer, or one short morsel of a scan.
constexpr std::chrono::microseconds kSpinTime{800};
// Beside a longer wait, the time to wake up hardly counts.
constexpr std::chrono::milliseconds kLongestAwaitedLaunch{4};

// The pooled threads that are running parts for RunInParallel().
std::atomic<size_t> busy_helpers = 0;

}  // namespace

size_t MaxThreadsPerCall(size_t cores) {
  const size_t wanted = std::min(cores, kMostThreadsPerCall) - 1;
  // The other cores are for the calls' own threads, the dispatchers and the transport.
  const size_t allowed = std::max(wanted, cores * 5 / 8);
  return 1 + std::min(wanted, allowed - std::min(allowed, busy_helpers.load()));
}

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
  };
  const auto help = [&](size_t index) {
    run(index);
    --busy_helpers;
    unfinished.DecrementCount();
  };
  for (size_t index = 1; index < count; ++index) {
    ++busy_helpers;
    parts[index].has_thread = pool->Run([&help, index] { help(index); }).ok();
    if (!parts[index].has_thread) --busy_helpers;
  }
  for (size_t index = 0; index < count; ++index) {
    if (parts[index].has_thread) continue;
    run(index);
    unfinished.DecrementCount();
  }
  unfinished.Wait();
  for (const Part& part : parts) {
    if (part.failure) std::rethrow_exception(part.failure);
  }
}

void SpinUntil(absl::FunctionRef<bool()> is_ready, std::chrono::nanoseconds expected) {
  const size_t cores = CoreCount();
  static std::atomic<size_t> spinners = 0;
  if (cores < 8 || is_ready()) return;
  if (++spinners <= cores / 2) {
    const auto end = std::chrono::steady_clock::now() + kSpinTime +
                     (expected <= kLongestAwaitedLaunch ? expected : std::chrono::nanoseconds());
    while (!is_ready() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  }
  --spinners;
}

}  // namespace gpuagg::engine
