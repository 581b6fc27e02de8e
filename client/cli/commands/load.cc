#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/base/connection.h"
#include "client/cli/base/names.h"
#include "client/cli/base/terminal.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/stats.h"
#include "client/cli/csv/csv_table.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

PutMode ModeOf(const LoadOptions& options) {
  if (options.range_column) return PutMode::kReplaceRange;
  return options.append ? PutMode::kAppend : PutMode::kReplace;
}

template <typename Named>
const Named* FindByName(const std::vector<Named>& candidates, const std::string& name) {
  const std::optional<size_t> found = FindName(candidates, name, &Named::name);
  return found ? &candidates[*found] : nullptr;
}

absl::StatusOr<Table> FindTable(Client& client, const std::string& name) {
  ASSIGN_OR_RETURN(const std::vector<Table> tables, client.ListTables());
  if (const Table* table = FindByName(tables, name)) return *table;
  return absl::NotFoundError("there is no table " + Quoted(name) + " to add rows to");
}

absl::Status CheckDeclaredTypes(const CsvOptions& csv, const Table& table) {
  for (const DeclaredType& declared : csv.types) {
    const Field* field = FindByName(table.schema, declared.column);
    if (field == nullptr) continue;
    const std::string given = TypeNameOf({"", declared.type, declared.enum_type});
    if (given == TypeNameOf(*field)) continue;
    return absl::InvalidArgumentError(absl::StrCat("--type makes the column ", Quoted(field->name),
                                                   " ", given, ", but in the table it is ",
                                                   TypeNameOf(*field)));
  }
  return absl::OkStatus();
}

// Gives the files' columns the names and types of the table's.
absl::StatusOr<std::vector<Field>> AdoptSchema(const Table& table, CsvTable& files) {
  std::vector<Field> schema = files.Schema();
  for (size_t i = 0; i < schema.size(); ++i) {
    const Field* field = FindByName(table.schema, schema[i].name);
    if (field == nullptr) {
      return absl::InvalidArgumentError("the input has the column " + Quoted(schema[i].name) +
                                        ", which the table lacks");
    }
    schema[i] = *field;
    // A value that the table's type would change is then refused.
    files.Declare(i, *field, /*by_user=*/false);
  }
  for (const Field& field : table.schema) {
    if (std::ranges::count(schema, field.name, &Field::name) > 0) continue;
    return absl::InvalidArgumentError("the table has the column " + Quoted(field.name) +
                                      ", which the input lacks");
  }
  return schema;
}

// Spells each name as the schema does. The server refuses one that matches no column.
std::vector<std::string> SpelledAsIn(const std::vector<Field>& schema,
                                     std::vector<std::string> names) {
  for (std::string& name : names) {
    if (const Field* field = FindByName(schema, name)) name = field->name;
  }
  return names;
}

// Gives no table if a late row changed how a column is read.
absl::StatusOr<std::optional<Table>> PutFiles(Client& client, const PutRequest& request,
                                              const std::vector<Field>& schema, CsvTable& files) {
  bool is_complete = true;
  bool has_sent_all = false;
  std::optional<absl::StatusOr<Table>> last_outcome;
  absl::StatusOr<Table> table = client.RunPut(request, [&](Put& put) {
    const auto write = [&](absl::Span<const ColumnView> rows, size_t) { return put.Write(rows); };
    const absl::StatusOr<bool> read = files.Read(schema, files.all_columns(), write);
    is_complete = read.value_or(true);
    if (!is_complete) return absl::CancelledError();
    has_sent_all |= read.ok();
    if (files.reader().can_rewind()) return read.status();
    // Another attempt would fail for want of the rows, and hide why this one did.
    last_outcome = read.ok() ? put.Commit() : read.status();
    return absl::CancelledError();
  });
  if (!is_complete) return std::nullopt;
  if (last_outcome) table = *std::move(last_outcome);
  if (!absl::IsUnavailable(table.status())) return table;
  return WithLine(table.status(),
                  has_sent_all
                      ? "The rows may have been stored. To be sure of having them once, load them "
                        "again with --put-id " +
                            std::string(request.id)
                      : "This load has not changed the table.");
}

absl::StatusOr<Table> Load(const ClientOptions& server, const LoadOptions& options,
                           CsvTable& files) {
  const std::string id = options.put_id.empty() ? NewPutId() : options.put_id;
  PutRequest request = {.table = options.table, .mode = ModeOf(options), .id = id};
  RETURN_IF_ERROR(files.Open());
  ASSIGN_OR_RETURN(Client client, ClientForUploads(server));
  std::vector<Field> schema;
  Table existing;
  if (request.mode == PutMode::kReplace) {
    RETURN_IF_ERROR(files.CheckHeader({}, /*shows_names=*/false));
  } else {
    // The names must be the table's, which settles whether there is a header.
    ASSIGN_OR_RETURN(existing, FindTable(client, options.table));
    RETURN_IF_ERROR(CheckDeclaredTypes(options.csv, existing));
    ASSIGN_OR_RETURN(schema, AdoptSchema(existing, files));
    request.table = existing.name;
  }
  if (options.range_column) {
    request.range = {*options.range_column, options.range_start, options.range_end};
  }

  // Each restart settles every column, or else the totals, so there are few.
  while (true) {
    if (request.mode == PutMode::kReplace) schema = files.Schema(/*for_load=*/true);
    request.schema = schema;
    request.order_by = SpelledAsIn(schema, options.order_by);
    ASSIGN_OR_RETURN(const std::optional<Table> table, PutFiles(client, request, schema, files));
    if (table) return *table;
  }
}

}  // namespace

absl::Status LoadQuietly(const ClientOptions& server, const LoadOptions& options) {
  CsvTable files(options.files, options.csv);
  absl::Status status = Load(server, options, files).status();
  files.PrintNotes();
  return status;
}

absl::Status RunLoad(const CommonOptions& common, const LoadOptions& options) {
  return WithServer(common.server, Fallback::kDefaultAddress, [&](const ClientOptions& server) {
    const Stats stats;
    CsvTable files(options.files, options.csv);
    const absl::StatusOr<Table> table = Load(server, options, files);
    files.PrintNotes();
    RETURN_IF_ERROR(table.status());
    RETURN_IF_ERROR(PrintTables({*table}, common.format));
    if (options.prints_stats) stats.PrintReading(files.reader());
    return absl::OkStatus();
  });
}

}  // namespace gpuagg::cli
