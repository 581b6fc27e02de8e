#include "client/cli/commands/named_files.h"

#include <algorithm>
#include <map>
#include <string>

#include "client/cli/base/terminal.h"
#include "client/cli/commands/columnar_files.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {

absl::Status LoadNamedFiles(const ClientOptions& server, const QueryOptions& options) {
  std::map<std::string, LoadOptions> tables;
  for (const std::string& named : options.tables) {
    const size_t equals = named.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return absl::InvalidArgumentError("--table takes NAME=FILE, and not " + Printable(named));
    }
    LoadOptions& load = tables[named.substr(0, equals)];
    load.table = named.substr(0, equals);
    load.files.push_back(named.substr(equals + 1));
    load.csv = options.csv;
    load.csv.types.clear();
  }
  for (auto field : options.csv.types) {
    const std::string column = field.column;
    const auto is_named = [&column](const auto& table) {
      return column.starts_with(table.first + ".");
    };
    const auto table = std::ranges::find_if(tables, is_named);
    if (table == tables.end() || std::ranges::any_of(table->second.files, IsColumnar)) {
      return absl::InvalidArgumentError(
          "with --table, --type takes TABLE.COLUMN=TYPE for a table "
          "of CSV files, and not " +
          Printable(column));
    }
    field.column.erase(0, table->first.size() + 1);
    table->second.csv.types.push_back(std::move(field));
  }
  for (const auto& [name, load] : tables) {
    RETURN_IF_ERROR(std::ranges::any_of(load.files, IsColumnar)
                        ? LoadColumnar(server.address, name, load.files)
                        : LoadQuietly(server, load));
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::cli
