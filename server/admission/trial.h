#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/batch_source.h"
#include "server/core/column.h"
#include "server/core/limits.h"
#include "server/scheduler/query.h"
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
  Trial(Scheduler& scheduler, Member& member, size_t rows);

  // A call for each range.
  absl::StatusOr<Answer> AskSmall(const std::string& sql, std::vector<RowRange> ranges);
  // One call on all the rows, in pieces and with a leased table.
  absl::StatusOr<Answer> AskLarge(const std::string& sql);

 private:
  absl::Status Prepare(const std::string& sql, std::vector<RowRange> ranges);

  Scheduler& scheduler_;
  const Limits limits_;
  Schema schema_;
  std::vector<Column> columns_;
  BatchSource batch_;
  Query query_;
};

}  // namespace gpuagg::engine
