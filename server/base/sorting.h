#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/base/request_scope.h"
#include "server/base/threads.h"

namespace gpuagg::engine {

// The first eight bytes as a number. Texts whose prefixes differ sort as their prefixes do.
inline uint64_t PrefixOf(absl::string_view text) {
  uint64_t prefix = 0;
  for (size_t i = 0; i < std::min(text.size(), sizeof prefix); ++i) {
    prefix |= uint64_t{static_cast<uint8_t>(text[i])} << (56 - 8 * i);
  }
  return prefix;
}

// An exception is the only way out of the standard library's sorts.
struct SortInterrupted : std::exception {};

// Counts a comparison's work in the RequestScope, and throws if the request is interrupted.
// REQUIRES: the sort runs within UntilInterrupted().
inline void CountComparison(size_t steps) {
  if (!RequestScope::Spend(steps)) [[unlikely]] {
    throw SortInterrupted();
  }
}

// Runs `sort`, unless the request is interrupted first. The items are then in no useful order.
template <typename Sort>
absl::Status UntilInterrupted(const Sort& sort) {
  try {
    sort();
    return absl::OkStatus();
  } catch (const SortInterrupted&) {
    return RequestScope::status();
  }
}

// Like std::sort. REQUIRES: `less` is thread-safe.
template <typename T, typename Less>
void SortOnThreads(std::span<T> items, const Less& less, size_t threads = MaxThreadsPerCall()) {
  if (threads < 2 || items.size() < 2 * kMinItemsPerThread) {
    return std::sort(items.begin(), items.end(), less);
  }
  const size_t half = items.size() / 2;
  std::nth_element(items.begin(), items.begin() + half, items.end(), less);
  RunInParallel(2, [&](size_t part) {
    SortOnThreads(part == 0 ? items.first(half) : items.subspan(half), less, threads / 2);
  });
}

}  // namespace gpuagg::engine
