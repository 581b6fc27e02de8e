#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace gpuagg::engine {

class Scheduler;
struct Rider;

// Lets the calls that wait for the same rows of a table read them once between them. It works like
// a group commit: whoever finds no pass under way leads one, for all who are waiting. Thread-safe.
class SharedScans {
 public:
  explicit SharedScans(Scheduler& scheduler) : scheduler_(scheduler) {}

  // Sets the outcomes of riders that read the same rows. Blocks.
  void Run(std::span<Rider> riders);

 private:
  struct Caller {
    std::span<Rider> riders;
    size_t unreleased = 0;
    bool must_lead = false;
    absl::CondVar wake;
  };
  // A table's version, its rows, and whether the work is kept apart for a device with fp64.
  using Rows = std::tuple<const void*, uint64_t, uint64_t, bool>;

  // Returns the callers of the riders that it has not released, once for each.
  std::vector<Caller*> Lead(std::span<Caller* const> callers);
  void Release(Caller& caller);

  Scheduler& scheduler_;
  absl::Mutex mutex_;
  // Has an entry for as long as a pass over those rows is under way.
  std::map<Rows, std::vector<Caller*>> waiting_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
