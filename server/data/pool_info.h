#pragma once

#include <cstddef>
#include <limits>

namespace gpuagg::engine {

inline constexpr int kNoPool = -1;

// A device's room for the chunks of resident tables. The parts of a split device share one.
struct PoolInfo {
  int number = kNoPool;
  // The most that it may grow to.
  size_t bytes = 0;
  // It starts at this size, or at `bytes` if that is less.
  size_t first_bytes = std::numeric_limits<size_t>::max();
  // Set if the device reads the host's memory in place. What is written there needs no other copy,
  // and outlives a failure of the device.
  char* host_memory = nullptr;
  // No driver has pinned that memory, so its unused pages may go back to the system.
  bool is_pageable = false;
};

}  // namespace gpuagg::engine
