#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/layout.h"
#include "server/scheduler/awaited_job.h"
#include "server/scheduler/group_buffers.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// A group table that stays on the device while the pieces of a large call add to it.
class LeasedTable {
 public:
  // Takes `count` entries of `entry_words` each, some of which may be unused.
  using EntrySink = absl::FunctionRef<absl::Status(const uint64_t* words, size_t count)>;

  // Waits for room on the device that `needs` is pinned to. Launches are recorded in `execution`.
  LeasedTable(Scheduler& scheduler, uint64_t capacity, size_t entry_words, uint64_t rows,
              size_t lookup_words, const Needs& needs, Execution& execution);

  const TableLease& lease() const { return *lease_; }
  // A device without teams has one for each segment of a piece.
  size_t tables() const { return tables_; }

  absl::Status Clear();
  // Points a scan at the table.
  void Attach(kernels::Task& task, Job& job) const;
  // Merges its tables into one, unless they are so small that the host is quicker. Their keys must
  // be their slots. `merges` is as in a Task.
  absl::Status Fold(std::span<const uint64_t> merges);
  // Reads the used entries back, a block at a time.
  absl::Status Drain(EntrySink sink);

 private:
  std::vector<kernels::Segment> CutIntoSegments() const;
  void Submit(AwaitedJob& job, kernels::TaskKind kind, std::span<const kernels::Segment> segments,
              size_t output_words, std::span<const uint64_t> merges = {});
  absl::Status RunOnAllEntries(kernels::TaskKind kind, std::span<const uint64_t> merges = {});
  absl::Status Wait(AwaitedJob& job);
  absl::StatusOr<std::vector<uint64_t>> CountEntries(std::span<const kernels::Segment> segments);

  Scheduler& scheduler_;
  Needs needs_;
  uint64_t capacity_;
  size_t entry_words_;
  Execution& execution_;
  std::shared_ptr<const TableLease> lease_;
  size_t tables_ = lease_->tables;
};

}  // namespace gpuagg::engine
