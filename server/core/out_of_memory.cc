#include "server/core/out_of_memory.h"

#include <gmp.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory_resource>
#include <mutex>
#include <thread>

#include "server/core/limits.h"

namespace gpuagg::engine {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kRetryInterval{5};
constexpr std::chrono::seconds kLongestWait{2};

// Made at start-up, since there may be no memory for them later. Copies share the message. Never
// destroyed, since other threads may outlast main().
const absl::Status* const kOutOfMemory = new absl::Status(absl::ResourceExhaustedError(
    "the server is out of memory; retry later, or give it more memory or lower limits"));
const absl::Status* const kOutOfThreads = new absl::Status(absl::ResourceExhaustedError(
    "the server cannot start a thread; retry later, or give it more memory or processes"));

// If this returns, `new` tries again.
void OnFailedNew() {
  if (AllocationPolicy::current() == AllocationPolicy::kThrow) throw std::bad_alloc();
  thread_local Clock::time_point first_failure;
  thread_local Clock::time_point last_retry;
  const Clock::time_point now = Clock::now();
  if (now - last_retry > kLongestWait / 2) first_failure = now;
  if (now - first_failure > kLongestWait) throw std::bad_alloc();
  std::this_thread::sleep_for(kRetryInterval);
  last_retry = Clock::now();
}

// GMP cannot be unwound, and aborts if malloc fails. Its numbers here are short-lived and at most a
// few kilobytes, so a fixed reserve lets every operation finish.
class GmpReserve {
 public:
  void* Allocate(size_t bytes) {
    const std::lock_guard lock(mutex_);
    return pool_.allocate(bytes);
  }
  void Free(void* block, size_t bytes) {
    const std::lock_guard lock(mutex_);
    pool_.deallocate(block, bytes);
  }
  bool Holds(const void* block) const {
    return std::less_equal<const void*>()(bytes_, block) &&
           std::less<const void*>()(block, bytes_ + sizeof bytes_);
  }

 private:
  std::byte bytes_[4 * kMiB];  // pages that are never touched take no memory
  std::mutex mutex_;
  std::pmr::monotonic_buffer_resource buffer_{bytes_, sizeof bytes_};
  std::pmr::unsynchronized_pool_resource pool_{{.largest_required_pool_block = 64 * kKiB},
                                               &buffer_};
};

GmpReserve* const kGmpReserve = new GmpReserve;

void* AllocateForGmp(size_t bytes) {
  void* const block = std::malloc(bytes);
  return block != nullptr ? block : kGmpReserve->Allocate(bytes);
}

void FreeForGmp(void* block, size_t bytes) {
  kGmpReserve->Holds(block) ? kGmpReserve->Free(block, bytes) : std::free(block);
}

void* ReallocateForGmp(void* block, size_t old_bytes, size_t new_bytes) {
  void* moved = kGmpReserve->Holds(block) ? nullptr : std::realloc(block, new_bytes);
  if (moved != nullptr) return moved;
  moved = AllocateForGmp(new_bytes);
  std::memcpy(moved, block, std::min(old_bytes, new_bytes));
  FreeForGmp(block, old_bytes);
  return moved;
}

}  // namespace

void HandleFailedAllocations() {
  static std::once_flag once;
  std::call_once(once, [] {
    std::set_new_handler(OnFailedNew);
    mp_set_memory_functions(AllocateForGmp, ReallocateForGmp, FreeForGmp);
  });
}

absl::Status OutOfMemory() { return *kOutOfMemory; }
absl::Status OutOfThreads() { return *kOutOfThreads; }

}  // namespace gpuagg::engine
