#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/base/connection.h"
#include "client/cli/commands/commands.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {

absl::Status PrintTables(absl::Span<const Table> tables, Format format) {
  Column name("name", TypeId::kText);
  Column rows("rows", TypeId::kInt8);
  Column device_rows("device_rows", TypeId::kInt8);
  Column bytes("bytes", TypeId::kInt8);
  Column version("version", TypeId::kInt8);
  Column put_time("put_time", TypeId::kTimestampTz);
  Column columns("columns", TypeId::kText);
  Column order_by("order_by", TypeId::kText);
  Column runs("runs", TypeId::kInt8);
  for (const Table& table : tables) {
    name.AppendText(table.name);
    rows.AppendInt64(static_cast<int64_t>(table.row_count));
    device_rows.AppendInt64(static_cast<int64_t>(table.device_row_count));
    bytes.AppendInt64(static_cast<int64_t>(table.host_bytes));
    version.AppendInt64(static_cast<int64_t>(table.version));
    put_time.AppendInt64(table.put_time.time_since_epoch().count());
    columns.AppendText(absl::StrJoin(table.schema, ", ", [](std::string* out, const Field& field) {
      absl::StrAppend(out, field.name, " ", TypeNameOf(field));
    }));
    order_by.AppendText(absl::StrJoin(table.order_by, ", "));
    runs.AppendInt64(table.run_count);
  }
  return PrintRows({name, rows, device_rows, bytes, version, put_time, columns, order_by, runs},
                   tables.size(), format);
}

absl::Status RunTables(const CommonOptions& common) {
  return WithServer(common.server, Fallback::kDefaultAddress, [&](const ClientOptions& server) {
    ASSIGN_OR_RETURN(const std::vector<Table> tables, Client(server).ListTables());
    return PrintTables(tables, common.format);
  });
}

absl::Status RunDrop(const CommonOptions& common, const std::string& table) {
  return WithServer(common.server, Fallback::kDefaultAddress,
                    [&](const ClientOptions& server) { return Client(server).DropTable(table); });
}

}  // namespace gpuagg::cli
