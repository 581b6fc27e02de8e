#include "server/scheduler/leased_table.h"

#include <algorithm>
#include <array>
#include <vector>

#include "server/core/limits.h"
#include "server/core/status.h"
#include "server/scheduler/scan_task.h"

namespace gpuagg::engine {
namespace {

using kernels::Segment;

constexpr size_t kSegmentBytes = 256 * kKiB;
// Reading this much costs less than a launch to learn how little of it is used.
constexpr size_t kUncountedBytes = 256 * kKiB;
// Small enough to be still in the cache when the host merges it.
constexpr size_t kDrainBytes = 4 * kMiB;

size_t MaxSegments(const Scheduler& scheduler) {
  return scheduler.max_block_bytes() / 2 / (sizeof(Segment) + sizeof(kernels::Unit));
}

// The gap between two cores' tables is entries that stay unused.
uint64_t CapacityWithGap(const Member& member, uint64_t capacity, size_t entry_words,
                         size_t lookup_words) {
  if (member.info.runs_teams) return capacity;
  return std::min(capacity + DivideUp(kGapWords, entry_words),
                  (member.group_buffers.max_table_words() - lookup_words) / entry_words);
}

}  // namespace

LeasedTable::LeasedTable(Scheduler& scheduler, uint64_t capacity, size_t entry_words, uint64_t rows,
                         size_t lookup_words, const Needs& needs, Execution& execution)
    : scheduler_(scheduler),
      needs_(needs),
      capacity_(CapacityWithGap(*needs.member, capacity, entry_words, lookup_words)),
      entry_words_(entry_words),
      execution_(execution),
      lease_(needs.member->group_buffers.Lease(capacity_ * entry_words, rows, lookup_words)) {}

void LeasedTable::Attach(kernels::Task& task, Job& job) const {
  task.flags |= kernels::kTableIsLeased;
  task.table = static_cast<uint32_t>(lease_->first_word);
  task.table_words_per_segment = lease_->tables > 1 ? capacity_ * entry_words_ : 0;
  job.slot = lease_->slot;
}

std::vector<Segment> LeasedTable::CutIntoSegments() const {
  const size_t bytes = std::min(kSegmentBytes, scheduler_.max_block_bytes() / 2);
  const uint64_t step = std::max<size_t>(bytes / kWordBytes / entry_words_, 1);
  const uint64_t entries = capacity_ * tables_;
  std::vector<Segment> segments;
  for (uint64_t first = 0; first < entries; first += step) {
    segments.push_back(
        {0, static_cast<uint32_t>(first), static_cast<uint32_t>(std::min(step, entries - first))});
  }
  return segments;
}

void LeasedTable::Submit(AwaitedJob& awaited, kernels::TaskKind kind,
                         std::span<const Segment> segments, size_t output_words,
                         std::span<const uint64_t> merges) {
  Job& job = awaited.Begin();
  job.needs = needs_;
  job.scan = this;
  job.slot = lease_->slot;
  job.block.AddTask({.kind = static_cast<uint16_t>(kind),
                     .output = job.block.ReserveOutput(output_words),
                     .merges = job.block.Append(merges),
                     .set_count = static_cast<uint32_t>(lease_->tables),
                     .table = static_cast<uint32_t>(lease_->first_word),
                     .table_words_per_segment = static_cast<uint32_t>(capacity_ * entry_words_),
                     .entry_words = static_cast<uint32_t>(entry_words_)},
                    segments);
  awaited.Submit(scheduler_);
}

absl::Status LeasedTable::Wait(AwaitedJob& job) {
  RETURN_IF_ERROR(job.Wait());
  execution_.Add(job.job().execution);
  return absl::OkStatus();
}

absl::Status LeasedTable::Clear() { return RunOnAllEntries(kernels::kClearEntries); }

absl::Status LeasedTable::Fold(std::span<const uint64_t> merges) {
  if (tables_ == 1 || lease_->table_words() * kWordBytes <= kUncountedBytes) {
    return absl::OkStatus();
  }
  tables_ = 1;
  return RunOnAllEntries(kernels::kFoldEntries, merges);
}

absl::Status LeasedTable::RunOnAllEntries(kernels::TaskKind kind,
                                          std::span<const uint64_t> merges) {
  const std::vector<Segment> segments = CutIntoSegments();
  AwaitedJob job;
  for (std::span left(segments); !left.empty();) {
    const size_t count = std::min(left.size(), MaxSegments(scheduler_));
    Submit(job, kind, left.first(count), 0, merges);
    RETURN_IF_ERROR(Wait(job));
    left = left.subspan(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<uint64_t>> LeasedTable::CountEntries(std::span<const Segment> segments) {
  std::vector<uint64_t> counts;
  if (lease_->table_words() * kWordBytes <= kUncountedBytes) {
    for (const Segment& segment : segments) counts.push_back(segment.count);
    return counts;
  }
  AwaitedJob job;
  while (!segments.empty()) {
    const size_t count = std::min(segments.size(), MaxSegments(scheduler_));
    Submit(job, kernels::kCountEntries, segments.first(count), count);
    RETURN_IF_ERROR(Wait(job));
    counts.insert(counts.end(), job.job().block.output(), job.job().block.output() + count);
    segments = segments.subspan(count);
  }
  return counts;
}

absl::Status LeasedTable::Drain(EntrySink sink) {
  const std::vector<Segment> segments = CutIntoSegments();
  ASSIGN_OR_RETURN(const std::vector<uint64_t> counts, CountEntries(segments));
  const size_t max_words = std::min(kDrainBytes, scheduler_.max_block_bytes()) / kWordBytes;

  // The device copies one block while the host merges the one before.
  struct Copy {
    AwaitedJob job;
    std::vector<Segment> segments;
  };
  std::array<Copy, 2> copies;
  size_t next = 0;
  const auto start = [&](Copy& copy) {
    copy.segments.clear();
    size_t words = 0;
    for (; next < segments.size() && copy.segments.size() < MaxSegments(scheduler_); ++next) {
      if (counts[next] == 0) continue;
      const size_t more = 1 + counts[next] * entry_words_;
      if (words > 0 && words + more > max_words) break;
      copy.segments.push_back(
          {static_cast<uint32_t>(words), segments[next].first, segments[next].count});
      words += more;
    }
    if (words > 0) Submit(copy.job, kernels::kCopyEntries, copy.segments, words);
  };
  start(copies[0]);
  for (size_t turn = 0; !copies[turn % 2].segments.empty(); ++turn) {
    Copy& copy = copies[turn % 2];
    RETURN_IF_ERROR(Wait(copy.job));
    start(copies[(turn + 1) % 2]);
    for (const Segment& segment : copy.segments) {
      const uint64_t* words = copy.job.job().block.output() + segment.origin;
      RETURN_IF_ERROR(sink(words + 1, words[0]));
    }
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
