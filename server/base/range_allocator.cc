#include "server/base/range_allocator.h"

#include <algorithm>
#include <iterator>

namespace gpuagg::engine {

std::optional<size_t> RangeAllocator::Take(size_t size) {
  const auto fit =
      std::ranges::find_if(free_, [&](const auto& part) { return part.second >= size; });
  if (fit == free_.end()) return std::nullopt;
  const auto [offset, room] = *fit;
  free_.erase(fit);
  if (room > size) free_[offset + size] = room - size;
  free_size_ -= size;
  return offset;
}

void RangeAllocator::Give(size_t offset, size_t size) {
  free_size_ += size;
  if (const auto after = free_.find(offset + size); after != free_.end()) {
    size += after->second;
    free_.erase(after);
  }
  if (const auto later = free_.lower_bound(offset); later != free_.begin()) {
    auto& [before, before_size] = *std::prev(later);
    if (before + before_size == offset) {
      before_size += size;
      return;
    }
  }
  free_[offset] = size;
}

}  // namespace gpuagg::engine
