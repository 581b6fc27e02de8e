#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace gpuagg::engine::result {

// Keeps large buffers that one call has finished with for the next: faulting in new pages costs
// more than filling them, and several times more in a virtual machine. Past its bound the oldest
// are freed. Thread-safe. A T owns capacity() bytes.
template <typename T>
class BufferCache {
 public:
  explicit BufferCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Takes the smallest buffer that holds `bytes` or, if the caller `keeps_growing`, the largest.
  std::optional<T> Take(size_t bytes, bool keeps_growing = false) {
    const absl::MutexLock lock(&mutex_);
    auto best = spares_.end();
    for (auto spare = spares_.begin(); spare != spares_.end(); ++spare) {
      if (spare->capacity() < bytes) continue;
      if (best == spares_.end() || (spare->capacity() > best->capacity()) == keeps_growing) {
        best = spare;
      }
    }
    if (best == spares_.end()) return std::nullopt;
    return Remove(best);
  }

  void Give(T buffer) {
    if (buffer.capacity() > max_bytes_) return;
    std::vector<T> evicted;  // freed once the lock is released
    const absl::MutexLock lock(&mutex_);
    bytes_ += buffer.capacity();
    spares_.push_back(std::move(buffer));
    while (bytes_ > max_bytes_) evicted.push_back(Remove(spares_.begin()));
  }

 private:
  T Remove(typename std::vector<T>::iterator spare) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    T buffer = std::move(*spare);
    spares_.erase(spare);
    bytes_ -= buffer.capacity();
    return buffer;
  }

  const size_t max_bytes_;
  absl::Mutex mutex_;
  std::vector<T> spares_ ABSL_GUARDED_BY(mutex_);  // the oldest first
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gpuagg::engine::result
