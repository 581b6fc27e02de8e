#pragma once

#include <algorithm>
#include <cstddef>
#include <future>
#include <thread>
#include <utility>
#include <vector>

#include "server/core/request_scope.h"

namespace gpuagg::engine {

// The most threads that one call's work on the host may take.
inline size_t MaxThreadsPerCall() {
  static const size_t threads = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  return threads;
}

// Less work on items that take tens of nanoseconds each is not worth starting a thread for.
inline constexpr size_t kMinItemsPerThread = 8192;

// Starts `work` on another thread, which serves the same request as this one. If no thread can be
// started, the work runs when the future is waited for.
template <typename Work>
auto StartHelperThread(Work work) {
  return std::async([work = std::move(work), scope = RequestScope::Current()]() mutable {
    const RequestScope::Entry entry(scope);
    return work();
  });
}

// Calls `work(first, end)` for parts of the items from 0 to `count`, all at once.
template <typename Work>
void SplitOverThreads(size_t count, const Work& work) {
  const size_t parts = std::clamp<size_t>(count / kMinItemsPerThread, 1, MaxThreadsPerCall());
  std::vector<std::future<void>> others;
  for (size_t part = 1; part < parts; ++part) {
    others.push_back(StartHelperThread(
        [&work, count, part, parts] { work(count * part / parts, count * (part + 1) / parts); }));
  }
  work(0, count / parts);
  for (std::future<void>& other : others) other.get();
}

}  // namespace gpuagg::engine
