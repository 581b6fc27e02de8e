#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/exec/morsel_loop.h"
#include "server/exec/scan.h"
#include "server/exec/shares.h"
#include "server/scheduler/group_buffers.h"

namespace gpuagg::engine {

// A run of words in a group buffer.
struct WordRange {
  // Nothing starts in the middle of a GPU's cache line.
  static constexpr size_t kLineWords = 16;

  size_t first = 0;
  size_t count = 0;

  size_t end() const { return first + count; }
  // What is left after the first `words`, from the next line on.
  WordRange After(size_t words) const {
    const size_t skipped = std::min(RoundUp(words, kLineWords), count);
    return {first + skipped, count - skipped};
  }
};

// The cost (see compiler/cost.h) of passing over a word that is not in a cache.
inline constexpr uint64_t kWordCost = 6;

// The part of a device's group buffer that one share of a dedicated scan keeps from one launch to
// the next. It starts with the scan's look-up tables, if they are large.
class LeasedSpace {
 public:
  // Writes a job for the items from `first` on, and returns where they end.
  using Write = absl::FunctionRef<uint64_t(uint64_t first, Job& job)>;
  using Read = absl::FunctionRef<absl::Status(const Morsel& morsel, const Block& block)>;

  // `rows` is how many all the shares have. The arguments must outlive it.
  LeasedSpace(Scheduler& scheduler, const Scan& scan, Share& share, uint64_t rows);

  const MorselLoop& loop() const { return loop_; }
  const DeviceInfo& device() const { return share_.device().info; }
  size_t max_block_bytes() const { return loop_.scheduler.max_block_bytes(); }
  // The most that Lease() can give.
  size_t room() const { return room_; }
  // See ScanTask::leased_lookups.
  std::optional<size_t> lookups() const;

  // Waits for at least this many words, in place of any that it gave before.
  absl::StatusOr<WordRange> Lease(size_t words);

  // Sends a job to the slot that has the space.
  void Address(Job& job) const;
  // What a job may cost to take about a millisecond, as a morsel of rows does.
  uint64_t job_cost() const;
  // Runs jobs, one after another, for the items from 0 to `count`.
  absl::Status RunJobs(uint64_t count, Write write, Read read) const;
  absl::Status RunJobs(uint64_t count, Write write) const;

  absl::Status CopyTo(size_t first_word, std::span<const uint64_t> words) const;
  // Sets each of these words of the group buffer to its value.
  absl::Status Set(std::span<const uint32_t> places, std::span<const uint64_t> values) const;

 private:
  absl::Status WriteLookups() const;

  const MorselLoop loop_;
  const Scan& scan_;
  const Share& share_;
  size_t lookup_words_ = 0;
  size_t room_;
  std::shared_ptr<const TableLease> lease_;
};

// Cuts `items` into segments of at most `step` items.
std::vector<kernels::Segment> CutIntoSegments(uint64_t items, uint64_t step);

}  // namespace gpuagg::engine
