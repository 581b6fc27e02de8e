#pragma once

#include <cstddef>
#include <string>

namespace gpuagg::internal {

void GrowBuffer(std::string& buffer, size_t bytes);

// Makes room for `more` bytes, which are about to be appended. A large buffer gets huge pages,
// since faulting in small ones takes longer than the network does.
inline void ReserveMore(std::string& buffer, size_t more) {
  if (buffer.size() + more > buffer.capacity()) GrowBuffer(buffer, buffer.size() + more);
}

}  // namespace gpuagg::internal
