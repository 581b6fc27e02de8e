#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/abi/stages.h"
#include "server/compiler/collections.h"
#include "server/compiler/program.h"
#include "server/data/source.h"

namespace gpuagg::engine {

struct PreparedPlan;

// All that the device runs of a call, with the phases of kernels/stages.cl. A *cell* here is an
// index into the constants of `scan`.
struct StagedProgram {
  struct Collector : Collection {
    std::optional<SetShape> set;
    std::vector<uint32_t> fraction_cells;  // as `percentiles`
  };

  Program scan;
  std::vector<Collector> collectors;

  // The test of each group, and then the code of any bounded term. Each ends in kEndOfBounds.
  std::vector<kernels::BoundInstruction> group_code;
  // The order of the groups, as far as the device can tell it. Empty if all are wanted.
  std::vector<kernels::SortTerm> sort_terms;
  // Whether a term reads strings in the pool.
  bool reads_strings = false;
  std::optional<uint32_t> limit_cell;
  std::optional<uint32_t> offset_cell;

  bool tests_groups() const { return group_code[0].opcode != kernels::kEndOfBounds; }
  bool has_cutoff() const {
    return !collectors.empty() && collectors[0].kind == Collection::Kind::kSortKeys;
  }
};

// The program is right for any rows of the source that the stats hold for. Fails as Compile() does,
// or with UNIMPLEMENTED if the device cannot collect the values. REQUIRES: the plan has one scan.
absl::StatusOr<StagedProgram> CompileStaged(const PreparedPlan& prepared, const ScanInputs& inputs,
                                            ScanStats stats, const Source& source);

// As CompileStaged(), for a scan that has been compiled with these stats.
absl::StatusOr<StagedProgram> AddLaterStages(const Plan& plan, Program program,
                                             const ScanInputs& inputs, const ScanStats& stats,
                                             const Source& source);

}  // namespace gpuagg::engine
