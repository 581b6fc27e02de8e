#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/exec/morsel_loop.h"
#include "server/exec/scan_task.h"
#include "server/scheduler/group_buffers.h"

namespace gpuagg::engine {

// Room in a device's group buffer, which a large scan keeps from one morsel to the next. It holds
// the scan's group table, its look-up tables, or both.
class LeasedTable {
 public:
  // Takes `count` entries, some of which may be unused.
  using EntrySink = absl::FunctionRef<absl::Status(const uint64_t* words, size_t count)>;

  // Waits for room on the device that `needs` is pinned to. `capacity` is 0 if only look-up tables
  // are leased, and `rows` is how many the scan will read.
  LeasedTable(const MorselLoop& loop, const Needs& needs, uint64_t capacity, size_t entry_words,
              uint64_t rows, size_t lookup_words);

  // A device without teams has a copy of the group table for each segment of a morsel.
  size_t copies() const { return copies_; }
  int slot() const { return lease_->slot; }

  // Empties the group table, writes the scan's look-up tables, and points the task at both.
  absl::Status Prepare(ScanTask& task);
  // Merges the copies into one, unless they are so small that the host would be quicker. REQUIRES:
  // each key is its own slot.
  absl::Status Fold(const Program& program);
  // Reads the used entries back, a block at a time.
  absl::Status Drain(EntrySink sink);

 private:
  absl::Status WriteLookup(std::span<const kernels::Cell> cells, size_t first_word);
  size_t EntriesPerSegment() const;
  std::vector<kernels::Segment> CutIntoSegments() const;
  size_t MaxSegmentsPerJob(kernels::TaskKind kind) const;
  // How many words a task of this kind reads or writes for each entry of a segment.
  size_t WordsPerEntry(kernels::TaskKind kind) const;
  void AddTask(kernels::TaskKind kind, std::span<const kernels::Segment> segments,
               size_t output_words, std::span<const uint64_t> merges, Job& job) const;
  // Returns the output of the task, which for kCountEntries is a word for each segment.
  absl::StatusOr<std::vector<uint64_t>> RunOnAllEntries(kernels::TaskKind kind,
                                                        std::span<const uint64_t> merges = {});

  const MorselLoop loop_;
  const Needs needs_;
  const uint64_t capacity_;
  const size_t entry_words_;
  const std::shared_ptr<const TableLease> lease_;
  size_t copies_ = lease_->tables;
};

}  // namespace gpuagg::engine
