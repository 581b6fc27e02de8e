#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/cli/base/connection.h"
#include "client/cli/base/names.h"
#include "client/cli/base/terminal.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/file_query.h"
#include "client/cli/commands/named_files.h"
#include "client/cli/commands/sql_errors.h"
#include "client/cli/commands/stats.h"
#include "client/cli/csv/csv_table.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

std::vector<Value> TextValues(const std::vector<std::string>& texts) {
  std::vector<Value> values;
  values.reserve(texts.size());
  for (const std::string& text : texts) values.push_back(Value::Text(text));
  return values;
}

// False only if the SQL surely compares no values by their order.
bool MaySort(const std::string& sql) {
  const std::string lower_sql = absl::AsciiStrToLower(sql);
  const auto has = [&](const char* word) { return IsMentioned(word, lower_sql); };
  return sql.find_first_of("<>") != std::string::npos || has("order") || has("min") || has("max") ||
         has("between");
}

// Times are shown in the zone if this machine has it under that very name, and otherwise in UTC.
absl::Status Print(const Result& result, Format format, const std::string& time_zone) {
  absl::TimeZone zone;
  if (!time_zone.empty()) absl::LoadTimeZone(time_zone, &zone);
  std::vector<ColumnView> columns;
  columns.reserve(result.column_count());
  for (size_t i = 0; i < result.column_count(); ++i) columns.push_back(result.column(i));
  return PrintRows(columns, result.row_count(), format, zone);
}

// The columns of the resident tables that the SQL names.
std::vector<std::string> ResidentColumns(Client& client, const std::string& sql) {
  const std::string lower_sql = absl::AsciiStrToLower(sql);
  std::vector<std::string> names;
  for (const Table& table : client.ListTables().value_or(std::vector<Table>())) {
    if (!IsMentioned(table.name, lower_sql)) continue;
    for (const Field& field : table.schema) names.push_back(field.name);
  }
  return names;
}

absl::Status QueryTables(const ClientOptions& server, Format format, const QueryOptions& options) {
  const Stats stats;
  Client client(server);
  const absl::StatusOr<Result> result =
      client.Aggregate({.sql = options.sql,
                        .parameters = TextValues(options.parameters),
                        .time_zone = options.time_zone});
  if (IsUndefinedColumn(result.status())) {
    return WithSqlContext(result.status(), options.sql, ResidentColumns(client, options.sql));
  }
  if (!result.ok()) return WithSqlContext(result.status(), options.sql, {});
  RETURN_IF_ERROR(Print(*result, format, options.time_zone));
  if (options.prints_stats) stats.PrintExecution(result->execution());
  return absl::OkStatus();
}

// The server is always a private one, since on any other the files would replace its tables.
absl::Status QueryNamedFiles(Format format, const QueryOptions& options) {
  return WithServer({}, Fallback::kPrivateServer, [&](const ClientOptions& server) {
    RETURN_IF_ERROR(LoadNamedFiles(server, options));
    return QueryTables(server, format, options);
  });
}

absl::Status QueryResidentTable(const CommonOptions& common, const QueryOptions& options) {
  absl::Status status = WithServer(
      common.server, Fallback::kDefaultAddress,
      [&](const ClientOptions& server) { return QueryTables(server, common.format, options); });
  if (!absl::IsUnavailable(status) && !absl::IsNotFound(status)) return status;
  return WithLine(status, "To query a file, name it after the SQL; - is standard input.");
}

}  // namespace

absl::Status RunQuery(const CommonOptions& common, const QueryOptions& options) {
  if (!options.tables.empty()) return QueryNamedFiles(common.format, options);
  if (options.files.empty()) return QueryResidentTable(common, options);
  CsvOptions csv = options.csv;
  csv.uses_default_names |= HasDefaultName(options.sql);
  csv.may_sort = MaySort(options.sql);
  CsvTable table(options.files, csv);
  if (absl::Status opened = table.Open(); !opened.ok()) {
    table.PrintNotes();
    return opened;
  }
  const auto query = [&](const ClientOptions& server) -> absl::Status {
    const Stats stats;
    ASSIGN_OR_RETURN(Client client, ClientForUploads(server));
    const absl::StatusOr<Result> result =
        FileQuery(client, table, options.sql, TextValues(options.parameters), options.time_zone)
            .Run();
    if (!result.ok()) return WithSqlContext(result.status(), options.sql, table.names());
    RETURN_IF_ERROR(Print(*result, common.format, options.time_zone));
    if (options.prints_stats) {
      stats.PrintExecution(result->execution());
      stats.PrintReading(table.reader());
    }
    return absl::OkStatus();
  };
  return WithServer(common.server, Fallback::kSmallPrivateServer, query);
}

}  // namespace gpuagg::cli
