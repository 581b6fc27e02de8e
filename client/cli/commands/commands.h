#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/base/connection.h"
#include "client/cli/base/output.h"
#include "client/cli/csv/csv_options.h"
#include "gpuagg/table.h"

// client/cli/commands has a function for each command of gpuagg but `bench`. main.cc parses the
// command line into the options below, calls the function, and prints the error that it returns.
//
// A resident table is one that a server keeps. A file query (file_query.h) sends CSV rows with the
// SQL instead. Parquet and Arrow files are read by the Python package (columnar_files.h).

namespace gpuagg::cli {

struct CommonOptions {
  ServerChoice server;
  Format format = Format::kTable;
};

struct QueryOptions {
  std::string sql;
  std::vector<std::string> files;
  std::vector<std::string> tables;  // each is NAME=FILE
  std::vector<std::string> parameters;
  std::string time_zone;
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
  std::vector<std::string> order_by;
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

// Like RunLoad(), but prints only the notes on how the files were read.
absl::Status LoadQuietly(const ClientOptions& server, const LoadOptions& options);

absl::Status PrintTables(absl::Span<const Table> tables, Format format);

}  // namespace gpuagg::cli
