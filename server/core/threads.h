#pragma once

#include <algorithm>
#include <cstddef>
#include <thread>

namespace gpuagg::engine {

// The most threads that one call's work on the host may take.
inline size_t MaxThreadsPerCall() {
  static const size_t threads = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  return threads;
}

}  // namespace gpuagg::engine
