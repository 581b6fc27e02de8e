#include "server/exec/stage_constants.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace gpuagg::engine {
namespace {

// The value of LIMIT or OFFSET, unless it is NULL, an error, or too large.
std::optional<uint32_t> RowCountIn(const kernels::Cell& cell) {
  const bool is_usable =
      cell.is_null == 0 && static_cast<uint64_t>(cell.value) < StageConstants::kMaxRowCount;
  return is_usable ? std::optional(static_cast<uint32_t>(cell.value)) : std::nullopt;
}

}  // namespace

bool StageConstants::Read(const Query& query, const StagedProgram& program,
                          std::span<const kernels::Cell> cells) {
  program_ = &program;
  keep_ = 0;
  tests_groups_ = program.tests_groups() && !query.wants_partial_states;
  if (program.limit_cell && !query.wants_partial_states) {
    const std::optional<uint32_t> limit = RowCountIn(cells[*program.limit_cell]);
    const std::optional<uint32_t> offset =
        program.offset_cell ? RowCountIn(cells[*program.offset_cell]) : 0;
    if (limit && offset) keep_ = std::max(*limit + *offset, 1U);
  }
  quantiles_.clear();
  for (const StagedProgram::Collector& collector : program.collectors) {
    for (size_t i = 0; i < collector.percentiles.size(); ++i) {
      const kernels::Cell cell = cells[collector.fraction_cells[i]];
      const double fraction = FromOrdered(cell.value);
      if (cell.is_null != 0 || !(fraction >= 0 && fraction <= 1)) return false;
      const Percentile& percentile = collector.percentiles[i];
      quantiles_.push_back(
          {std::bit_cast<uint64_t>(fraction),
           static_cast<uint32_t>(program.scan.layout.states[percentile.state].word),
           percentile.is_continuous ? 1U : 0U});
    }
  }
  return true;
}

std::span<const kernels::Quantile> StageConstants::QuantilesOf(size_t collector) const {
  size_t first = 0;
  for (size_t i = 0; i < collector; ++i) first += program_->collectors[i].percentiles.size();
  return quantiles().subspan(first, program_->collectors[collector].percentiles.size());
}

kernels::PruneStep StageConstants::StartPruneStep(const Plan& plan, bool selects,
                                                  Block& block) const {
  const std::span code = program_->group_code;
  const std::span terms =
      std::span(program_->sort_terms).first(selects ? program_->sort_terms.size() : 0);
  return {.code = block.Append(tests_groups_ || selects ? code : code.last(1)),
          .terms = block.Append(terms),
          .term_count = static_cast<uint32_t>(terms.size()),
          .keep = selects ? keep_ : 0,
          .rows_word = RowsWordOf(plan, program_->scan.layout)};
}

int32_t RowsWordOf(const Plan& plan, const EntryLayout& layout) {
  if (plan.explain != Explain::kAnalyze) return -1;
  const std::vector<State>& states = plan.first_stage().states;
  return layout.states[std::ranges::find(states, State{}) - states.begin()].word;
}

}  // namespace gpuagg::engine
