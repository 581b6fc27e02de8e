// The malloc and `new` of the server and of every library in it. They are glibc's until that fails.
//
// Much code cannot survive a failed allocation: gRPC, the SQL parser, GMP, a hash table of Abseil's
// while it grows, a destructor, or the queueing of a job. So an allocation that fails is served
// from a reserve, and the thread's request is told to stop at its next check. Only a large `new`
// throws, and only a driver's buffer is refused.

#include <malloc.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <thread>

#include "server/base/limits.h"
#include "server/base/request_scope.h"
#include "server/engine/open_sessions.h"

extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void* memory);
}

namespace gpuagg::engine {
namespace {

// Small and large blocks have an arena each, so that small ones always find room and do not split
// large ones. The last arena is used only after the sessions have been aborted.
constexpr size_t kSmallArenaBytes = 64 * kMiB;
constexpr size_t kLargeArenaBytes = 96 * kMiB;
constexpr size_t kLastArenaBytes = 64 * kMiB;
constexpr size_t kMaxSmallBytes = 64 * kKiB;
constexpr size_t kMaxLargeBytes = 64 * kMiB;
// Whoever asks `new` for more can be unwound.
constexpr size_t kMaxReservedNewBytes = 4 * kMiB;
// Longer than OpenSessions takes to abort the sessions.
constexpr std::chrono::milliseconds kRetryInterval{500};
constexpr int kMaxRetries = 20;

// Starts each block, whose bytes follow it. Sizes are counted in headers, and include this one.
struct alignas(std::max_align_t) Header {
  size_t size;
  bool is_taken;
};

// Pages that are never touched take no memory.
Header reserve[(kSmallArenaBytes + kLargeArenaBytes + kLastArenaBytes) / sizeof(Header)];
constexpr Header* kLargeArenaStart = reserve + kSmallArenaBytes / sizeof(Header);
constexpr Header* kLastArenaStart = kLargeArenaStart + kLargeArenaBytes / sizeof(Header);
constinit std::mutex reserve_mutex;  // guards the arenas and all headers

// A next-fit allocator over adjacent blocks. It joins free neighbours as it meets them.
struct Arena {
  // Returns null if there is no room.
  void* Take(size_t bytes, size_t alignment) {
    const size_t wanted = 1 + (bytes + sizeof(Header) - 1) / sizeof(Header);
    const std::lock_guard lock(reserve_mutex);
    if (start->size == 0) start->size = end - start;
    for (Header* block : {next, start}) {
      for (; block < end; block += block->size) {
        if (block->is_taken) continue;
        while (block + block->size < end && !block[block->size].is_taken) {
          block->size += block[block->size].size;
        }
        next = block;  // the block that it pointed to may just have been joined to this one
        const size_t padding = -reinterpret_cast<uintptr_t>(block + 1) % alignment / sizeof(Header);
        if (block->size < padding + wanted) continue;
        if (padding > 0) block = Split(block, padding);
        if (block->size > wanted) Split(block, wanted);
        block->is_taken = true;
        return block + 1;
      }
    }
    return nullptr;
  }

  // Cuts a free block down to `size`, and returns the rest.
  static Header* Split(Header* block, size_t size) {
    block[size] = {.size = block->size - size, .is_taken = false};
    block->size = size;
    return block + size;
  }

  Header* const start;
  Header* const end;
  Header* next = start;  // where the next search starts
};

constinit Arena small_arena{reserve, kLargeArenaStart};
constinit Arena large_arena{kLargeArenaStart, kLastArenaStart};
constinit Arena last_arena{kLastArenaStart, std::end(reserve)};

bool IsInReserve(const void* memory) {
  return reinterpret_cast<uintptr_t>(memory) - reinterpret_cast<uintptr_t>(reserve) <
         sizeof reserve;
}

// Serves an allocation that glibc has refused. If its arena is full too and `may_wait`, it has
// every session aborted, and waits for the memory that they free.
[[gnu::cold]] void* Rescue(size_t bytes, size_t alignment = alignof(Header), bool may_wait = true) {
  RequestScope::NoteOutOfMemory();
  if (bytes > kMaxLargeBytes) return nullptr;
  Arena& arena = bytes <= kMaxSmallBytes ? small_arena : large_arena;
  if (void* memory = arena.Take(bytes, alignment); memory != nullptr || !may_wait) return memory;
  // gRPC frees an aborted call's buffers only once the thread that reads its connection goes on. So
  // a thread that has just waited uses the last arena, without waiting for each block.
  static thread_local Clock::time_point waited_until;
  for (int retries = 0; retries < kMaxRetries; ++retries) {
    if (Clock::now() < waited_until + kRetryInterval) {
      if (void* memory = last_arena.Take(bytes, alignment)) return memory;
    }
    OpenSessions::AbortAllForMemory();
    std::this_thread::sleep_for(kRetryInterval);
    waited_until = Clock::now();
    if (void* memory = __libc_memalign(alignment, bytes)) return memory;
    if (void* memory = arena.Take(bytes, alignment)) return memory;
  }
  return nullptr;
}

}  // namespace
}  // namespace gpuagg::engine

using namespace gpuagg::engine;  // NOLINT(google-build-using-namespace)

extern "C" {

void* malloc(size_t bytes) noexcept {
  void* const memory = __libc_malloc(bytes);
  return memory != nullptr ? memory : Rescue(bytes);
}

void* calloc(size_t count, size_t size) noexcept {
  void* memory = __libc_calloc(count, size);
  size_t bytes = 0;
  if (memory != nullptr || __builtin_mul_overflow(count, size, &bytes)) return memory;
  memory = Rescue(bytes);
  return memory != nullptr ? std::memset(memory, 0, bytes) : nullptr;
}

void* realloc(void* memory, size_t bytes) noexcept {
  size_t old_bytes = 0;
  if (IsInReserve(memory)) {
    old_bytes = (static_cast<Header*>(memory)[-1].size - 1) * sizeof(Header);
  } else {
    // A size of 0 frees the memory, and returns null.
    void* const moved = __libc_realloc(memory, bytes);
    if (moved != nullptr || (bytes == 0 && memory != nullptr)) return moved;
    old_bytes = malloc_usable_size(memory);
  }
  void* const moved = malloc(bytes);
  if (moved == nullptr || memory == nullptr) return moved;
  std::memcpy(moved, memory, std::min(old_bytes, bytes));
  free(memory);
  return moved;
}

// Only drivers ask for large aligned blocks. They report a failure, and would never free the block.
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  void* const memory = __libc_memalign(alignment, bytes);
  if (memory != nullptr || std::max(bytes, alignment) > kMaxSmallBytes) return memory;
  return Rescue(bytes, std::bit_ceil(alignment));
}

void free(void* memory) noexcept {
  if (!IsInReserve(memory)) [[likely]]
    return __libc_free(memory);
  const std::lock_guard lock(reserve_mutex);
  static_cast<Header*>(memory)[-1].is_taken = false;
}

}  // extern "C"

// The standard library's other forms of `new` call this or aligned_alloc(), and `delete` is free().
void* operator new(size_t bytes) {
  void* memory = __libc_malloc(bytes);
  if (memory != nullptr) [[likely]]
    return memory;
  // A request's own work is unwound, and need not wait at the cost of all others.
  const bool may_wait = RequestScope::Current() == nullptr && bytes <= kMaxSmallBytes;
  if (bytes <= kMaxReservedNewBytes) memory = Rescue(bytes, alignof(Header), may_wait);
  if (memory != nullptr) return memory;
  RequestScope::NoteOutOfMemory();
  throw std::bad_alloc();
}
