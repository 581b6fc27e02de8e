#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/result/accumulator.h"
#include "server/scheduler/awaited_job.h"
#include "server/scheduler/host_values.h"
#include "server/scheduler/leased_table.h"
#include "server/scheduler/piece_cutter.h"
#include "server/scheduler/query.h"
#include "server/scheduler/scan_task.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Runs one scan of one call over any number of rows, and merges its groups into an accumulator.
// Blocks.
class LargeScan {
 public:
  // Up to this many floats of a segment may miss their window before the window is widened.
  static constexpr size_t kOutliersPerSegment = 8;

  // All must outlive it. The query's source may change between runs.
  LargeScan(Scheduler& scheduler, const Query& query, size_t call, size_t scan,
            Accumulator& accumulator, Execution& execution);

  // `keys_are_new`: no key of these rows has reached the accumulator before.
  absl::Status Run(RowRange rows, bool keys_are_new);

 private:
  struct Piece {
    AwaitedJob job;
    kernels::Task task{};
    uint64_t position = 0;  // the cutter's, before it
    uint64_t rows = 0;
    size_t segments = 0;
  };
  // The keys whose hashes have these bits.
  struct Partition {
    uint32_t mask;
    uint32_t bits;
  };
  enum class Outcome : uint8_t { kDone, kWindowsWidened, kTableFull };

  absl::Status Recompile();
  absl::Status RunWithoutKeys();
  absl::Status RunPartition(Partition partition, bool keys_are_new);
  absl::StatusOr<Outcome> FillTable(Partition partition, TableShape shape, LeasedTable& table);

  absl::Status StartPiece(Piece& piece, const LeasedTable* table = nullptr, TableShape shape = {},
                          Partition partition = {});
  absl::StatusOr<Outcome> FinishPiece(Piece& piece);
  void WidenWindows();
  absl::Status AddOutliers();

  Scheduler& scheduler_;
  const Query& query_;
  size_t call_;
  size_t scan_;
  const PreparedScan& prepared_;
  Accumulator& accumulator_;
  Execution& execution_;

  Facts facts_;
  std::vector<std::optional<ExponentWindow>> widened_;  // kept from one run to the next
  Program program_;
  HostValues values_;
  Needs needs_;
  std::optional<PieceCutter> cutter_;
  uint64_t expected_groups_;
  std::vector<uint64_t> outliers_;  // records that wait for their groups
};

}  // namespace gpuagg::engine
