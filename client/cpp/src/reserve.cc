#include "client/cpp/src/reserve.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

namespace gpuagg::internal {

void GrowBuffer(std::string& buffer, size_t bytes) {
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  std::string larger;
  larger.reserve(std::max(bytes, 2 * buffer.size()));
  void* start = larger.data();
  size_t room = larger.capacity();
  if (std::align(kHugePageBytes, kHugePageBytes, start, room) != nullptr) {
    madvise(start, room - room % kHugePageBytes, MADV_HUGEPAGE);
  }
  buffer.swap(larger.append(buffer));
}

}  // namespace gpuagg::internal
