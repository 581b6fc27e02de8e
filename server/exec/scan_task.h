#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/abi/layout.h"
#include "server/device/block.h"
#include "server/exec/row_map.h"
#include "server/exec/scan.h"

namespace gpuagg::engine {

// Cores that add into one cache line, or into its neighbour, stall each other. A gap of this many
// words keeps them apart.
inline constexpr size_t kGapWords = 16;

// The most words that a report takes, with a table of `entries` and room for `outliers`.
inline size_t ReportWords(const Program& program, uint64_t entries, size_t outliers) {
  return kWordsOf<kernels::Report> + 1 + outliers * OutlierWords(program.layout.key_words) +
         entries * program.layout.words;
}

// Unknown to clients, so that no choice of keys can make them all collide.
uint64_t HashSeed();

// Upper bounds on what some tasks take of a block and of a device's time.
struct Footprint {
  size_t fixed_bytes = 0;
  size_t constant_bytes = 0;  // of one call
  size_t bytes_per_segment = 0;
  size_t report_bytes = 0;  // for each segment
  RowBytes rows;
  uint64_t row_cost = 0;  // see server/compiler/cost.h

  void Add(const Footprint& other);
};

// Describes the task that runs one scan on one morsel. Every strategy writes its tasks with this.
struct ScanTask {
  // Where a leased table is in the group buffer.
  struct LeasedPlace {
    size_t first_word;
    size_t words_per_segment;  // 0 if all segments share one table
    // If more than 1, so many work-items each read every row, and take a part of the partition into
    // a table of their own. Those then lie `words_per_segment` apart.
    size_t key_splits = 1;
    size_t overflow = 0;  // see kernels::Task
    uint64_t overflow_capacity = 0;
    bool is_list = false;
  };
  // Gives the constants of the task's calls, counted from 0.
  using CellsOf = absl::FunctionRef<std::span<const kernels::Cell>(size_t call)>;

  // Where a staged scan's table is in its report.
  static constexpr uint32_t kStagedTableWord = 16;

  const Scan* scan;
  const Program* program = &scan->program();
  TableShape table;
  std::optional<LeasedPlace> leased_table;  // without it, each report holds a table
  std::optional<size_t> leased_lookups;     // the first word of the scan's look-up tables
  kernels::Partition partition{};

  size_t fused_calls = 1;              // each reads every segment, with constants of its own
  bool has_call_per_segment = false;   // instead: each segment has constants of its own
  bool segments_share_report = false;  // they add into one report, with atomics
  size_t outlier_capacity = 0;         // of each report
  size_t gap_words = 0;                // after each report
  // If not 0, the scan is staged, and its one report has this many words of scratch.
  size_t staged_words = 0;
  // What a step that follows it in the same job takes of the block. It has a part for each segment.
  size_t step_bytes = 0;

  size_t key_splits() const { return leased_table ? leased_table->key_splits : 1; }
  Footprint footprint() const;

  // Adds the task to the block, and describes it in `task`, which ScanReports needs. It fails, with
  // the block partly written, only if the request is interrupted.
  absl::Status Write(const RowMap& rows, std::span<const kernels::Segment> segments,
                     CellsOf cells_of, Block& block, kernels::Task& task) const;

  // As Write(), for a program whose inputs are these columns of int64s, with no rows of the source.
  void WriteForColumns(std::span<const std::span<const uint64_t>> columns,
                       std::span<const kernels::Segment> segments, Block& block,
                       kernels::Task& task) const;

 private:
  kernels::Task StartTask(size_t segments, Block& block) const;
  void AddTask(std::span<const kernels::Segment> segments, Block& block, kernels::Task& task) const;
  bool looks_up_on_host() const { return !leased_lookups && !scan->LookupsFitBlock(); }
  uint64_t row_cost() const;
  void WriteChunks(const RowMap& rows, kernels::Task& task, Block& block) const;
};

}  // namespace gpuagg::engine
