#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "server/compiler/analysis.h"

// A *time bucket* is a timestamp cut down to its day, hour or month, or cast to a date. Most
// dashboards group by one. Buckets are few but far apart, so a key counts them in steps from the
// first, which makes it dense.

namespace gpuagg::engine {

// About 3,000 years on each side of 1970. Every bucket of such a time is a valid timestamp.
inline constexpr int64_t kOrdinaryDays = int64_t{1} << 20;

// Sets the range and the step of a node that is a time bucket, or that converts or moves a time, if
// its arguments' ranges prove that it cannot fail. Returns whether it did.
bool AnalyzeTimeBucket(Node& node);

// Makes floor(x / n) a division of integers, for a numeric x and a literal n, if the range of x
// proves that the same. Returns whether it did. REQUIRES: only its arguments have been analysed.
bool AnalyzeFlooredQuotient(Node& node);
// Sets the step of such a quotient times a literal, as in floor(extract(epoch FROM t) / 60) * 60.
void AnalyzeMultipleOfQuotient(Node& node);

// Whether an Op::kAddMicros takes ordinary times to ordinary times.
bool AddsWithinRange(const Node& node);

// The entries of a zone's ShiftTable that the times in a range can need.
struct Shifts {
  // Both are empty if one shift holds for all the times.
  std::span<const int64_t> starts;
  std::span<const int64_t> shifts;
  int64_t least = 0;
  int64_t greatest = 0;
  int64_t step = 0;                // divides the difference of any two shifts
  std::optional<int64_t> fold_at;  // ShiftTable::end, if a time may reach it
};

// REQUIRES: the node's operator looks up a shift: see server/scalar/time_functions.h.
Shifts ShiftsOf(const Node& node);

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
