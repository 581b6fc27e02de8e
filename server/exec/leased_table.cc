#include "server/exec/leased_table.h"

#include <algorithm>
#include <numeric>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/exec/scan_task.h"

namespace gpuagg::engine {
namespace {

using kernels::Segment;

constexpr size_t kSegmentBytes = 256 * kKiB;
// Reading a table this small costs less than a launch to learn how little of it is used.
constexpr size_t kSmallTableWords = 256 * kKiB / kWordBytes;
// The most that one job copies. Small requests wait for it, and a block of entries this size is
// still in the cache when the host merges it.
constexpr size_t kCopyBytes = 4 * kMiB;

}  // namespace

kernels::Task LeasedEntries::Describe(const EntryLayout& layout) const {
  return {.flags = kernels::kTableIsLeased,
          .set_count = 1,
          .table = static_cast<uint32_t>(first_word_),
          .capacity = static_cast<uint32_t>(count_),
          .key_words = static_cast<uint32_t>(layout.key_words),
          .entry_words = static_cast<uint32_t>(entry_words_)};
}

kernels::Task LeasedTable::Describe(const EntryLayout& layout) const {
  kernels::Task task = entries.Describe(layout);
  if (plan.shape.key_is_slot) task.flags |= kernels::kKeyIsSlot;
  task.set_count = static_cast<uint32_t>(plan.subtables);
  task.table_words_per_segment = static_cast<uint32_t>(plan.stride * layout.words);
  task.capacity = static_cast<uint32_t>(plan.shape.capacity);
  task.hash_seed = HashSeed();
  task.partition = partition;
  return task;
}

std::vector<Segment> LeasedEntries::Segments() const {
  const size_t bytes = std::min(kSegmentBytes, space_->max_block_bytes() / 2);
  return CutIntoSegments(count_, std::max<size_t>(bytes / kWordBytes / entry_words_, 1));
}

size_t LeasedEntries::SegmentsPerJob(size_t copies) const {
  const size_t timely = space_->job_cost() / (kWordCost * copies * kSegmentBytes / kWordBytes);
  return std::min(std::max(timely, space_->device().parallel_segments),
                  space_->max_block_bytes() / 2 / (sizeof(Segment) + sizeof(kernels::Unit)));
}

void LeasedEntries::AddTask(kernels::Task task, std::span<const Segment> segments, Job& job) const {
  task.set_count = std::max(task.set_count, 1U);
  task.table = static_cast<uint32_t>(first_word_);
  task.table_words_per_segment = static_cast<uint32_t>(words());
  task.entry_words = static_cast<uint32_t>(entry_words_);
  for (const Segment& segment : segments) {
    job.cost += kWordCost * segment.count * entry_words_ * task.set_count;
  }
  job.block.AddTask(task, segments);
}

absl::Status LeasedEntries::Clear() const {
  const std::vector<Segment> segments = Segments();
  return space_->RunJobs(segments.size(), [&](uint64_t first, Job& job) {
    const size_t count = std::min(segments.size() - first, SegmentsPerJob(1));
    AddTask({.kind = kernels::kClearEntries}, {&segments[first], count}, job);
    return first + count;
  });
}

absl::Status LeasedEntries::Fold(size_t copies, const Program& program) const {
  const std::vector<Segment> segments = Segments();
  const std::span merges = std::span(program.code).subspan(program.merges_word);
  return space_->RunJobs(segments.size(), [&](uint64_t first, Job& job) {
    const size_t count = std::min(segments.size() - first, SegmentsPerJob(copies));
    AddTask({.kind = kernels::kFoldEntries,
             .merges = job.block.Append(merges),
             .set_count = static_cast<uint32_t>(copies)},
            {&segments[first], count}, job);
    return first + count;
  });
}

absl::StatusOr<std::vector<uint64_t>> LeasedEntries::CountEachSegment() const {
  const std::vector<Segment> segments = Segments();
  std::vector<uint64_t> counts;
  const auto write = [&](uint64_t first, Job& job) {
    const size_t count = std::min(segments.size() - first, SegmentsPerJob(1));
    AddTask({.kind = kernels::kCountEntries, .output = job.block.ReserveOutput(count)},
            {&segments[first], count}, job);
    return first + count;
  };
  RETURN_IF_ERROR(
      space_->RunJobs(segments.size(), write, [&](const Morsel& morsel, const Block& block) {
        counts.insert(counts.end(), block.output(), block.output() + (morsel.end - morsel.first));
        return absl::OkStatus();
      }));
  return counts;
}

absl::StatusOr<uint64_t> LeasedEntries::CountUsed() const {
  ASSIGN_OR_RETURN(const std::vector<uint64_t> counts, CountEachSegment());
  return std::reduce(counts.begin(), counts.end());
}

absl::Status LeasedEntries::Drain(Sink sink) const {
  std::vector<Segment> segments = Segments();
  std::vector<uint64_t> counts;
  if (words() > kSmallTableWords) {
    ASSIGN_OR_RETURN(counts, CountEachSegment());
    size_t kept = 0;
    for (size_t i = 0; i < segments.size(); ++i) {
      if (counts[i] == 0) continue;
      segments[kept] = segments[i];
      counts[kept++] = counts[i];
    }
    segments.resize(kept);
  } else {
    for (const Segment& segment : segments) counts.push_back(segment.count);
  }

  // A segment's output is the number of its used entries, and then those entries, at its `origin`.
  const size_t max_words = std::min(kCopyBytes, space_->max_block_bytes()) / kWordBytes;
  const size_t max_segments = SegmentsPerJob(1);
  const auto write = [&](uint64_t first, size_t /*lane*/, Job& job) {
    size_t words = 0;
    uint64_t end = first;
    for (; end < segments.size() && end - first < max_segments; ++end) {
      const size_t more = 1 + counts[end] * entry_words_;
      if (words > 0 && words + more > max_words) break;
      segments[end].origin = static_cast<uint32_t>(words);
      words += more;
    }
    space_->Address(job);
    AddTask({.kind = kernels::kCopyEntries, .output = job.block.ReserveOutput(words)},
            {&segments[first], end - first}, job);
    return end;
  };
  const auto read = [&](const Morsel& morsel, const Job& job) -> absl::StatusOr<uint64_t> {
    for (uint64_t i = morsel.first; i < morsel.end; ++i) {
      const uint64_t* words = job.block.output() + segments[i].origin;
      RETURN_IF_ERROR(sink(words + 1, words[0]));
    }
    return morsel.end;
  };
  return space_->loop().Run(0, segments.size(), 2, write, read);
}

}  // namespace gpuagg::engine
