#pragma once

#include <cstddef>

namespace gpuagg::engine {

inline constexpr int kNoPool = -1;

// A device's room for the chunks of resident tables. The parts of a split device share one.
struct PoolInfo {
  int number = kNoPool;
  size_t bytes = 0;
  // Set if the device reads the host's memory in place. What is written there needs no other copy,
  // and outlives a failure of the device.
  char* host_memory = nullptr;
  // No driver has pinned that memory, so its unused pages may go back to the system.
  bool is_pageable = false;
};

}  // namespace gpuagg::engine
