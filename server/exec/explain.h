#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/data/column.h"
#include "server/exec/device_stages.h"
#include "server/exec/query.h"
#include "server/exec/strategy.h"
#include "server/result/accumulator.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Collects what EXPLAIN says of a query's one call, and writes it as rows of text.
class Explanation {
 public:
  // The query must outlive it.
  explicit Explanation(const Query& query) : query_(query), scans_(query.plan().scan_count) {}

  // Fails for a request that EXPLAIN cannot describe.
  absl::Status Check() const;
  bool analyzes() const { return query_.plan().explain == Explain::kAnalyze; }

  // The time between these counts as the call's.
  void StartClock() { started_ = Clock::now(); }
  void StopClock() { elapsed_ += Clock::now() - started_; }

  // Notes how the query's current source is about to be read, and replaces any earlier note of it.
  // Its own time does not count. REQUIRES: the clock is running.
  absl::Status NoteStrategy(const Strategy& strategy, Scheduler& scheduler,
                            DeviceStages stages = {});
  // A dedicated scan is about to start, and then has pruned some more groups.
  void NoteDeviceStages(DeviceStages stages) {
    stages_ = stages;
    pruned_ = {};
  }
  void NotePruned(const PrunedCounts& counts) { pruned_.Add(counts); }
  // In place of NoteStrategy(). Once the call has run, it is noted again with its block.
  void NoteStagedCall(const StagedCall& call, const Block* block = nullptr);
  // Keeps the counts of the current source, since the query is about to have another.
  void KeepSource();
  // Notes the launches of a scan that has launches of its own.
  void NoteScan(size_t stage, const Execution& execution) {
    scans_[stage].execution.Add(execution);
  }

  // Appends the lines. Under ANALYZE it first finishes the accumulator's groups, and drops the
  // rows. REQUIRES: the clock is running.
  absl::Status Write(Accumulator& accumulator, const Execution& execution, Column& column);

 private:
  struct RowCounts {
    uint64_t in_range = 0;
    uint64_t to_read = 0;
  };
  struct ScanNotes {
    RowCounts earlier;  // of the sources before the current one
    RowCounts current;
    uint64_t row_cost = 0;
    std::string table;
    Execution execution;
  };

  // Appends the lines of one stage. `returned` is how many rows the result has.
  void WriteStage(size_t index, const Accumulator& accumulator, size_t returned,
                  std::vector<std::string>& lines) const;

  const Query& query_;
  DeviceStages stages_;
  PrunedCounts pruned_;
  std::optional<kernels::Survivors> staged_;  // of a staged call
  bool is_from_statistics_ = false;
  std::vector<std::string> strategy_;
  std::vector<ScanNotes> scans_;
  Clock::time_point started_;
  Clock::duration elapsed_{};
};

// The lines in which EXPLAIN shows a stage: its source and sink, and then its expressions in a form
// like SQL. `where` says what runs it. A long line is cut short.
std::vector<std::string> DescribeStage(const Plan& plan, size_t index, absl::string_view where);

}  // namespace gpuagg::engine
