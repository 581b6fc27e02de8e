#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/base/worker_pool.h"
#include "server/storage/owner.h"
#include "server/storage/pool.h"
#include "server/storage/sorted_runs.h"
#include "server/storage/version.h"

namespace gpuagg::engine::table {

// Keeps the sorted runs (sorted_runs.h) of every table few. A put merges small runs as it commits.
// Larger ones are merged in the background, one merge at a time and with no lock held. A merge that
// fails or lacks memory leaves its runs as they are, until a later put.
//
// Thread-safe. Every method REQUIRES that no one else is changing the table.
class RunMerger {
 public:
  // `on_finished` is called on the background thread, when ApplyFinished() has a merge to apply.
  RunMerger(HostMemory& memory, Pools& pools, std::function<void(const TableKey&)> on_finished);
  // Stops the merge under way.
  ~RunMerger();

  // Replaces runs of the table by their merge, if that has finished. Returns whether it did.
  bool ApplyFinished(const TableKey& key, Contents& table) const;
  // Merges what should not wait for the background, in a table to which a put has added a run.
  void MergeForPut(const TableKey& key, Contents& table) const;
  // Takes note of the table's latest version, which is null once it is dropped. That ends a merge
  // whose runs are gone, and starts one if the table needs it.
  void Track(const TableKey& key, const Version* version);

 private:
  struct Merge;

  std::shared_ptr<Merge> MergeOf(const TableKey& key) const;
  // The most rows of this table that one merge may take.
  size_t AffordableRows(const Contents& table) const;
  // The last runs of `runs`, which follow those that the background has taken.
  std::span<const SortedRun> WaitingRuns(const TableKey& key,
                                         std::span<const SortedRun> runs) const;
  void Run(const TableKey& key, const std::weak_ptr<Merge>& waiting);
  absl::Status MergeAndPlace(Merge& merge);

  HostMemory& memory_;
  Pools& pools_;
  const std::function<void(const TableKey&)> on_finished_;

  mutable absl::Mutex mutex_;
  // At most one for each table: waiting, under way, or finished and not yet published.
  absl::flat_hash_map<TableKey, std::shared_ptr<Merge>> merges_ ABSL_GUARDED_BY(mutex_);
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;

  WorkerPool worker_{1};  // declared after every member that it uses
};

}  // namespace gpuagg::engine::table
