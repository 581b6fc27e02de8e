#pragma once

#include <chrono>
#include <thread>

namespace gpuagg::engine {

// Waking a sleeping thread costs more than a small launch does, so a thread that expects work soon
// looks out for it briefly first. With few cores that would only slow whoever it waits for.
template <typename Predicate>
void SpinUntil(std::chrono::microseconds limit, Predicate is_ready) {
  static const bool has_spare_cores = std::thread::hardware_concurrency() >= 8;
  if (!has_spare_cores) return;
  const auto end = std::chrono::steady_clock::now() + limit;
  while (!is_ready() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

}  // namespace gpuagg::engine
