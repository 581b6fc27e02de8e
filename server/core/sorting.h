#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <future>
#include <span>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/core/request_scope.h"
#include "server/core/threads.h"

namespace gpuagg::engine {

// If two texts' prefixes differ, the texts are in the same order.
inline uint64_t PrefixOf(absl::string_view text) {
  uint64_t prefix = 0;
  for (size_t i = 0; i < std::min(text.size(), sizeof prefix); ++i) {
    prefix |= uint64_t{static_cast<uint8_t>(text[i])} << (56 - 8 * i);
  }
  return prefix;
}

// An exception is the only way out of the standard library's sorts.
struct SortInterrupted : std::exception {};

// For a comparison to count its work in the RequestScope. REQUIRES: UntilInterrupted() encloses it.
inline void CountComparison(size_t steps) {
  if (!RequestScope::Spend(steps)) [[unlikely]] {
    throw SortInterrupted();
  }
}

// Runs `sort`, unless the request is interrupted first. Its items are then of no use.
template <typename Sort>
absl::Status UntilInterrupted(const Sort& sort) {
  try {
    sort();
    return absl::OkStatus();
  } catch (const SortInterrupted&) {
    return RequestScope::status();
  }
}

// Several threads call `less` at once.
template <typename T, typename Less>
void SortOnThreads(std::span<T> items, const Less& less, size_t threads = MaxThreadsPerCall()) {
  if (threads < 2 || items.size() < 2 * kMinItemsPerThread) {
    return std::sort(items.begin(), items.end(), less);
  }
  const size_t half = items.size() / 2;
  std::nth_element(items.begin(), items.begin() + half, items.end(), less);
  std::future<void> other =
      StartHelperThread([&] { SortOnThreads(items.first(half), less, threads / 2); });
  SortOnThreads(items.subspan(half), less, threads / 2);
  other.get();
}

}  // namespace gpuagg::engine
