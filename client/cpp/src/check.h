#pragma once

#include <cstdio>
#include <cstdlib>

namespace gpuagg::internal {

// Aborts on a mistake in the calling program that would otherwise corrupt memory or hang.
inline void Require(bool condition, const char* mistake) {
  if (condition) [[likely]] {
    return;
  }
  std::fprintf(stderr, "gpuagg: %s\n", mistake);
  std::abort();
}

}  // namespace gpuagg::internal
