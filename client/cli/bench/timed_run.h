#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gpuagg/result.h"

namespace gpuagg::cli {

using Clock = std::chrono::steady_clock;

// Durations, to within half a percent, in constant memory.
class Histogram {
 public:
  void Add(Clock::duration duration);
  void Merge(const Histogram& other);

  uint64_t count() const { return count_; }
  double PercentileMs(double percent) const;

 private:
  // Each power of two is cut into 2^kFineBits buckets.
  static constexpr int kFineBits = 7;

  std::array<uint64_t, 64 << kFineBits> buckets_ = {};
  uint64_t count_ = 0;
};

struct Measurements {
  // Records the times of one request. A workload may time only a sample of its requests.
  void AddTiming(Clock::duration end_to_end, const Execution& execution);

  double calls_per_second() const { return static_cast<double>(calls) / seconds; }

  // How long the run took, less `checking_time`. Only a run's total has it.
  double seconds = 0;
  // Calls whose answers have been checked.
  uint64_t calls = 0;
  // The rows of the tenants and periods that those calls asked about.
  uint64_t matched_rows = 0;
  // Time spent checking answers with no call under way, which is not counted.
  Clock::duration checking_time{0};
  Histogram latency;
  uint64_t launches = 0;
  std::chrono::nanoseconds queue_time{0};
  std::chrono::nanoseconds kernel_time{0};
  std::string device;
};

// From now on, a first signal to stop ends every run with an error, so that there is time to
// clean up before `DieIfInterrupted`.
void EndRunsOnSignals();
absl::Status CheckNotInterrupted();
void DieIfInterrupted();

// One timed run of a workload. Thread-safe.
class TimedRun {
 public:
  explicit TimedRun(double seconds);

  // Whether to stop making calls.
  bool IsOver(Clock::time_point now) const;

  // The calling thread's measurements, which it updates without a lock.
  Measurements& measured();

  // Unless `status` is OK, ends the run with it and returns false.
  bool Check(const absl::Status& status) {
    if (!status.ok()) [[unlikely]] {
      Fail(status);
    }
    return status.ok();
  }

  // Adds up all threads' measurements until now. REQUIRES: no thread is still making calls.
  absl::StatusOr<Measurements> Total();

 private:
  void Fail(const absl::Status& error);

  const uint64_t id_;
  const Clock::time_point start_ = Clock::now();
  const Clock::time_point deadline_;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;  // guards all below
  absl::Status error_;
  std::deque<Measurements> per_thread_;
};

}  // namespace gpuagg::cli
