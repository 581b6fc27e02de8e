#include "server/scheduler/lookups.h"

#include <algorithm>
#include <vector>

#include "server/core/block.h"
#include "server/core/limits.h"
#include "server/core/status.h"
#include "server/scheduler/awaited_job.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

// Copying less for each piece costs little beside the piece itself.
constexpr size_t kMinLeasedWords = 256 * kKiB / kWordBytes;
constexpr size_t kSegmentWords = 64 * kKiB / kWordBytes;
// Small requests wait for a launch that copies this much.
constexpr size_t kMaxWriteBytes = 4 * kMiB;

void AddWrite(std::span<const Cell> cells, size_t first_word, Block& block) {
  const size_t origin =
      block.Gather({reinterpret_cast<const char*>(cells.data()), cells.size_bytes()}) / kWordBytes;
  const size_t words = cells.size_bytes() / kWordBytes;
  std::vector<kernels::Segment> segments;
  for (size_t done = 0; done < words; done += kSegmentWords) {
    segments.push_back({static_cast<uint32_t>(origin + done), static_cast<uint32_t>(done),
                        static_cast<uint32_t>(std::min(kSegmentWords, words - done))});
  }
  block.AddTask({.kind = kernels::kWriteWords,
                 .set_count = 1,
                 .table = static_cast<uint32_t>(first_word),
                 .entry_words = 1},
                segments);
}

}  // namespace

size_t PaddedWords(size_t cells) {
  return RoundUp(cells * sizeof(Cell), kernels::kColumnAlignmentBytes) / kWordBytes;
}

size_t LookupWords(const Query& query, const ScanInputs& inputs) {
  size_t words = 0;
  for (const Input& input : inputs.inputs) {
    if (HasLookup(input)) words += PaddedWords(query.DictionaryOf(input).entries().size() + 1);
  }
  return words;
}

bool LooksUpOnHost(const Query& query, const ScanInputs& inputs, size_t max_block_bytes) {
  return inputs.has_text &&
         LookupWords(query, inputs) * kWordBytes * query.plan().scans.size() > max_block_bytes / 4;
}

bool IsWorthLeasing(size_t lookup_words, uint64_t rows) {
  // On the host, a row costs several times what copying a cell does.
  return lookup_words >= kMinLeasedWords && rows >= lookup_words / kWordsOf<Cell> / 4;
}

absl::StatusOr<LeasedLookups> WriteLookups(Scheduler& scheduler, const ScanInputs& inputs,
                                           const HostValues& values, const TableLease& lease,
                                           const Needs& needs, Execution& execution) {
  const size_t step = std::min(kMaxWriteBytes, scheduler.max_block_bytes() / 2) / sizeof(Cell);
  const LeasedLookups place{lease.slot, lease.first_word + lease.table_words()};
  size_t first_word = place.first_word;
  AwaitedJob awaited;
  for (size_t input = 0; input < inputs.inputs.size(); ++input) {
    if (!HasLookup(inputs.inputs[input])) continue;
    const std::span<const Cell> cells = values.table(input);
    for (size_t done = 0; done < cells.size(); done += step) {
      Job& job = awaited.Begin();
      job.needs = needs;
      job.slot = lease.slot;
      job.scan = &lease;
      AddWrite(cells.subspan(done, std::min(step, cells.size() - done)),
               first_word + done * kWordsOf<Cell>, job.block);
      awaited.Submit(scheduler);
      RETURN_IF_ERROR(awaited.Wait());
      execution.Add(job.execution);
    }
    first_word += PaddedWords(cells.size());
  }
  return place;
}

}  // namespace gpuagg::engine
