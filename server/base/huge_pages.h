#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <string>

#include "server/base/limits.h"

namespace gpuagg::engine {

inline constexpr size_t kHugePageBytes = 2 * kMiB;

// Asks the system to back the memory with huge pages, as far as they fit in it.
inline void AdviseHugePages(void* start, size_t bytes) {
  if (std::align(kHugePageBytes, kHugePageBytes, start, bytes) == nullptr) return;
  madvise(start, bytes - bytes % kHugePageBytes, MADV_HUGEPAGE);
}

// Makes room for `bytes` in all, which are about to be filled: faulting in small pages would cost
// more than the filling.
inline void ReserveHugePages(std::string& buffer, size_t bytes) {
  if (bytes <= buffer.capacity()) return;
  buffer.reserve(bytes);
  AdviseHugePages(buffer.data(), bytes);
}

}  // namespace gpuagg::engine
