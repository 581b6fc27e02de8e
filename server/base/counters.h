#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "absl/status/status.h"

namespace gpuagg::engine {

// A counter that one thread adds to, with plain loads and stores, and that any thread may read.
class Count {
 public:
  void Add(uint64_t more = 1) { value_.store(value() + more, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

// Bucket i counts the values above those of bucket i - 1, up to kUnit * 2^i. The last has no bound.
template <uint64_t kUnit, size_t kBuckets>
struct Histogram {
  static constexpr uint64_t BoundOf(size_t bucket) { return kUnit << bucket; }

  void Add(uint64_t value) {
    const size_t bucket = std::bit_width((std::max<uint64_t>(value, 1) - 1) / kUnit);
    buckets[std::min(bucket, kBuckets - 1)].Add();
    sum.Add(value);
  }

  std::array<Count, kBuckets> buckets;
  Count sum;
};

// What one thread has counted for the process's metrics. No two threads write one cache line, so
// counting takes no lock and no atomic read-modify-write.
struct alignas(64) Counters {
  static constexpr size_t kCodes = static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;
  static constexpr std::array<std::string_view, 8> kMethods = {
      "Aggregate", "AggregateMany", "AggregateScan", "PutTable",
      "DropTable", "ListTables",    "Describe",      "GetStatus"};

  using ByCode = std::array<Count, kCodes>;
  using Nanoseconds = Histogram<1000, 28>;  // from 1 µs to 67 s

  static Counters& OfThisThread();
  // Visits every thread's counters, including those of threads that have ended.
  static void ForEach(const std::function<void(const Counters&)>& visit);

  void AddRequest(const absl::Status& status, std::chrono::nanoseconds time) {
    requests[status.ok() ? 0 : static_cast<size_t>(status.code())].Add();
    total_time.Add(time.count());
  }
  // `execution` is an Execution, from server/scheduler/job.h.
  void AddExecution(const auto& execution) {
    if (execution.launches == 0) return;
    queue_time.Add(execution.queue_nanoseconds);
    kernel_time.Add(execution.kernel_nanoseconds);
  }

  ByCode requests;
  Nanoseconds queue_time;
  Nanoseconds kernel_time;
  Nanoseconds total_time;
  Histogram<1, 18> requests_per_launch;
  std::array<ByCode, kMethods.size()> rpcs;
  Count received_bytes;
  Count sent_bytes;
};

}  // namespace gpuagg::engine
