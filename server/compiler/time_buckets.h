#pragma once

#include <cstdint>
#include <optional>

#include "server/compiler/analysis.h"

// A *time bucket* is a timestamp cut down to its day, hour or month, or cast to a date. Most
// dashboards group by one. Buckets are few but far apart, so a key counts them in steps from the
// first, which makes it dense.

namespace gpuagg::engine {

// About 3,000 years on each side of 1970. Every bucket of such a time is a valid timestamp.
inline constexpr int64_t kOrdinaryDays = int64_t{1} << 20;

// Sets the range and the step of a node that is a time bucket, or a date cast to a timestamp, if
// its argument's range proves that it cannot fail. Returns whether it did.
bool AnalyzeTimeBucket(Node& node);

// Whether the node is a date or a timestamp that is surely within kOrdinaryDays of 1970.
bool IsOrdinaryTime(const Node& node);

// A key's distance from the least, in steps, is (dividend - origin) / divisor, rounded down.
struct StepCount {
  const Node* dividend = nullptr;
  int64_t origin = 0;
  int64_t divisor = 1;
};

// None if the key's value itself is packed.
std::optional<StepCount> StepCountOf(const Node& key);

}  // namespace gpuagg::engine
