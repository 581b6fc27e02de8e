#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/base/request_scope.h"
#include "server/data/batch_source.h"
#include "server/engine/query_builder.h"
#include "server/engine/request_columns.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/input_error.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

absl::Status CheckDictionaryIndexes(const ColumnView& column) {
  for (size_t row = 0; column.has_dictionary && row < column.rows; ++row) {
    if (!column.IsNull(row) && ElementAt<uint32_t>(column.values, row) >= column.strings.size()) {
      return InvalidInput(sql_state::kInvalidBinaryRepresentation,
                          absl::StrCat("row ", row, " has an index past its dictionary"));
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

constexpr size_t kStepsPerText = 8;

// Remembers what was made of each entry of a column's dictionary, if it has one.
template <typename Outcome>
class EntryCache {
 public:
  explicit EntryCache(const ColumnView& texts)
      : texts_(texts), outcomes_(texts.has_dictionary ? texts.strings.size() : 0) {}

  // Calls `read` with the row's text, unless an earlier row had that entry. Returns nullopt if the
  // request is interrupted. REQUIRES: the row is not NULL.
  template <typename Read>
  std::optional<Outcome> Get(size_t row, const Read& read) {
    const size_t entry = TextIndex(texts_, row);
    const bool is_known = texts_.has_dictionary && outcomes_[entry].has_value();
    const absl::string_view text = texts_.strings[entry];
    if (!RequestScope::Spend(is_known ? 1 : kStepsPerText + text.size())) return std::nullopt;
    if (!texts_.has_dictionary) return read(text);
    if (!is_known) outcomes_[entry] = read(text);
    return outcomes_[entry];
  }

 private:
  const ColumnView& texts_;
  std::vector<std::optional<Outcome>> outcomes_;
};

absl::StatusOr<Value> ParseExactly(absl::string_view text, DataType type, TimeZone zone) {
  if (!type.is_numeric()) return ParseValue(text, type, zone);
  ASSIGN_OR_RETURN(const DataType own, NumericTypeOf(text));
  if (own.scale <= type.scale) {
    if (absl::StatusOr<Value> value = ParseValue(text, type); value.ok()) return value;
  }
  return absl::OutOfRangeError(absl::StrCat(
      "numeric field overflow: ", QuoteInput(text), " and the other calls' values need more than ",
      kMaxDigits, " digits at one scale; send it in a request of its own"));
}

// The same error, naming the parameter.
absl::Status InParameter(size_t index, const absl::Status& status) {
  return WithMessage(status, absl::StrCat("parameter $", index + 1, ": ", status.message()));
}

// The calls of a request share one numeric type. Returns the type that holds the most calls'
// numbers with all their digits. Fails only if the request is interrupted.
absl::StatusOr<DataType> NumericTypeFor(const ColumnView& texts) {
  struct Shape {
    int whole_digits;
    int scale;
    size_t calls;
  };
  std::vector<Shape> shapes;  // seldom more than a few
  EntryCache<DataType> types(texts);
  const auto type_of = [](absl::string_view text) {
    return NumericTypeOf(text).value_or(DataType{TypeId::kText});
  };
  for (size_t row = 0; row < texts.rows; ++row) {
    if (texts.IsNull(row)) continue;
    const std::optional<DataType> type = types.Get(row, type_of);
    if (!type) return RequestScope::status();
    if (!type->is_numeric()) continue;
    const int whole_digits = std::max(type->precision - type->scale, 0);
    auto known = std::ranges::find_if(shapes, [&](const Shape& shape) {
      return shape.whole_digits == whole_digits && shape.scale == type->scale;
    });
    if (known == shapes.end()) known = shapes.insert(known, Shape{whole_digits, type->scale, 0});
    ++known->calls;
  }

  // The best scale is that of some call. In a tie, the smaller wins.
  std::ranges::sort(shapes, {}, &Shape::scale);
  Shape best{0, 0, 0};
  for (const Shape& candidate : shapes) {
    Shape held{0, candidate.scale, 0};
    for (const Shape& shape : shapes) {
      if (shape.scale > held.scale || shape.whole_digits + held.scale > kMaxDigits) continue;
      held.whole_digits = std::max(held.whole_digits, shape.whole_digits);
      held.calls += shape.calls;
    }
    if (held.calls > best.calls) best = held;
  }
  const bool is_narrow = best.whole_digits + best.scale <= kMaxNarrowDigits;
  return DataType::Numeric(is_narrow ? kMaxNarrowDigits : kMaxDigits, best.scale);
}

// Returns query.parameters[index], which is text, in that type. A call whose text does not parse,
// or would have to be rounded to a numeric type's scale, gets NULL and is appended to
// query.invalid_calls. Fails only if the request is interrupted or the working memory is full.
absl::StatusOr<Column> ParseParameter(size_t index, DataType type, Query& query) {
  const ColumnView& texts = query.parameters[index];
  std::vector<CallError>& invalid = query.invalid_calls;
  Column parsed;
  parsed.Reset(type);
  std::map<std::string, absl::Status> plain_errors;  // by SQLSTATE
  const auto error_of = [&](const absl::Status& status) {
    if (invalid.size() < kMaxDetailedCallErrors) return InParameter(index, status);
    absl::Status& shared = plain_errors[SqlStateOf(status)];
    if (shared.ok()) {
      shared = InParameter(index, WithMessage(status, "invalid input for type " + TypeName(type)));
    }
    return shared;
  };

  // The call that first had a text, and where in `invalid` its error is.
  struct FirstUse {
    uint32_t call;
    std::optional<uint32_t> error;
  };
  MemoryCharge charge;
  if (texts.has_dictionary) {
    RETURN_IF_ERROR(charge.Cover(texts.strings.size() * sizeof(std::optional<FirstUse>)));
  }
  EntryCache<FirstUse> first_uses(texts);
  for (uint32_t call = 0; call < texts.rows; ++call) {
    if (texts.IsNull(call)) {
      parsed.Append(Value());
      continue;
    }
    const std::optional<FirstUse> first = first_uses.Get(call, [&](absl::string_view text) {
      const absl::StatusOr<Value> value = ParseExactly(text, type, query.plan().time_zone);
      parsed.Append(value.value_or(Value()));
      if (value.ok()) return FirstUse{call, std::nullopt};
      invalid.push_back({call, error_of(value.status())});
      return FirstUse{call, static_cast<uint32_t>(invalid.size() - 1)};
    });
    if (!first) return RequestScope::status();
    if (first->call == call) continue;
    parsed.Append(parsed.view().ValueAt(first->call));
    if (first->error) invalid.push_back({call, invalid[*first->error].status});
  }
  return parsed;
}

// Adds the parameter that now() reads, with one value for all the calls.
absl::Status AddClock(std::vector<Parameter>& declared, Column& storage, Query& query) {
  if (query.wants_partial_states) {
    return absl::UnimplementedError(
        "the current time is not supported with partial states, since each request has its own; "
        "send the time as a parameter");
  }
  const Value now = Int128{absl::ToUnixMicros(absl::Now())};
  declared.push_back({.type = {TypeId::kTimestampTz}, .is_clock = true});
  storage.Reset(declared.back().type);
  for (size_t call = 0; call < query.call_count; ++call) storage.Append(now);
  query.parameters.push_back(storage.view());
  return absl::OkStatus();
}

}  // namespace

absl::Status PlanWithParameters(StatementPlanner& planner, StatementPlanner::Literals literals,
                                const RequestColumns& columns, std::vector<Column>& storage,
                                Query& query) {
  std::vector<Parameter>& declared = planner.parameters();
  ASSIGN_OR_RETURN(query.prepared, planner.Plan(literals));
  if (query.plan().parameter_types.size() > declared.size()) {
    return InvalidInput(sql_state::kUndefinedParameter,
                        absl::StrCat("the SQL uses $", query.plan().parameter_types.size(),
                                     ", but ", declared.size(), " parameters were given"));
  }
  query.parameters.resize(declared.size());
  storage.resize(std::max(storage.size(), declared.size() + 1));
  for (size_t i = 0; i < declared.size(); ++i) {
    const absl::StatusOr<ColumnView> column = ViewOf(
        columns[i], {.type = declared[i].type}, query.call_count, storage[i], planner.time_zone());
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
    ASSIGN_OR_RETURN(query.prepared, planner.Plan(literals));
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
  if (query.plan().clock_parameter) {
    RETURN_IF_ERROR(AddClock(declared, storage[declared.size()], query));
  }
  if (has_new_types || query.plan().clock_parameter) {
    ASSIGN_OR_RETURN(query.prepared, planner.Plan(literals));
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
