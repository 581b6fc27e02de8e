// The server's `new`, and GMP's allocator. Both are malloc until that fails.
//
// Much code cannot be unwound: GMP, gRPC, a hash table of Abseil's while it grows, a destructor, or
// the queueing of a job. Its allocations are small, so a small allocation that fails is served from
// a reserve, and the thread's request is told to stop at its next check. Only a large one throws.

#include <gmp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>

#include "server/base/limits.h"
#include "server/base/request_scope.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kReserveBytes = 128 * kMiB;
constexpr size_t kMaxReservedBytes = 4 * kMiB;
// Larger blocks may take only half of the reserve, so that bookkeeping always finds room.
constexpr size_t kMaxBookkeepingBytes = 64 * kKiB;

// Pages that are never touched take no memory.
alignas(std::max_align_t) std::byte reserve_bytes[kReserveBytes];

// Hands out `reserve_bytes` in powers of two, with a list of the free blocks of each size.
class Reserve {
 public:
  static bool Holds(const void* memory) {
    return reinterpret_cast<uintptr_t>(memory) - reinterpret_cast<uintptr_t>(reserve_bytes) <
           kReserveBytes;
  }

  // Returns null if it has no room.
  void* Take(size_t bytes) {
    if (bytes > kMaxReservedBytes) return nullptr;
    const size_t order = std::bit_width(sizeof(Header) + bytes);
    const std::lock_guard lock(mutex_);
    Header* block = free_[order];
    if (block != nullptr) {
      free_[order] = block->next_free;
    } else {
      const size_t end = used_bytes_ + (size_t{1} << order);
      if (end > (bytes > kMaxBookkeepingBytes ? kReserveBytes / 2 : kReserveBytes)) return nullptr;
      block = new (reserve_bytes + used_bytes_) Header{.order = order};
      used_bytes_ = end;
    }
    ++taken_blocks_;
    return block + 1;
  }

  void Give(void* memory) {
    Header* const block = static_cast<Header*>(memory) - 1;
    const std::lock_guard lock(mutex_);
    block->next_free = free_[block->order];
    free_[block->order] = block;
    if (--taken_blocks_ > 0) return;
    free_ = {};
    used_bytes_ = 0;
  }

 private:
  struct alignas(std::max_align_t) Header {
    size_t order;  // the block has 2^order bytes, with this header
    Header* next_free;
  };

  std::mutex mutex_;
  std::array<Header*, std::bit_width(kReserveBytes)> free_{};
  size_t used_bytes_ = 0;
  size_t taken_blocks_ = 0;
};

constinit Reserve reserve;

void* Allocate(size_t bytes) {
  if (void* memory = std::malloc(bytes)) [[likely]]
    return memory;
  RequestScope::NoteOutOfMemory();
  if (void* memory = reserve.Take(bytes)) return memory;
  throw std::bad_alloc();
}

void Free(void* memory) { Reserve::Holds(memory) ? reserve.Give(memory) : std::free(memory); }

void* Reallocate(void* memory, size_t old_bytes, size_t new_bytes) {
  void* const moved = Allocate(new_bytes);
  std::memcpy(moved, memory, std::min(old_bytes, new_bytes));
  Free(memory);
  return moved;
}

[[gnu::constructor]] void SetGmpAllocator() {
  mp_set_memory_functions(Allocate, Reallocate, [](void* memory, size_t) { Free(memory); });
}

}  // namespace
}  // namespace gpuagg::engine

// The standard library's forms for arrays call these.

void* operator new(size_t bytes) { return gpuagg::engine::Allocate(bytes); }
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { gpuagg::engine::Free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { gpuagg::engine::Free(memory); }
