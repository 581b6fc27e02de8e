#include "server/exec/leased_table.h"

#include <algorithm>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;
using kernels::Segment;

constexpr size_t kSegmentBytes = 256 * kKiB;
constexpr size_t kLookupSegmentWords = 64 * kKiB / kWordBytes;
// Reading a table this small costs less than a launch to learn how little of it is used.
constexpr size_t kSmallTableWords = 256 * kKiB / kWordBytes;
// The most that one job copies. Small requests wait for it, and a block of entries this size is
// still in the cache when the host merges it.
constexpr size_t kCopyBytes = 4 * kMiB;
// The cost (see compiler/cost.h) of passing over a word of a table that is too large for the cache.
constexpr uint64_t kWordCost = 6;
// A job that passes over a table takes about a millisecond, as a morsel does.
constexpr uint64_t kJobsPerBudget = 4;

// Two cores' copies are kept apart by entries that stay unused.
uint64_t CapacityWithGap(const DeviceState& device, uint64_t capacity, size_t entry_words,
                         size_t lookup_words) {
  if (device.info.runs_teams || capacity == 0) return capacity;
  return std::min(capacity + DivideUp(kGapWords, entry_words),
                  (device.group_buffers.max_table_words() - lookup_words) / entry_words);
}

// Cuts `items` into segments of at most `step` items.
std::vector<Segment> Cut(uint64_t items, uint64_t step) {
  std::vector<Segment> segments;
  for (uint64_t first = 0; first < items; first += step) {
    segments.push_back(
        {0, static_cast<uint32_t>(first), static_cast<uint32_t>(std::min(step, items - first))});
  }
  return segments;
}

}  // namespace

LeasedTable::LeasedTable(const MorselLoop& loop, const Needs& needs, uint64_t capacity,
                         size_t entry_words, uint64_t rows, size_t lookup_words)
    : loop_(loop),
      needs_(needs),
      capacity_(CapacityWithGap(*needs.device, capacity, entry_words, lookup_words)),
      entry_words_(entry_words),
      lease_(needs.device->group_buffers.Lease(capacity_ * entry_words, rows, lookup_words)) {}

absl::Status LeasedTable::Prepare(ScanTask& task) {
  if (lease_->lookup_words > 0) {
    size_t word = task.leased_lookups.emplace(lease_->first_word + lease_->table_words());
    const std::vector<Input>& inputs = task.scan->inputs().inputs;
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (!HasLookup(inputs[input])) continue;
      const std::span<const Cell> cells = task.scan->values().table(input).cells;
      RETURN_IF_ERROR(WriteLookup(cells, word));
      word += PaddedWords(cells.size());
    }
  }
  if (capacity_ == 0) return absl::OkStatus();
  task.leased_table = {lease_->first_word, copies_ > 1 ? capacity_ * entry_words_ : 0};
  return RunOnAllEntries(kernels::kClearEntries).status();
}

absl::Status LeasedTable::WriteLookup(std::span<const Cell> cells, size_t first_word) {
  const size_t step = std::min(kCopyBytes, loop_.scheduler.max_block_bytes() / 2) / sizeof(Cell);
  const auto write = [&](uint64_t first, size_t /*lane*/, Job& job) {
    const std::span part = cells.subspan(first, std::min(step, cells.size() - first));
    const size_t origin =
        job.block.Gather({reinterpret_cast<const char*>(part.data()), part.size_bytes()});
    std::vector<Segment> segments = Cut(part.size_bytes() / kWordBytes, kLookupSegmentWords);
    for (Segment& segment : segments) segment.origin = origin / kWordBytes + segment.first;
    job.needs = needs_;
    job.slot = slot();
    job.is_morsel = true;
    job.cost = kWordCost * part.size() * kWordsOf<Cell>;
    job.block.AddTask({.kind = kernels::kWriteWords,
                       .set_count = 1,
                       .table = static_cast<uint32_t>(first_word + first * kWordsOf<Cell>),
                       .entry_words = 1},
                      segments);
    return first + part.size();
  };
  return loop_.Run(0, cells.size(), 1, write,
                   [](const Morsel& morsel, const Job& /*job*/) { return morsel.end; });
}

size_t LeasedTable::EntriesPerSegment() const {
  const size_t bytes = std::min(kSegmentBytes, loop_.scheduler.max_block_bytes() / 2);
  return std::max<size_t>(bytes / kWordBytes / entry_words_, 1);
}

