#pragma once

#include <cstdint>
#include <deque>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "server/scheduler/job.h"

namespace gpuagg::engine {

// Keeps jobs in the order in which they would finish if every flow (see Job::flow()) had an equal
// share of the devices. So a cheap job passes costly ones, a flow gains nothing by sending many
// jobs, and every job comes first in the end. This is self-clocked fair queueing. Not thread-safe.
class FairQueue {
 public:
  struct Entry {
    Job* job;
    uint64_t finish;  // in virtual nanoseconds
  };
  enum class Choice : uint8_t { kKeep, kTake, kStop };

  // The job is likely to take `nanoseconds`.
  void Add(Job& job, uint64_t nanoseconds);
  // Offers the jobs in order, and removes those that are taken.
  void Offer(absl::FunctionRef<Choice(Job&)> choose);

  const std::deque<Entry>& entries() const { return entries_; }
  bool empty() const { return entries_.empty(); }

 private:
  std::deque<Entry> entries_;
  uint64_t virtual_time_ = 0;  // the latest finish of any job that has been taken
  // The finish of each flow's last job, while that job waits.
  absl::flat_hash_map<const void*, uint64_t> last_finish_;
};

}  // namespace gpuagg::engine
