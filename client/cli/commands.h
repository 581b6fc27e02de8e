#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/csv/csv_options.h"
#include "client/cli/output.h"

namespace gpuagg::cli {

struct CommonOptions {
  // Empty if the user named none.
  std::string server;
  Format format = Format::kTable;
};

struct QueryOptions {
  std::string sql;
  std::vector<std::string> files;
  std::vector<std::string> parameters;
  CsvOptions csv;
};

// A count left 0 takes the workload's own default.
struct BenchOptions {
  std::string workload;
  double seconds = 3;
  size_t rows = 0;
  int streams = 0;
  size_t in_flight = 0;
  size_t calls_per_request = 0;
  bool ungrouped = false;
  uint64_t seed = 1;
};

absl::Status RunQuery(const CommonOptions& common, const QueryOptions& options);
absl::Status RunDevices(const CommonOptions& common);
absl::Status RunStatus(const CommonOptions& common);
absl::Status RunBench(const CommonOptions& common, const BenchOptions& options);

std::vector<std::string> WorkloadNames();

}  // namespace gpuagg::cli
