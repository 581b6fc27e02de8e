#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <thread>

#include "absl/functional/function_ref.h"

namespace gpuagg::engine {

inline size_t CoreCount() {
  static const size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
  return cores;
}

inline constexpr size_t kMostThreadsPerCall = 8;

// The most threads that a call should take for its next piece of work on the host. A lone call gets
// up to 8. Calls that work at once get fewer, and so leave cores free for cheap requests.
size_t MaxThreadsPerCall(size_t cores = CoreCount());

// Fewer items than this, at tens of nanoseconds each, are not worth waking a thread for.
inline constexpr size_t kMinItemsPerThread = 8192;

// Calls `work` for each index below `count`, all at once, and waits for them. Index 0 runs on this
// thread, and the others on pooled threads in this thread's RequestScope. A part for which there is
// no thread runs here after index 0. If any part throws, so does this.
void RunInParallel(size_t count, absl::FunctionRef<void(size_t index)> work);

// Calls `work` for equal parts of the items from 0 to `count`, on as many threads as they are
// worth.
inline void SplitOverThreads(size_t count, absl::FunctionRef<void(size_t first, size_t end)> work) {
  const size_t parts = std::clamp<size_t>(count / kMinItemsPerThread, 1, MaxThreadsPerCall());
  RunInParallel(parts,
                [&](size_t part) { work(count * part / parts, count * (part + 1) / parts); });
}

// Waking a sleeping thread costs more than a small launch does, so a thread that expects work soon
// polls for it briefly first. This returns at once if polling would take a core from other work.
// It polls for longer by the time that is `expected` to pass first, if that is a launch's or less.
void SpinUntil(absl::FunctionRef<bool()> is_ready, std::chrono::nanoseconds expected = {});

}  // namespace gpuagg::engine
