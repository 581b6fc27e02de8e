#include "server/exec/spill.h"

#include <algorithm>
#include <span>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

// The most that an input takes of a block, apart from its values.
constexpr size_t kBytesPerColumn = 256;
constexpr size_t kMostColumns = 4096;
constexpr size_t kBytesPerJob = 4 * kMiB;
constexpr uint64_t kCostOfEntry = 32;  // see server/compiler/cost.h

}  // namespace

absl::StatusOr<std::shared_ptr<const Spill>> Spill::Of(const LeasedSpace& space,
                                                       const LeasedTable& table) {
  const size_t words = table.entries.entry_words();
  if (words > std::min(kMostColumns, space.max_block_bytes() / 4 / kBytesPerColumn)) return nullptr;
  const size_t piece_words =
      words *
      std::min(std::min(kBytesPerJob, space.max_block_bytes() / 4) / kWordBytes / words,
               LaunchBudget(space.device()).MaxSegmentRows(kCostOfEntry + kWordCost * words));
  auto spill = std::make_shared<Spill>();
  std::vector<uint64_t> entries;
  const auto add_piece = [&] {
    const size_t count = entries.size() / words;
    spill->size_ += count;
    RETURN_IF_ERROR(spill->charge_.Cover(spill->size_ * words * kWordBytes));
    std::vector<uint64_t>& piece = spill->pieces_.emplace_back(entries.size());
    for (size_t i = 0; i < count; ++i) {
      for (size_t word = 0; word < words; ++word)
        piece[word * count + i] = entries[i * words + word];
    }
    entries.clear();
    return absl::OkStatus();
  };
  const auto add = [&](const uint64_t* first, size_t count) {
    for (std::span left(first, count * words); !left.empty();) {
      const std::span taken = left.first(std::min(left.size(), piece_words - entries.size()));
      entries.insert(entries.end(), taken.begin(), taken.end());
      left = left.subspan(taken.size());
      if (entries.size() == piece_words) RETURN_IF_ERROR(add_piece());
    }
    return absl::OkStatus();
  };
  absl::Status status = table.entries.Drain(add);
  if (status.ok()) status = table.overflow.Drain(add);
  if (status.ok() && !entries.empty()) status = add_piece();
  if (absl::IsResourceExhausted(status) && RequestScope::status().ok()) return nullptr;
  RETURN_IF_ERROR(status);
  return spill;
}

absl::StatusOr<bool> Spill::MergeInto(ScanTask task, const LeasedSpace& space) const {
  const Program program = CompileMerging(*task.program);
  task.program = &program;
  task.outlier_capacity = 0;
  task.leased_table->overflow_capacity = 0;
  const size_t words = program.layout.words;
  const DeviceInfo& device = space.device();
  kernels::Task written{};
  size_t reports = 0;
  bool is_full = false;
  const auto write = [&](uint64_t index, Job& job) {
    if (is_full) return index;
    const std::span piece = pieces_[index];
    const size_t count = piece.size() / words;
    std::vector<std::span<const uint64_t>> columns;
    columns.reserve(words);
    for (size_t word = 0; word < words; ++word)
      columns.push_back(piece.subspan(word * count, count));
    // Without teams, one segment puts them all in the first copy.
    const std::vector segments =
        CutIntoSegments(count, device.runs_teams ? device.rows_per_round : count);
    task.WriteForColumns(columns, segments, job.block, written);
    reports = segments.size() * task.key_splits();
    job.cost = count * program.row_cost * task.key_splits();
    return index + 1;
  };
  RETURN_IF_ERROR(space.RunJobs(pieces_.size(), write, [&](const Morsel&, const Block& block) {
    is_full = ScanReports(block, written, 0, reports).table_is_full();
    return absl::OkStatus();
  }));
  return !is_full;
}

}  // namespace gpuagg::engine
