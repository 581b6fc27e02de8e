#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/csv/csv_options.h"
#include "client/cli/output.h"
#include "client/cli/session.h"
#include "gpuagg/table.h"

namespace gpuagg::cli {

struct CommonOptions {
  ServerChoice server;
  Format format = Format::kTable;
};

struct QueryOptions {
  std::string sql;
  std::vector<std::string> files;
  std::vector<std::string> parameters;
  CsvOptions csv;
  bool prints_stats = false;
};

struct LoadOptions {
  std::string table;
  std::vector<std::string> files;
  CsvOptions csv;
  bool prints_stats = false;
  bool append = false;
  std::optional<std::string> range_column;
  std::optional<std::string> range_start;
  std::optional<std::string> range_end;
  std::string put_id;
};

// A count left 0 takes the workload's own default.
struct BenchOptions {
  std::vector<std::string> workloads;
  double seconds = 3;
  size_t rows = 0;
  int streams = 0;
  size_t in_flight = 0;
  size_t calls_per_request = 0;
  bool ungrouped = false;
  bool skewed = false;
  uint64_t seed = 1;
};

absl::Status RunQuery(const CommonOptions& common, const QueryOptions& options);
absl::Status RunLoad(const CommonOptions& common, const LoadOptions& options);
absl::Status RunDescribe(const CommonOptions& common, const std::vector<std::string>& files,
                         const CsvOptions& csv);
absl::Status RunTables(const CommonOptions& common);
absl::Status RunDrop(const CommonOptions& common, const std::string& table);
absl::Status RunDevices(const CommonOptions& common, bool measures);
absl::Status RunStatus(const CommonOptions& common);
absl::Status RunHealth(const CommonOptions& common);
absl::Status RunBench(const CommonOptions& common, const BenchOptions& options);

absl::Status PrintTables(absl::Span<const Table> tables, Format format);

std::vector<std::string> WorkloadNames();
// Otherwise it has a resident table.
bool SendsRowsWithCalls(const std::string& workload);

}  // namespace gpuagg::cli
