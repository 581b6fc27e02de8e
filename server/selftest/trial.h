#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/limits.h"
#include "server/data/batch_source.h"
#include "server/data/column.h"
#include "server/exec/executor.h"
#include "server/exec/query.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// A row of the table that trials read.
struct TrialRow {
  int32_t k;                 // few distinct values
  std::optional<int64_t> v;  // wider than 32 bits, and of either sign
  double f;                  // eighths, so that a plain sum of them is exact

  static TrialRow At(size_t row);
};

// Runs queries on one device that is not serving yet, the way that a request's are run.
class Trial {
 public:
  Trial(Scheduler& scheduler, DeviceState& device, size_t rows);

  // Runs a small call for each range.
  absl::StatusOr<Answer> RunSmallCalls(const std::string& sql, const std::vector<RowRange>& ranges);
  // These run one call on all the rows: staged, or as a dedicated scan.
  absl::StatusOr<Answer> RunStagedCall(const std::string& sql);
  absl::StatusOr<Answer> RunLargeCall(const std::string& sql);
  // Likewise, with the later stages on leased tables.
  absl::StatusOr<Answer> RunWithDeviceStages(const std::string& sql);

 private:
  absl::Status Prepare(const std::string& sql, const std::vector<RowRange>& ranges);

  const Limits limits_;
  Executor executor_;
  Schema schema_;
  std::vector<Column> columns_;
  BatchSource batch_;
  Query query_;
};

}  // namespace gpuagg::engine