std::vector<Segment> LeasedTable::CutIntoSegments() const {
  return Cut(capacity_ * copies_, EntriesPerSegment());
}

size_t LeasedTable::WordsPerEntry(kernels::TaskKind kind) const {
  return entry_words_ * (kind == kernels::kFoldEntries ? lease_->tables : 1);
}

size_t LeasedTable::MaxSegmentsPerJob(kernels::TaskKind kind) const {
  const DeviceInfo& device = needs_.device->info;
  const uint64_t segment_cost = kWordCost * EntriesPerSegment() * WordsPerEntry(kind);
  const size_t timely = LaunchBudget(device).total() / kJobsPerBudget / segment_cost;
  return std::min(
      std::max(timely, device.parallel_segments),
      loop_.scheduler.max_block_bytes() / 2 / (sizeof(Segment) + sizeof(kernels::Unit)));
}

void LeasedTable::AddTask(kernels::TaskKind kind, std::span<const Segment> segments,
                          size_t output_words, std::span<const uint64_t> merges, Job& job) const {
  job.needs = needs_;
  job.slot = slot();
  job.is_morsel = true;
  for (const Segment& segment : segments) {
    job.cost += kWordCost * segment.count * WordsPerEntry(kind);
  }
  job.block.AddTask({.kind = static_cast<uint16_t>(kind),
                     .output = job.block.ReserveOutput(output_words),
                     .merges = job.block.Append(merges),
                     .set_count = static_cast<uint32_t>(lease_->tables),
                     .table = static_cast<uint32_t>(lease_->first_word),
                     .table_words_per_segment = static_cast<uint32_t>(capacity_ * entry_words_),
                     .entry_words = static_cast<uint32_t>(entry_words_)},
                    segments);
}

absl::StatusOr<std::vector<uint64_t>> LeasedTable::RunOnAllEntries(
    kernels::TaskKind kind, std::span<const uint64_t> merges) {
  const std::vector<Segment> segments = CutIntoSegments();
  std::vector<uint64_t> output;
  const auto write = [&](uint64_t first, size_t /*lane*/, Job& job) {
    const size_t count = std::min(segments.size() - first, MaxSegmentsPerJob(kind));
    AddTask(kind, {&segments[first], count}, kind == kernels::kCountEntries ? count : 0, merges,
            job);
    return first + count;
  };
  const auto read = [&](const Morsel& morsel, const Job& job) {
    const uint64_t* words = job.block.output();
    output.insert(output.end(), words, words + job.block.output_bytes() / kWordBytes);
    return morsel.end;
  };
  RETURN_IF_ERROR(loop_.Run(0, segments.size(), 1, write, read));
  return output;
}

absl::Status LeasedTable::Fold(const Program& program) {
  if (copies_ == 1 || lease_->table_words() <= kSmallTableWords) return absl::OkStatus();
  copies_ = 1;
  const std::span merges = std::span(program.code).subspan(program.merges_word);
  return RunOnAllEntries(kernels::kFoldEntries, merges).status();
}

absl::Status LeasedTable::Drain(EntrySink sink) {
  std::vector<Segment> segments = CutIntoSegments();
  std::vector<uint64_t> counts;
  if (lease_->table_words() > kSmallTableWords) {
    ASSIGN_OR_RETURN(counts, RunOnAllEntries(kernels::kCountEntries));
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
  const size_t max_words = std::min(kCopyBytes, loop_.scheduler.max_block_bytes()) / kWordBytes;
  const size_t max_segments = MaxSegmentsPerJob(kernels::kCopyEntries);
  const auto write = [&](uint64_t first, size_t /*lane*/, Job& job) {
    size_t words = 0;
    uint64_t end = first;
    for (; end < segments.size() && end - first < max_segments; ++end) {
      const size_t more = 1 + counts[end] * entry_words_;
      if (words > 0 && words + more > max_words) break;
      segments[end].origin = static_cast<uint32_t>(words);
      words += more;
    }
    AddTask(kernels::kCopyEntries, {&segments[first], end - first}, words, {}, job);
    return end;
  };
  const auto read = [&](const Morsel& morsel, const Job& job) -> absl::StatusOr<uint64_t> {
    for (uint64_t i = morsel.first; i < morsel.end; ++i) {
      const uint64_t* words = job.block.output() + segments[i].origin;
      RETURN_IF_ERROR(sink(words + 1, words[0]));
    }
    return morsel.end;
  };
  return loop_.Run(0, segments.size(), 2, write, read);
}

}  // namespace gpuagg::engine
