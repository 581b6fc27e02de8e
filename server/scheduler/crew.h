#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "server/scheduler/rider.h"
#include "server/scheduler/scan_task.h"

namespace gpuagg::engine {

// Riders that one task serves.
struct Crew {
  std::vector<Rider*> riders;

  const RiderPlan& plan() const { return *riders[0]->plan; }
  const Program& program() const { return riders.size() > 1 ? plan().shared : plan().alone; }
  // Several sets share their loads, and most of them drop a row at their first filter.
  uint64_t row_cost() const {
    constexpr size_t kSetsPerProgramCost = 4;
    return program().row_cost * DivideUp(riders.size(), kSetsPerProgramCost);
  }
  // With more riders, few of a core's reports lie next to another core's.
  size_t gap_words() const { return riders.size() <= 8 ? kGapWords : 0; }
  size_t report_bytes() const {
    return riders.size() * (ReportWords(program(), plan().capacity(), 0) + gap_words()) *
           kWordBytes;
  }
};

std::vector<Crew> FormCrews(std::span<Rider* const> riders, size_t max_block_bytes);

// What the crews take of a block.
struct Load {
  ScanCost cost;
  size_t report_bytes = 0;  // for each segment

  void Add(const Crew& crew, size_t max_block_bytes) {
    cost.Add(*crew.plan().query, crew.plan().prepared().inputs, crew.program(), max_block_bytes);
    cost.constant_bytes +=
        (crew.riders.size() - 1) * crew.program().cells.size() * sizeof(kernels::Cell);
    report_bytes += crew.report_bytes();
  }
  size_t fixed_bytes() const {
    return cost.fixed_bytes + cost.constant_bytes + cost.rows.bytes_per_slice;
  }
};

}  // namespace gpuagg::engine
