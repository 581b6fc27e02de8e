#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/request_scope.h"
#include "server/exec/leased_table.h"
#include "server/exec/scan_task.h"

namespace gpuagg::engine {

// The entries of a table that had to be given up, kept on the host until other tables take them in.
class Spill {
 public:
  // Returns null if the host has no room for them, or a job none for one entry.
  static absl::StatusOr<std::shared_ptr<const Spill>> Of(const LeasedSpace& space,
                                                         const LeasedTable& table);

  uint64_t size() const { return size_; }

  // Merges the entries of the task's partition into its table, which has the same layout. Returns
  // false if that fills.
  absl::StatusOr<bool> MergeInto(ScanTask task, const LeasedSpace& space) const;

 private:
  // Each piece has its entries' first words, then their second words, and so on.
  std::vector<std::vector<uint64_t>> pieces_;
  uint64_t size_ = 0;
  MemoryCharge charge_;
};

}  // namespace gpuagg::engine
