#include "server/rpc/decode_parameters.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/core/batch_source.h"
#include "server/core/scalar/evaluate.h"
#include "server/core/scalar/value_text.h"
#include "server/core/status.h"

namespace gpuagg::engine {
namespace {

absl::Status InParameter(size_t index, const absl::Status& status) {
  return {status.code(), absl::StrCat("parameter $", index + 1, ": ", status.message())};
}

absl::Status CheckDictionaryIndexes(const ColumnView& column) {
  for (size_t row = 0; column.has_dictionary && row < column.rows; ++row) {
    if (!column.IsNull(row) && ElementAt<uint32_t>(column.values, row) >= column.strings.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("row ", row, " has an index past its dictionary"));
    }
  }
  return absl::OkStatus();
}

// A kernel checks a narrow numeric against its precision, and takes a wide one on trust.
absl::Status CheckValues(const ColumnView& column) {
  return column.type.is_wide() ? MeasureWideColumn(column).status()
                               : CheckDictionaryIndexes(column);
}

absl::StatusOr<Value> SoleValue(const ColumnView& column) {
  Value first = column.ValueAt(0);
  for (size_t row = 1; row < column.rows; ++row) {
    const Value other = column.ValueAt(row);
    if (IsNull(first) != IsNull(other) || (!IsNull(first) && Compare(first, other) != 0)) {
      return absl::InvalidArgumentError("it shapes the plan, so it must be the same in every call");
    }
  }
  return first;
}

// The numeric type that holds every text that is a number.
DataType NumericTypeFor(const ColumnView& texts) {
  int whole_digits = 0;
  int scale = 0;
  for (size_t row = 0; row < texts.rows; ++row) {
    if (texts.IsNull(row)) continue;
    if (const auto type = NumericTypeOf(std::get<std::string>(texts.ValueAt(row))); type.ok()) {
      whole_digits = std::max(whole_digits, type->precision - type->scale);
      scale = std::max<int>(scale, type->scale);
    }
  }
  return DataType::Numeric(whole_digits + scale <= kMaxNarrowDigits ? kMaxNarrowDigits : kMaxDigits,
                           scale);
}

Column Parsed(size_t index, DataType type, Query& query) {
  const ColumnView& texts = query.parameters[index];
  Column parsed;
  parsed.Reset(type);
  std::map<absl::StatusCode, absl::Status> plain_errors;
  for (uint32_t call = 0; call < texts.rows; ++call) {
    absl::StatusOr<Value> value = texts.ValueAt(call);
    if (!IsNull(*value)) value = ParseValue(std::string(std::get<std::string>(*value)), type);
    if (!value.ok() && query.invalid_calls.size() < kMaxDetailedCallErrors) {
      query.invalid_calls.push_back({call, InParameter(index, value.status())});
    } else if (!value.ok()) {
      const absl::StatusCode code = value.status().code();
      absl::Status& shared = plain_errors[code];
      if (shared.ok())
        shared = InParameter(index, {code, "invalid input for type " + TypeName(type)});
      query.invalid_calls.push_back({call, shared});
    }
    parsed.Append(value.value_or(Value()));
  }
  return parsed;
}

}  // namespace

absl::Status PlanWithParameters(StatementPlanner& planner, const WireColumns& columns,
                                std::vector<Column>& storage, Query& query) {
  std::vector<Parameter>& declared = planner.statement().parameters;
  ASSIGN_OR_RETURN(query.prepared, planner.Plan());
  if (query.plan().parameter_types.size() > declared.size()) {
    return absl::InvalidArgumentError(absl::StrCat("the SQL uses $",
                                                   query.plan().parameter_types.size(), ", but ",
                                                   declared.size(), " parameters were given"));
  }
  query.parameters.resize(declared.size());
  storage.resize(std::max(storage.size(), declared.size()));
  for (size_t i = 0; i < declared.size(); ++i) {
    const absl::StatusOr<ColumnView> column =
        DecodeColumn(columns[i], declared[i].type, query.call_count, storage[i]);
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
    if (!declared[i].type.is_text() || type.is_text() || declared[i].value) continue;
    if (type.is_numeric()) {
      declared[i].type = type = NumericTypeFor(query.parameters[i]);
      has_new_types = true;
    }
    storage[i] = Parsed(i, type, query);
    query.parameters[i] = storage[i].view();
  }
  if (has_new_types) {
    ASSIGN_OR_RETURN(query.prepared, planner.Plan());
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
