#include <utility>
#include <vector>

#include "client/c/src/handles.h"

using gpuagg::c::CheckPresent;
using gpuagg::c::SignalsBlocked;
using gpuagg::c::Try;
using gpuagg::c::TryMake;

struct gpuagg_table : gpuagg::Table {};

struct gpuagg_tables {
  std::vector<gpuagg_table> tables;
};

namespace {

absl::StatusOr<gpuagg_tables> ListOf(absl::StatusOr<std::vector<gpuagg::Table>> listed) {
  if (!listed.ok()) return listed.status();
  gpuagg_tables list;
  for (gpuagg::Table& table : *listed) list.tables.push_back({std::move(table)});
  return list;
}

}  // namespace

gpuagg_error* gpuagg_drop_table(gpuagg_client* client, const char* table) {
  const SignalsBlocked blocked;
  return Try([&] {
    RETURN_IF_ERROR(CheckPresent(client, table));
    return client->client.DropTable(table);
  });
}

gpuagg_error* gpuagg_list_tables(gpuagg_client* client, gpuagg_tables** tables) {
  const SignalsBlocked blocked;
  return TryMake(tables, [&]() -> absl::StatusOr<gpuagg_tables> {
    RETURN_IF_ERROR(CheckPresent(client));
    return ListOf(client->client.ListTables());
  });
}

gpuagg_error* gpuagg_list_tables_named(gpuagg_client* client, const char* name,
                                       gpuagg_tables** tables) {
  const SignalsBlocked blocked;
  return TryMake(tables, [&]() -> absl::StatusOr<gpuagg_tables> {
    RETURN_IF_ERROR(CheckPresent(client, name));
    return ListOf(client->client.ListTables(name));
  });
}

size_t gpuagg_tables_count(const gpuagg_tables* tables) {
  return tables == nullptr ? 0 : tables->tables.size();
}

const gpuagg_table* gpuagg_tables_at(const gpuagg_tables* tables, size_t index) {
  return index < gpuagg_tables_count(tables) ? &tables->tables[index] : nullptr;
}

void gpuagg_tables_free(gpuagg_tables* tables) { delete tables; }

const char* gpuagg_table_name(const gpuagg_table* table) {
  return table == nullptr ? nullptr : table->name.c_str();
}

uint64_t gpuagg_table_row_count(const gpuagg_table* table) {
  return table == nullptr ? 0 : table->row_count;
}

uint64_t gpuagg_table_version(const gpuagg_table* table) {
  return table == nullptr ? 0 : table->version;
}

int64_t gpuagg_table_put_time(const gpuagg_table* table) {
  return table == nullptr ? 0 : table->put_time.time_since_epoch().count();
}

uint64_t gpuagg_table_host_bytes(const gpuagg_table* table) {
  return table == nullptr ? 0 : table->host_bytes;
}

uint64_t gpuagg_table_device_row_count(const gpuagg_table* table) {
  return table == nullptr ? 0 : table->device_row_count;
}

bool gpuagg_table_is_private(const gpuagg_table* table) {
  return table != nullptr && table->is_private;
}

const char* gpuagg_table_metadata(const gpuagg_table* table, const char* key) {
  if (table == nullptr || key == nullptr) return nullptr;
  const auto entry = table->metadata.find(key);
  return entry == table->metadata.end() ? nullptr : entry->second.c_str();
}

const char* gpuagg_table_order_by(const gpuagg_table* table, size_t index) {
  if (table == nullptr || index >= table->order_by.size()) return nullptr;
  return table->order_by[index].c_str();
}

size_t gpuagg_table_run_count(const gpuagg_table* table) {
  return table == nullptr ? 0 : table->run_count;
}

size_t gpuagg_table_column_count(const gpuagg_table* table) {
  return table == nullptr ? 0 : table->schema.size();
}

const char* gpuagg_table_column_name(const gpuagg_table* table, size_t column) {
  return column < gpuagg_table_column_count(table) ? table->schema[column].name.c_str() : nullptr;
}

gpuagg_type gpuagg_table_column_type(const gpuagg_table* table, size_t column) {
  return column < gpuagg_table_column_count(table) ? gpuagg::c::ToC(table->schema[column].type) : 0;
}

const char* gpuagg_table_column_label(const gpuagg_table* table, size_t column, size_t index) {
  if (column >= gpuagg_table_column_count(table)) return nullptr;
  const std::vector<std::string>& labels = table->schema[column].enum_type.labels;
  return index < labels.size() ? labels[index].c_str() : nullptr;
}
