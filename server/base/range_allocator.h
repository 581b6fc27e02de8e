#pragma once

#include <cstddef>
#include <map>
#include <optional>

namespace gpuagg::engine {

// Hands out parts of a buffer that lives elsewhere, first fit. Not thread-safe.
class RangeAllocator {
 public:
  explicit RangeAllocator(size_t size) : free_size_(size) { free_[0] = size; }

  // Returns the part's offset. `size` must not be 0.
  std::optional<size_t> Take(size_t size);
  // A range beyond the buffer's first size extends it.
  void Give(size_t offset, size_t size);

  size_t free_size() const { return free_size_; }

 private:
  std::map<size_t, size_t> free_;  // offset to size; no two touch
  size_t free_size_;
};

}  // namespace gpuagg::engine
