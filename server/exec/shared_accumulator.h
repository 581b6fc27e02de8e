#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/base/request_scope.h"
#include "server/plan/entries.h"
#include "server/result/accumulator.h"

namespace gpuagg::engine {

// Lets several devices' threads add to one accumulator. Thread-safe.
class SharedAccumulator {
 public:
  // The arguments of Accumulator::Add(). Without a scan, the entries go to AddOutliers().
  struct Target {
    std::optional<int> scan;
    bool keys_are_new = false;
  };

  // With `holds_back`, nothing reaches the accumulator before Commit(), so rows that were cut short
  // can be run again without counting twice. The entries' texts must stay until then.
  SharedAccumulator(Accumulator& accumulator, bool holds_back)
      : accumulator_(accumulator), holds_back_(holds_back) {}

  absl::Status Add(Target target, const Entries& entries);
  absl::Status Commit();

 private:
  struct Held {
    Target target;
    EntryLayout layout;
    std::vector<uint64_t> words;
    Entries entries;
  };

  absl::Status Pass(Target target, const Entries& entries) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  Accumulator& accumulator_ ABSL_GUARDED_BY(mutex_);
  const bool holds_back_;
  std::deque<Held> held_ ABSL_GUARDED_BY(mutex_);
  size_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  MemoryCharge charge_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
