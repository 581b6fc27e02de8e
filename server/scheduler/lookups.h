#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/layout.h"
#include "server/core/program/inputs.h"
#include "server/scheduler/group_buffers.h"
#include "server/scheduler/host_values.h"
#include "server/scheduler/query.h"
#include "server/scheduler/scheduler.h"

// A look-up table has a cell for each entry of a dictionary. Small ones travel with each block.
// Large ones stay in leased room for a pass over the rows, or else the host sends each row's cell.

namespace gpuagg::engine {

// Where all of a scan's tables are in a group buffer, in the order of its inputs.
struct LeasedLookups {
  int slot = 0;
  size_t first_word = 0;
};

inline bool HasLookup(const Input& input) { return input.needs_table && !input.is_per_row(); }

// Of one table, and of all of a scan's.
size_t PaddedWords(size_t cells);
size_t LookupWords(const Query& query, const ScanInputs& inputs);

// Unless they are leased, tables that would crowd the rows out of a block are read on the host.
bool LooksUpOnHost(const Query& query, const ScanInputs& inputs, size_t max_block_bytes);
bool IsWorthLeasing(size_t lookup_words, uint64_t rows);

// Blocks until the tables are in the lease, which is on the device that `needs` is pinned to.
absl::StatusOr<LeasedLookups> WriteLookups(Scheduler& scheduler, const ScanInputs& inputs,
                                           const HostValues& values, const TableLease& lease,
                                           const Needs& needs, Execution& execution);

}  // namespace gpuagg::engine
