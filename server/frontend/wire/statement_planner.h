#pragma once

#include <cstddef>
#include <cstring>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/engine/planning.h"
#include "server/frontend/wire/decode_column.h"
#include "server/sql/plan_cache.h"

namespace gpuagg::engine {

// Builds statements from the wire and finds their plans. Not thread-safe; it allocates nothing for
// a statement that it has seen lately.
class StatementPlanner {
 public:
  StatementPlanner(Planning& planning, const Limits& limits, const table::Owner& owner = {})
      : planning_(planning), plans_(planning.cache()), limits_(limits) {
    set_owner(owner);
  }

  // Whom the next statements are for. Owners share no plans, or else the count of plans made would
  // tell one what SQL another has run.
  void set_owner(const table::Owner& owner) {
    owner_ = owner;
    std::memcpy(&statement_.cache_scope, owner.id.data(), sizeof statement_.cache_scope);
  }

  // Starts a statement.
  absl::Status Start(absl::string_view sql, const WireColumns& fields,
                     const WireColumns& parameters) {
    RETURN_IF_ERROR(PastLimit("bytes of SQL", sql.size(), limits_.max_sql_bytes));
    RETURN_IF_ERROR(PastLimit("columns", fields.size(), limits_.max_columns));
    statement_.sql.assign(sql.data(), sql.size());
    statement_.schema.resize(fields.size());
    for (size_t i = 0; i < fields.size(); ++i) {
      const absl::StatusOr<DataType> type = DecodeType(fields[i]);
      if (!type.ok()) return InColumn(fields[i].name, type.status());
      statement_.schema[i].name.assign(fields[i].name.data(), fields[i].name.size());
      statement_.schema[i].type = *type;
    }
    return SetParameters(parameters);
  }

  // Starts a statement on the resident table that it names, and returns that table.
  absl::StatusOr<table::VersionPointer> StartOnTable(absl::string_view sql,
                                                     const WireColumns& parameters) {
    RETURN_IF_ERROR(PastLimit("bytes of SQL", sql.size(), limits_.max_sql_bytes));
    RETURN_IF_ERROR(SetParameters(parameters));
    statement_.sql.assign(sql.data(), sql.size());
    ASSIGN_OR_RETURN(table::VersionPointer table,
                     planning_.FindTable(statement_.sql, owner_, recent_names_));
    statement_.schema = table->schema();
    return table;
  }

  // May be changed between calls of Plan().
  Statement& statement() { return statement_; }
  absl::StatusOr<PlanCache::PlanPointer> Plan() { return plans_.Get(statement_); }

  const Limits& limits() const { return limits_; }

 private:
  static constexpr size_t kRecentNameBytes = 32 * kKiB;

  absl::Status SetParameters(const WireColumns& parameters) {
    RETURN_IF_ERROR(PastLimit("parameters", parameters.size(), kMaxParameters));
    statement_.parameters.resize(parameters.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      const absl::StatusOr<DataType> type = DecodeType(parameters[i]);
      if (!type.ok()) return InColumn(absl::StrCat("$", i + 1), type.status());
      statement_.parameters[i] = {*type};
    }
    return absl::OkStatus();
  }

  Planning& planning_;
  PlanCache::Front plans_;
  TableNames recent_names_{kRecentNameBytes};
  const Limits& limits_;
  table::Owner owner_;
  Statement statement_;
};

}  // namespace gpuagg::engine
