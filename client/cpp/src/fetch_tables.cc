#include "client/cpp/src/fetch_tables.h"

#include <string>

#include "client/cpp/src/decode.h"
#include "client/cpp/src/encode.h"

namespace gpuagg::internal {

absl::StatusOr<std::vector<Table>> FetchTables(UnaryChannel& channel, const ClientOptions& options,
                                               std::string_view name) {
  std::string request;
  EncodeListTables(name, request);
  const auto reply = channel.Call("/gpuagg.v1.Aggregator/ListTables", request);
  if (!reply.ok()) return reply.status();
  absl::StatusOr<std::vector<Table>> tables = DecodeTables(*reply, !options.owner_key.empty());
  // An older server lists them all.
  if (tables.ok() && !name.empty()) {
    std::erase_if(*tables, [name](const Table& table) { return table.name != name; });
  }
  return tables;
}

}  // namespace gpuagg::internal
