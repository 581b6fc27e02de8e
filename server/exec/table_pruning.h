#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "server/compiler/staged_program.h"
#include "server/exec/leased_table.h"
#include "server/exec/row_pass.h"
#include "server/exec/stage_constants.h"

namespace gpuagg::engine {

// Applies HAVING and LIMIT to a leased table, a slice at a time, with the prune phase of
// kernels/stages.cl. Only the groups that may be in the answer leave the device.
class TablePruning {
 public:
  struct Counts {
    uint64_t groups = 0;  // before pruning
    uint64_t rows = 0;    // of those groups, under EXPLAIN ANALYZE
  };

  // The arguments must outlive it.
  TablePruning(const ShareScan& work, const StagedProgram& program,
               const StageConstants& constants);

  // Whether it can drop any group, and whether it chooses the first ones.
  bool prunes() const { return selects_ || constants_.tests_groups(); }
  bool selects() const { return selects_; }
  // The room that it can use beside a table of so many entries.
  size_t WorkWords(uint64_t entries) const;

  // Gives `sink` the entries that are left. REQUIRES: no key has another entry anywhere.
  absl::StatusOr<Counts> Run(const LeasedEntries& entries, WordRange work,
                             LeasedEntries::Sink sink) const;

 private:
  uint64_t MostSlotsPerJob() const;

  const ShareScan work_;
  const StagedProgram& program_;
  const StageConstants& constants_;
  bool selects_;
  uint64_t slot_cost_;
  uint64_t most_slots_per_part_;
};

}  // namespace gpuagg::engine
