#include "server/heap.h"

#include <malloc.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "server/base/limits.h"

namespace gpuagg::engine {
namespace {

constexpr std::chrono::seconds kInterval{2};
// Up to this much free memory is kept, since faulting pages in again costs more than filling them.
constexpr size_t kMostFreeBytes = 128 * kMiB;

}  // namespace

std::jthread StartTrimmingHeap() {
  return std::jthread([](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    for (size_t trimmed = 0;
         !never.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); });) {
      // What has been given back still counts as free, so an idle server's figure stays the same.
      const size_t free_bytes = mallinfo2().fordblks;
      if (free_bytes <= kMostFreeBytes || free_bytes == trimmed) continue;
      malloc_trim(0);
      trimmed = mallinfo2().fordblks;
    }
  });
}

}  // namespace gpuagg::engine
