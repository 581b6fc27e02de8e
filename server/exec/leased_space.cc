#include "server/exec/leased_space.h"

#include <algorithm>
#include <vector>

#include "server/base/limits.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/exec/scan_task.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

using kernels::Segment;

constexpr size_t kCopiedSegmentWords = 64 * kKiB / kWordBytes;
// The most that one job copies, since small requests wait for it.
constexpr size_t kCopiedWords = 4 * kMiB / kWordBytes;
constexpr uint64_t kJobsPerBudget = 4;

// Each segment copies words from its `origin` in `words` to its `first` from `first_word` on.
void AddCopy(std::span<const uint64_t> words, std::span<Segment> segments, size_t first_word,
             Job& job) {
  const size_t origin =
      job.block.Gather({reinterpret_cast<const char*>(words.data()), words.size_bytes()});
  for (Segment& segment : segments) segment.origin += origin / kWordBytes;
  job.cost = kWordCost * words.size();
  job.block.AddTask({.kind = kernels::kWriteWords,
                     .set_count = 1,
                     .table = static_cast<uint32_t>(first_word),
                     .entry_words = 1},
                    segments);
}

}  // namespace

std::vector<Segment> CutIntoSegments(uint64_t items, uint64_t step) {
  std::vector<Segment> segments;
  for (uint64_t first = 0; first < items; first += step) {
    segments.push_back(
        {0, static_cast<uint32_t>(first), static_cast<uint32_t>(std::min(step, items - first))});
  }
  return segments;
}

LeasedSpace::LeasedSpace(Scheduler& scheduler, const Scan& scan, Share& share, uint64_t rows)
    : loop_{scheduler, share.execution, &scan.query(), &scan.query().interruption,
            scan.query().client},
      scan_(scan),
      share_(share),
      room_(share.device().group_buffers.max_table_words()) {
  if (scan.LookupsAreWorthLeasing(rows) && scan.LookupWords() <= room_ / 2) {
    lookup_words_ = RoundUp(scan.LookupWords(), WordRange::kLineWords);
  }
  room_ -= lookup_words_;
}

std::optional<size_t> LeasedSpace::lookups() const {
  return lookup_words_ > 0 ? std::optional(lease_->first_word) : std::nullopt;
}

absl::StatusOr<WordRange> LeasedSpace::Lease(size_t words) {
  if (lookup_words_ + words == 0) return WordRange{};
  if (lease_ == nullptr || lease_->words < lookup_words_ + words) {
    lease_.reset();
    lease_ = share_.device().group_buffers.Lease(lookup_words_ + words);
    if (lease_ == nullptr) return RequestScope::status();
    if (lookup_words_ > 0) RETURN_IF_ERROR(WriteLookups());
  }
  return WordRange{lease_->first_word, lease_->words}.After(lookup_words_);
}

absl::Status LeasedSpace::WriteLookups() const {
  size_t word = lease_->first_word;
  const std::vector<Input>& inputs = scan_.inputs().inputs;
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (!HasLookup(inputs[input])) continue;
    const std::span<const kernels::Cell> cells = scan_.values().table(input).cells;
    RETURN_IF_ERROR(CopyTo(
        word, {reinterpret_cast<const uint64_t*>(cells.data()), cells.size_bytes() / kWordBytes}));
    word += PaddedWords(cells.size());
  }
  return absl::OkStatus();
}

void LeasedSpace::Address(Job& job) const {
  job.needs = share_.needs;
  job.is_morsel = true;
  if (lease_ != nullptr) job.slot = lease_->slot;
}

uint64_t LeasedSpace::job_cost() const { return LaunchBudget(device()).total() / kJobsPerBudget; }

absl::Status LeasedSpace::RunJobs(uint64_t count, Write write, Read read) const {
  return loop_.Run(
      0, count, 1,
      [&](uint64_t first, size_t /*lane*/, Job& job) {
        Address(job);
        return write(first, job);
      },
      [&](const Morsel& morsel, const Job& job) -> absl::StatusOr<uint64_t> {
        RETURN_IF_ERROR(read(morsel, job.block));
        return morsel.end;
      });
}

absl::Status LeasedSpace::RunJobs(uint64_t count, Write write) const {
  return RunJobs(count, write, [](const Morsel&, const Block&) { return absl::OkStatus(); });
}

absl::Status LeasedSpace::CopyTo(size_t first_word, std::span<const uint64_t> words) const {
  const size_t step = std::min(kCopiedWords, max_block_bytes() / 2 / kWordBytes);
  return RunJobs(words.size(), [&](uint64_t first, Job& job) {
    const std::span part = words.subspan(first, std::min(step, words.size() - first));
    std::vector<Segment> segments = CutIntoSegments(part.size(), kCopiedSegmentWords);
    for (Segment& segment : segments) segment.origin = segment.first;
    AddCopy(part, segments, first_word + first, job);
    return first + part.size();
  });
}

absl::Status LeasedSpace::Set(std::span<const uint32_t> places,
                              std::span<const uint64_t> values) const {
  const size_t step =
      max_block_bytes() / 2 / (kWordBytes + sizeof(Segment) + sizeof(kernels::Unit));
  return RunJobs(values.size(), [&](uint64_t first, Job& job) {
    const std::span part = values.subspan(first, std::min(step, values.size() - first));
    std::vector<Segment> segments;
    segments.reserve(part.size());
    for (uint32_t i = 0; i < part.size(); ++i) segments.push_back({i, places[first + i], 1});
    AddCopy(part, segments, 0, job);
    return first + part.size();
  });
}

}  // namespace gpuagg::engine
