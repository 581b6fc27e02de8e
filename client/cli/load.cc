#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/csv/csv_table.h"
#include "client/cli/session.h"
#include "client/cli/status_macros.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

PutMode ModeOf(const LoadOptions& options) {
  if (options.range_column) return PutMode::kReplaceRange;
  return options.append ? PutMode::kAppend : PutMode::kReplace;
}

// As SQL finds a name: exactly, or else regardless of case where that is unambiguous.
template <typename Named>
const Named* FindByName(const std::vector<Named>& candidates, const std::string& name) {
  const auto is_alike = [&](const Named& other) {
    return absl::EqualsIgnoreCase(other.name, name);
  };
  auto found = std::ranges::find(candidates, name, &Named::name);
  if (found == candidates.end() && std::ranges::count_if(candidates, is_alike) == 1) {
    found = std::ranges::find_if(candidates, is_alike);
  }
  return found == candidates.end() ? nullptr : &*found;
}

absl::StatusOr<Table> FindTable(Client& client, const std::string& name) {
  ASSIGN_OR_RETURN(const std::vector<Table> tables, client.ListTables());
  if (const Table* table = FindByName(tables, name)) return *table;
  return absl::NotFoundError("there is no table " + Quoted(name) + " to add rows to");
}

absl::Status CheckDeclaredTypes(const CsvOptions& csv, const Table& table) {
  for (const DeclaredType& declared : csv.types) {
    const Field* field = FindByName(table.schema, declared.column);
    if (field == nullptr || field->type == declared.type) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("--type makes the column ", Quoted(field->name), " ", TypeName(declared.type),
                     ", but in the table it is ", TypeName(field->type)));
  }
  return absl::OkStatus();
}

// Gives the files' columns the names and types of the table's.
absl::StatusOr<std::vector<Field>> AdoptSchema(const Table& table, CsvTable& files) {
  std::vector<Field> schema = files.Schema(TypeId::kText);
  for (size_t i = 0; i < schema.size(); ++i) {
    const Field* field = FindByName(table.schema, schema[i].name);
    if (field == nullptr) {
      return absl::InvalidArgumentError("the input has the column " + Quoted(schema[i].name) +
                                        ", which the table lacks");
    }
    schema[i] = *field;
    files.Declare(i, field->type);
  }
  for (const Field& field : table.schema) {
    if (std::ranges::count(schema, field.name, &Field::name) > 0) continue;
    return absl::InvalidArgumentError("the table has the column " + Quoted(field.name) +
                                      ", which the input lacks");
  }
  return schema;
}

absl::StatusOr<Table> Load(Client& client, const LoadOptions& options) {
  PutRequest request = {.table = options.table, .mode = ModeOf(options)};
  CsvTable files(options.files, options.csv);
  RETURN_IF_ERROR(files.Open());
  std::vector<Field> schema = files.Schema(TypeId::kText);
  Table existing;
  if (request.mode != PutMode::kReplace) {
    ASSIGN_OR_RETURN(existing, FindTable(client, options.table));
    RETURN_IF_ERROR(CheckDeclaredTypes(options.csv, existing));
    ASSIGN_OR_RETURN(schema, AdoptSchema(existing, files));
    request.table = existing.name;
  }
  if (options.range_column) {
    request.range = {*options.range_column, options.range_start, options.range_end};
  }
  std::vector<size_t> columns(schema.size());
  std::iota(columns.begin(), columns.end(), 0);

  // A late row that corrects a guess settles every column, so the put starts again at most once.
  while (true) {
    request.schema = schema;
    Put put = client.StartPut(request);
    ASSIGN_OR_RETURN(const bool complete,
                     files.Read(schema, columns, [&](absl::Span<const ColumnView> batch, size_t) {
                       return put.Write(batch);
                     }));
    if (complete) {
      for (const std::string& note : files.Notes(columns)) PrintDiagnostic("note", note);
      return put.Commit();
    }
    schema = files.Schema(TypeId::kText);
  }
}

}  // namespace

absl::Status RunLoad(const CommonOptions& common, const LoadOptions& options) {
  return WithServer(common.server, Fallback::kDefaultAddress, [&](const ClientOptions& server) {
    Client client(server);
    ASSIGN_OR_RETURN(const Table table, Load(client, options));
    return PrintTables({table}, common.format);
  });
}

}  // namespace gpuagg::cli
