#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/abi/layout.h"
#include "kernels/abi/stages.h"
#include "server/compiler/staged_program.h"
#include "server/device/block.h"
#include "server/exec/query.h"

namespace gpuagg::engine {

// What one call's constants say of the stages that follow its scan on the device.
class StageConstants {
 public:
  // The device applies no LIMIT or OFFSET from this on.
  static constexpr uint64_t kMaxRowCount = uint64_t{1} << 22;

  // Returns false if a percentile's fraction is not from 0 to 1. `cells` are the call's, for the
  // program's scan. The query and the program must outlive this use.
  bool Read(const Query& query, const StagedProgram& program, std::span<const kernels::Cell> cells);

  // OFFSET plus LIMIT, if the device can use them; otherwise 0.
  uint32_t keep() const { return keep_; }
  bool tests_groups() const { return tests_groups_; }
  // Whether a device that reads this pool can choose the first groups.
  bool SelectsIn(int pool) const {
    return keep_ > 0 && !program_->sort_terms.empty() &&
           (!program_->reads_strings || pool != kNoPool);
  }

  std::span<const kernels::Quantile> quantiles() const { return quantiles_; }
  std::span<const kernels::Quantile> QuantilesOf(size_t collector) const;

  // Appends the step's code and terms to the block. The caller fills in where its memory is.
  kernels::PruneStep StartPruneStep(const Plan& plan, bool selects, Block& block) const;

 private:
  const StagedProgram* program_ = nullptr;
  uint32_t keep_ = 0;
  bool tests_groups_ = false;
  std::vector<kernels::Quantile> quantiles_;  // of each collector in turn
};

// The word of an entry that counts its rows, under EXPLAIN ANALYZE; otherwise -1.
int32_t RowsWordOf(const Plan& plan, const EntryLayout& layout);

}  // namespace gpuagg::engine
