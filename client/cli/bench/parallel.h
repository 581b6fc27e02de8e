#pragma once

#include <algorithm>
#include <cstddef>
#include <thread>
#include <vector>

namespace gpuagg::cli {

inline int CoreCount() {
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

// Cuts [0, count) into that many parts, and runs `work(part, first, end)` on a thread for each.
template <typename Work>
void InParallel(size_t count, size_t parts, const Work& work) {
  std::vector<std::jthread> threads;
  threads.reserve(parts);
  for (size_t part = 0; part < parts; ++part) {
    threads.emplace_back(work, part, count * part / parts, count * (part + 1) / parts);
  }
}

}  // namespace gpuagg::cli
