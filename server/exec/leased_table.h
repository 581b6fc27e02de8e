#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/exec/leased_space.h"
#include "server/exec/table_plan.h"

namespace gpuagg::engine {

// A run of entries in a leased space, some of which may be unused. It holds nothing itself.
class LeasedEntries {
 public:
  using Sink = absl::FunctionRef<absl::Status(const uint64_t* words, size_t count)>;

  LeasedEntries(const LeasedSpace& space, size_t first_word, uint64_t count, size_t entry_words)
      : space_(&space), first_word_(first_word), count_(count), entry_words_(entry_words) {}

  size_t first_word() const { return first_word_; }
  uint64_t count() const { return count_; }
  size_t entry_words() const { return entry_words_; }
  size_t words() const { return count_ * entry_words_; }
  LeasedEntries Slice(uint64_t first, uint64_t most) const {
    return {*space_, first_word_ + first * entry_words_, std::min(most, count_ - first),
            entry_words_};
  }
  // For a step that reads each entry, and looks up none.
  kernels::Task Describe(const EntryLayout& layout) const;

  absl::Status Clear() const;
  absl::StatusOr<uint64_t> CountUsed() const;
  // Reads the used entries back, a block at a time.
  absl::Status Drain(Sink sink) const;
  // Merges in the `copies - 1` runs like it that follow it. REQUIRES: each key is its own slot.
  absl::Status Fold(size_t copies, const Program& program) const;

 private:
  std::vector<kernels::Segment> Segments() const;
  size_t SegmentsPerJob(size_t copies) const;
  void AddTask(kernels::Task task, std::span<const kernels::Segment> segments, Job& job) const;
  absl::StatusOr<std::vector<uint64_t>> CountEachSegment() const;

  const LeasedSpace* space_;
  size_t first_word_;
  uint64_t count_;
  size_t entry_words_;
};

// A group table in a leased space, once its rows have been added.
struct LeasedTable {
  TablePlan plan;
  kernels::Partition partition{};
  LeasedEntries entries;   // of all its subtables
  LeasedEntries overflow;  // the part of the overflow list that is in use
  WordRange work;          // the rest of the space

  // Whether no key has several entries, unless its layout makes it so.
  bool is_merged() const { return !plan.has_copies() && overflow.count() == 0; }
  // For a step that looks up groups. REQUIRES: is_merged().
  kernels::Task Describe(const EntryLayout& layout) const;
};

}  // namespace gpuagg::engine
