#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/program/cutoff.h"
#include "server/scheduler/awaited_job.h"
#include "server/scheduler/group_sink.h"
#include "server/scheduler/host_values.h"
#include "server/scheduler/leased_table.h"
#include "server/scheduler/lookups.h"
#include "server/scheduler/piece_cutter.h"
#include "server/scheduler/query.h"
#include "server/scheduler/scan_task.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Runs one device's share of one scan of one call, of any number of rows. Blocks.
class LargeScan {
 public:
  // Up to this many floats of a segment may miss their window before the window is widened.
  static constexpr size_t kOutliersPerSegment = 8;

  // Both must outlive it.
  LargeScan(Scheduler& scheduler, const Query& query, size_t call, size_t scan);

  // Must come between a change of the query's source and the next Prepare().
  void NoteNewSource() { values_fit_source_ = false; }

  // Compiles the scan for these rows, which are not none.
  absl::Status Prepare(RowRange rows, const std::optional<Cutoff>& cutoff);
  bool needs_fp64() const { return program_.needs_fp64; }
  // Those of the rows whose chunks cannot be skipped.
  std::vector<RowRange> WantedRows();

  // `keys_are_new`: no key of the share reaches the sink in any other way.
  absl::Status Run(const Share& share, bool keys_are_new, GroupSink& sink, Execution& execution);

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
  size_t LookupWordsToLease() const;
  absl::Status WriteLookupsTo(const TableLease& lease);
  absl::Status RunWithoutKeys();
  uint64_t GroupsToMakeRoomFor() const;
  void NoteGroups(uint64_t groups_per_table);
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

  RowRange rows_;
  Facts facts_;
  std::vector<std::optional<ExponentWindow>> widened_;  // kept from one run to the next
  std::vector<Expr> cutoff_filters_;
  Program program_;
  HostValues values_;
  bool values_fit_source_ = false;  // whichever of its rows are run
  uint64_t expected_groups_;

  // Of the current run.
  const Share* share_ = nullptr;
  GroupSink* sink_ = nullptr;
  Execution* execution_ = nullptr;
  std::optional<PieceCutter> cutter_;
  std::optional<LeasedLookups> lookups_;
  std::vector<uint64_t> outliers_;  // records that wait for their groups
};

}  // namespace gpuagg::engine
