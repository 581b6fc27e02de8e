#include "server/engine/parameters.h"

#include <algorithm>
#include <utility>

#include "server/data/batch_source.h"
#include "server/engine/request_columns.h"
#include "server/engine/text_parameters.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine {
namespace {

absl::Status CheckDictionaryIndexes(const ColumnView& column) {
  for (size_t row = 0; column.has_dictionary && row < column.rows; ++row) {
    if (!column.IsNull(row) && ElementAt<uint32_t>(column.values, row) >= column.strings.size()) {
      return InvalidInput(sql_state::kInvalidBinaryRepresentation, "row ", row,
                          " has an index past its dictionary");
    }
  }
  return absl::OkStatus();
}

// Kernels check that a narrow numeric fits its precision, so only a wide one is checked here.
absl::Status CheckValues(const ColumnView& column) {
  return column.type.is_wide() ? MeasureWideColumn(column).status()
                               : CheckDictionaryIndexes(column);
}

// The value that every row of the column has. Fails if two rows differ.
absl::StatusOr<Value> SoleValue(const ColumnView& column) {
  Value first = column.ValueAt(0);
  // Many calls can share one long entry of a dictionary, so each entry is compared once.
  std::vector<bool> is_compared(column.has_dictionary ? column.strings.size() : 0);
  for (size_t row = 1; row < column.rows; ++row) {
    if (column.has_dictionary && !column.IsNull(row)) {
      if (is_compared[TextIndex(column, row)]) continue;
      is_compared[TextIndex(column, row)] = true;
    }
    const Value other = column.ValueAt(row);
    if (IsNull(first) != IsNull(other) || (!IsNull(first) && Compare(first, other) != 0)) {
      return absl::InvalidArgumentError("it shapes the plan, so it must be the same in every call");
    }
  }
  return first;
}

}  // namespace

absl::Status PlanWithParameters(StatementPlanner& planner, const RequestColumns& columns,
                                std::vector<Column>& storage, Query& query) {
  std::vector<Parameter>& declared = planner.statement().parameters;
  ASSIGN_OR_RETURN(query.prepared, planner.Plan());
  if (query.plan().parameter_types.size() > declared.size()) {
    return InvalidInput(sql_state::kUndefinedParameter, "the SQL uses $",
                        query.plan().parameter_types.size(), ", but ", declared.size(),
                        " parameters were given");
  }
  query.parameters.resize(declared.size());
  storage.resize(std::max(storage.size(), declared.size()));
  for (size_t i = 0; i < declared.size(); ++i) {
    const absl::StatusOr<ColumnView> column =
        ViewOf(columns[i], declared[i].type, query.call_count, storage[i]);
    const absl::Status status = column.ok() ? CheckValues(*column) : column.status();
    if (!status.ok()) return InParameter(i, status);
    query.parameters[i] = *column;
  }

  if (!query.plan().structural_parameters.empty()) {
    for (const int i : query.plan().structural_parameters) {
      absl::StatusOr<Value> value = SoleValue(query.parameters[i]);
      if (!value.ok()) return InParameter(i, value.status());
      declared[i].value = *std::move(value);
    }
    ASSIGN_OR_RETURN(query.prepared, planner.Plan());
  }

  bool has_new_types = false;
  for (size_t i = 0; i < query.plan().parameter_types.size(); ++i) {
    DataType type = query.plan().parameter_types[i];
    if (!declared[i].type.is_text() || type.is_text()) continue;
    if (type.is_numeric()) {
      ASSIGN_OR_RETURN(type, NumericTypeFor(query.parameters[i]));
      declared[i].type = type;
      has_new_types = true;
    } else if (declared[i].value) {
      continue;
    }
    ASSIGN_OR_RETURN(storage[i], ParseParameter(i, type, query));
    query.parameters[i] = storage[i].view();
  }
  if (has_new_types) {
    ASSIGN_OR_RETURN(query.prepared, planner.Plan());
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
