#pragma once

#include <atomic>
#include <memory>

namespace gpuagg::internal {

// Keeps the object, and so its memory, if nobody else still holds it. Otherwise makes another.
template <typename T>
void MakeExclusive(std::shared_ptr<T>& object) {
  if (object.use_count() == 1) {
    // Orders the last holder's reads before the writes to come.
    std::atomic_thread_fence(std::memory_order_acquire);
  } else {
    object = std::make_shared<T>();
  }
}

}  // namespace gpuagg::internal
