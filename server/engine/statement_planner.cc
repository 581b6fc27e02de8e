#include "server/engine/statement_planner.h"

#include <cstring>
#include <utility>

#include "server/engine/request_columns.h"
#include "server/sql/planner.h"

namespace gpuagg::engine {

const std::string* TableNames::Find(const std::string& sql) const {
  const auto known = names_.find(sql);
  return known == names_.end() ? nullptr : &known->second;
}

const std::string& TableNames::Add(const std::string& sql, std::string name) {
  if (bytes_ > capacity_bytes_) {
    names_.clear();
    bytes_ = 0;
  }
  bytes_ += 2 * sizeof(std::string) + sql.size() + name.size();
  return names_[sql] = std::move(name);
}

void StatementPlanner::set_owner(const table::Owner& owner) {
  owner_ = owner;
  std::memcpy(&statement_.cache_scope, owner.id.data(), sizeof statement_.cache_scope);
}

absl::Status StatementPlanner::Start(absl::string_view sql, const RequestColumns& fields,
                                     const RequestColumns& parameters) {
  RETURN_IF_ERROR(ReadSchema(fields, limits(), statement_.schema));
  return SetSqlAndParameters(sql, parameters);
}

absl::StatusOr<table::VersionPointer> StatementPlanner::StartOnTable(
    absl::string_view sql, const RequestColumns& parameters) {
  RETURN_IF_ERROR(SetSqlAndParameters(sql, parameters));
  const std::string* name = recent_names_.Find(statement_.sql);
  if (name == nullptr) {
    ASSIGN_OR_RETURN(std::string found, FindTableName());
    name = &recent_names_.Add(statement_.sql, std::move(found));
  }
  ASSIGN_OR_RETURN(table::VersionPointer table, shared_.tables.Resolve(*name, owner_));
  statement_.schema = table->schema();
  return table;
}

absl::Status StatementPlanner::SetSqlAndParameters(absl::string_view sql,
                                                   const RequestColumns& parameters) {
  RETURN_IF_ERROR(CheckLimit("bytes of SQL", sql.size(), limits().max_sql_bytes));
  RETURN_IF_ERROR(CheckLimit("parameters", parameters.size(), kMaxParameters));
  statement_.sql.assign(sql.data(), sql.size());
  statement_.parameters.resize(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const absl::StatusOr<DataType> type = TypeOf(parameters[i]);
    if (!type.ok()) return InColumn(absl::StrCat("$", i + 1), type.status());
    statement_.parameters[i] = {*type};
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> StatementPlanner::FindTableName() {
  {
    const absl::ReaderMutexLock lock(&shared_.mutex);
    if (const std::string* name = shared_.names.Find(statement_.sql)) return *name;
  }
  ASSIGN_OR_RETURN(std::string name, TableNameOf(statement_.sql, limits()));
  const absl::MutexLock lock(&shared_.mutex);
  return shared_.names.Add(statement_.sql, std::move(name));
}

}  // namespace gpuagg::engine
