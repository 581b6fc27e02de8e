#pragma once

#include <cstddef>
#include <cstdint>

#include "server/compiler/program.h"
#include "server/device/device.h"
#include "server/exec/scan.h"

namespace gpuagg::engine {

// How a dedicated scan's group table is laid out.
//
// Teams share one table. A device without them has several *subtables*, one for each work-item
// that scans. As a rule each takes some of the rows, and so a key may be in all of them. If the
// groups are many, a CPU's cores *split the keys* instead: each reads every row and takes the keys
// of its own part, so that nothing is left to merge.
struct TablePlan {
  TableShape shape;  // of each subtable
  size_t subtables = 1;
  bool splits_keys = false;
  uint64_t stride = 1;  // in entries, from one subtable to the next
  // If more than 1, the groups do not fit, and must be taken in so many partitions.
  uint64_t partitions = 1;

  uint64_t entries() const { return subtables * stride; }
  bool has_copies() const { return subtables > 1 && !splits_keys; }
};

// What a table is planned for.
struct TableDemand {
  const Program& program;
  uint64_t groups;
  uint64_t rows;         // that are still to be read into it
  size_t room;           // in words. REQUIRES: it holds an entry.
  bool is_whole = true;  // it takes keys of every hash
  bool may_split_keys = true;
  bool may_have_copies = true;
};

TablePlan PlanTable(const TableDemand& demand, const DeviceInfo& device);

// The groups to plan for, from the keys' ranges and from what earlier runs found; or 0 if only a
// sample of the rows can tell.
uint64_t KnownGroups(const Program& program, uint64_t found_before, uint64_t rows,
                     const DeviceInfo& device);

// The most groups that so many rows can have.
uint64_t MostGroups(const Program& program, uint64_t rows);

}  // namespace gpuagg::engine
