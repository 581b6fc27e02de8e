#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "kernels/layout.h"
#include "server/core/block.h"
#include "server/core/entries.h"
#include "server/core/program/program.h"
#include "server/scheduler/host_values.h"
#include "server/scheduler/lookups.h"
#include "server/scheduler/query.h"
#include "server/scheduler/row_map.h"

// Writes a scan's task into a block, and reads its reports.

namespace gpuagg::engine {

// The input bytes that scans need, at most.
struct ScanCost {
  size_t fixed_bytes = 0;
  size_t bytes_per_segment = 0;
  size_t constant_bytes = 0;  // of one call
  RowCost rows;

  // The last two must be the same in WriteScan().
  void Add(const Query& query, const ScanInputs& inputs, const Program& program,
           size_t max_block_bytes, std::optional<LeasedLookups> leased = {});

  // For a piece: up to `wanted` segments, each with `report_bytes` of output.
  size_t SegmentsThatFit(size_t wanted, size_t report_bytes, size_t max_block_bytes) const;
  size_t BytesLeftForRows(size_t segments, size_t max_block_bytes) const;
};

struct TableShape {
  uint64_t capacity = 1;
  bool key_is_slot = false;

  // Room for about `groups` groups among `rows` rows.
  static TableShape For(const Program& program, uint64_t groups, uint64_t rows);
};

// Starts a task with the program, its rows and its table's shape. The caller adds the constants,
// then the reports.
kernels::Task WriteScan(const Query& query, const ScanInputs& inputs, const Program& program,
                        const HostValues& values, const RowMap& rows, TableShape shape,
                        size_t max_block_bytes, Block& block,
                        std::optional<LeasedLookups> leased = {});

// The most words that a report takes.
size_t ReportWords(const Program& program, uint64_t entries, size_t outliers);

// Cores that add into one cache line, or into its neighbour, stall each other. This many words keep
// them apart.
inline constexpr size_t kGapWords = 16;

// Reserves `count` reports, with their tables unless the task's is leased, and a gap after each.
void ReserveReports(kernels::Task& task, const HostValues& values, size_t outlier_capacity,
                    size_t count, size_t gap_words, Block& block);

// One report of a task that has run.
class ScanReport {
 public:
  ScanReport(const Block& block, const kernels::Task& task, size_t index)
      : task_(task), words_(block.output() + task.output + index * task.report_words) {}

  // No error, no full table and no outlier.
  bool is_plain() const { return words_[0] == 0; }
  absl::Status RowErrors(const HostValues& values) const;
  bool table_is_full() const { return (words_[0] & kernels::kTableIsFull) != 0; }
  bool lost_outliers() const { return outlier_count() > task_.outlier_capacity; }

  Entries entries(const Program& program, const HostValues& values) const {
    return {&program.layout, words_ + task_.table, task_.capacity, task_.entry_words,
            values.texts()};
  }
  std::span<const uint64_t> outlier_words() const;

 private:
  uint32_t outlier_count() const { return static_cast<uint32_t>(words_[0] >> 32); }

  const kernels::Task& task_;
  const uint64_t* words_;
};

}  // namespace gpuagg::engine
