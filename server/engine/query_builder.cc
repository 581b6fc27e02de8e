#include "server/engine/query_builder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/engine/request_columns.h"
#include "server/exec/joined_sides.h"
#include "server/exec/row_values.h"
#include "server/exec/string_work.h"
#include "server/result/parts.h"

namespace gpuagg::engine {
namespace {

using Literals = StatementPlanner::Literals;

// What every request is charged anyway covers a few literals.
constexpr size_t kUncountedLiteralBytes = kKiB;

// A column counts its rows and its bytes of text in 32 bits.
constexpr size_t kMostKept = std::numeric_limits<int32_t>::max();

size_t CallCount(const Request& request) {
  if (request.call_count > 0) return request.call_count;
  if (!request.row_counts.empty()) return request.row_counts.size();
  const bool has_list = !request.parameters.empty() && request.parameters[0].list != nullptr;
  return has_list ? request.parameters[0].list->size() : 1;
}

absl::Status BadRange(absl::string_view message) {
  return WithSqlState(absl::OutOfRangeError(message), sql_state::kInvalidParameterValue);
}

}  // namespace

void QueryBuilder::Start(ResultForm form) {
  query_.source = {};
  query_.ReleaseTables();
  query_.awaits_subqueries = false;
  query_.call_count = 1;
  query_.ranges.clear();
  query_.invalid_calls.clear();
  bytes_ = 0;
  query_.wants_partial_states = form == ResultForm::kPartialStates;
  wants_lists_ = form == ResultForm::kLists;
}

absl::Status QueryBuilder::Build(const Request& request, StatementPlanner& planner,
                                 const DeviceSet& devices) {
  query_.prepared = nullptr;
  absl::Status status = BuildOnce(request, planner, devices);
  if (absl::IsUnimplemented(status) && query_.prepared != nullptr &&
      !query_.plan().reads_one_table()) {
    planner.set_plans_for_versions(true);
    const absl::Cleanup reset = [&] { planner.set_plans_for_versions(false); };
    status = BuildOnce(request, planner, devices);
  }
  return status;
}

absl::Status QueryBuilder::BuildOnce(const Request& request, StatementPlanner& planner,
                                     const DeviceSet& devices) {
  const absl::Cleanup drop_tables = [this] { tables_.clear(); };
  Start(request.result_form);
  if (request.result_form == ResultForm::kDefault) wants_lists_ = request.list_bytes > 0;
  views_only_request_ = request.batch.is_given && request.list_bytes == 0 &&
                        std::ranges::all_of(request.batch.columns, IsViewedInPlace) &&
                        std::ranges::all_of(request.parameters, IsViewedInPlace);
  const size_t call_count = CallCount(request);
  RETURN_IF_ERROR(CheckLimit("calls", call_count, planner.limits().max_calls));
  if (call_count == 0) return absl::InvalidArgumentError("the parameters have no rows");
  query_.call_count = call_count;
  RETURN_IF_ERROR(planner.SetTimeZone(request.time_zone));
  absl::Status status =
      request.batch.is_given ? AttachBatch(request, planner) : AttachTable(request, planner);
  if (status.ok()) status = RefuseForSeveralTables(request);
  if (status.ok()) status = AttachRows(devices);
  if (status.ok()) status = SetRanges(request);
  if (!status.ok()) {
    query_.ReleaseTables();
    // Planning may have taken an interruption for an error of the query.
    if (absl::Status stop = RequestScope::status(); !stop.ok()) status = std::move(stop);
  }
  bytes_ += request.list_bytes + query_.ranges.size() * sizeof(RowRange) +
            query_.invalid_calls.size() * sizeof(CallError);
  if (!views_only_request_) {
    for (const Column& parameter : parameters_) bytes_ += parameter.bytes();
  }
  SortInvalidCalls();
  return status;
}

absl::Status QueryBuilder::AttachBatch(const Request& request, StatementPlanner& planner) {
  const RequestBatch& batch = request.batch;
  RETURN_IF_ERROR(planner.Start(request.sql, batch.columns, request.parameters, tables_));
  RETURN_IF_ERROR(Plan(request, planner));

  const Schema& schema = planner.schema();
  RETURN_IF_ERROR(StartBatch(batch, schema.size(), 0));
  // A column that the query does not use is checked too: if it is wrong, the others may be.
  for (int i = 0; i < std::ssize(batch.columns); ++i) {
    RETURN_IF_ERROR(SetColumn(i, batch.columns[i], schema[i]));
    const bool is_converted = schema[i].enum_type != nullptr || schema[i].type.is_word_pair();
    if (is_converted) bytes_ += listed_columns_[i].bytes();
  }
  return absl::OkStatus();
}

absl::Status QueryBuilder::AttachTable(const Request& request, StatementPlanner& planner) {
  while (true) {
    RETURN_IF_ERROR(planner.StartOnTables(request.sql, request.parameters, tables_));
    RETURN_IF_ERROR(Plan(request, planner));
    const Relation& root = query_.plan().root;
    const bool needs_row_order = root.kind == Relation::Kind::kTable &&
                                 (!request.row_counts.empty() || query_.plan().selects_rows());
    if (!needs_row_order || tables_[root.index]->FixRowNumbers()) return absl::OkStatus();
    query_.invalid_calls.clear();
  }
}

absl::Status QueryBuilder::RefuseForSeveralTables(const Request& request) const {
  if (query_.plan().reads_one_table()) return absl::OkStatus();
  const bool has_ranges = !request.row_counts.empty() || !request.row_starts.empty();
  if (!has_ranges && !query_.wants_partial_states) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat(has_ranges ? "row ranges" : "partial states",
                                               " are not supported with joins or subqueries"));
}

absl::Status QueryBuilder::AttachRows(const DeviceSet& devices) {
  const auto rows_of = [this](table::VersionPointer& table) {
    RelationRows rows{table != nullptr ? table->source() : batch_.source()};
    rows.version = std::move(table);
    return rows;
  };
  if (query_.plan().reads_one_table()) {
    RelationRows rows = rows_of(tables_[query_.plan().root.index]);
    query_.source = rows.source;
    query_.table = std::move(rows.version);
    ChooseStringForm(devices, query_);
    return absl::OkStatus();
  }
  views_only_request_ = false;
  for (table::VersionPointer& table : tables_) query_.named_tables.push_back(rows_of(table));
  query_.awaits_subqueries = query_.plan().subqueries != nullptr;
  return query_.awaits_subqueries ? CheckKeysOfTables(query_)
                                  : AttachRelations(devices, {}, query_);
}

absl::Status QueryBuilder::Plan(const Request& request, StatementPlanner& planner) {
  const Literals literals = query_.wants_partial_states ? Literals::kAsWritten
                            : query_.call_count == 1    ? Literals::kLifted
                                                        : Literals::kPutBack;
  RETURN_IF_ERROR(PlanWithParameters(planner, literals, request.parameters, parameters_, query_));
  given_parameter_count_ = query_.parameters.size();
  if (query_.plan().clock_parameter) views_only_request_ = false;
  const size_t hidden = planner.literal_values().size();
  if (hidden == 0) return absl::OkStatus();
  planner.literal_values().AppendColumns(literal_bytes_, query_.parameters);
  if (planner.finishes_with_literals()) views_only_request_ = false;
  const size_t bytes = literal_bytes_.size() + hidden * sizeof(ColumnView);
  if (bytes > kUncountedLiteralBytes) bytes_ += bytes;
  return absl::OkStatus();
}

absl::Status QueryBuilder::BuildScan(const Request& scan, StatementPlanner& planner) {
  Start(scan.result_form);
  RETURN_IF_ERROR(planner.SetTimeZone(scan.time_zone));
  RETURN_IF_ERROR(planner.Start(scan.sql, scan.schema, scan.parameters, tables_));
  RETURN_IF_ERROR(
      PlanWithParameters(planner, Literals::kAsWritten, scan.parameters, parameters_, query_));
  RETURN_IF_ERROR(RefuseForSeveralTables(scan));
  if (!reads_batches_once()) {
    for (const Field& field : planner.schema()) kept_columns_.emplace_back().Reset(field.type);
  }
  return query_.invalid_calls.empty() ? absl::OkStatus() : query_.invalid_calls[0].status;
}

absl::Status QueryBuilder::KeepScanBatch(const RequestBatch& batch, const Schema& schema) {
  RETURN_IF_ERROR(SetScanBatch(batch, schema));
  const Source& rows = batch_.source();
  kept_rows_ += rows.rows;
  RETURN_IF_ERROR(CheckLimit("rows of a scan with joins or subqueries", kept_rows_, kMostKept));
  for (const int index : query_.plan().first_table_columns) {
    Column& kept = kept_columns_[index];
    for (uint32_t row = 0; row < rows.rows; ++row) {
      ASSIGN_OR_RETURN(const Value value, ValueOfHeld(HeldValue(rows.chunks[0].columns[index], row),
                                                      kept.type, rows.columns[index]));
      // A dictionary's entry is copied for each row, so a small batch can take much room.
      if (const auto* text = std::get_if<std::string>(&value)) {
        RETURN_IF_ERROR(CheckLimit("bytes of text in a column of a scan with joins or subqueries",
                                   kept.values.size() + text->size(), kMostKept));
        RETURN_IF_ERROR(kept_charge_.Cover(kept_text_bytes_ += 2 * text->size()));
      }
      kept.Append(value);
    }
    RETURN_IF_ERROR(kept_charge_.Cover(2 * BytesOf(kept_columns_)));
  }
  return absl::OkStatus();
}

absl::Status QueryBuilder::EndKeptScan(const Schema& schema, const DeviceSet& devices) {
  batch_.Reset(schema.size(), kept_rows_);
  for (const int index : query_.plan().first_table_columns) {
    RETURN_IF_ERROR(batch_.SetColumn(index, kept_columns_[index].view()));
  }
  return AttachRows(devices);
}

absl::Status QueryBuilder::SetScanBatch(const RequestBatch& batch, const Schema& schema) {
  const int64_t position = query_.source.first_position + static_cast<int64_t>(query_.source.rows);
  RETURN_IF_ERROR(StartBatch(batch, schema.size(), position));
  for (const int index : query_.plan().first_table_columns) {
    const Field& field = schema[index];
    const auto is_named = [&](const RequestColumn& column) { return column.name == field.name; };
    const auto column = std::find_if(batch.columns.begin(), batch.columns.end(), is_named);
    RETURN_IF_ERROR(CheckBatchColumn(column == batch.columns.end() ? nullptr : &*column, field));
    RETURN_IF_ERROR(SetColumn(index, *column, field));
  }
  return absl::OkStatus();
}

absl::Status QueryBuilder::StartBatch(const RequestBatch& batch, size_t schema_columns,
                                      int64_t first_position) {
  ASSIGN_OR_RETURN(const size_t rows, RowCountOf(batch));
  batch_.Reset(schema_columns, rows, first_position);
  listed_columns_.resize(std::max(listed_columns_.size(), schema_columns));
  query_.source = batch_.source();
  return absl::OkStatus();
}

absl::Status QueryBuilder::SetColumn(int index, const RequestColumn& column, const Field& field) {
  const absl::StatusOr<ColumnView> view =
      ViewOf(column, field, query_.source.rows, listed_columns_[index], query_.plan().time_zone);
  absl::Status status = view.status();
  if (view.ok() && std::ranges::binary_search(query_.plan().first_table_columns, index)) {
    status = batch_.SetColumn(index, *view);
  }
  return status.ok() ? status : InColumn(column.name, status);
}

absl::Status QueryBuilder::SetRanges(const Request& request) {
  const auto& starts = request.row_starts;
  const auto& counts = request.row_counts;
  if (starts.empty() && counts.empty()) return absl::OkStatus();
  if (counts.size() != query_.call_count || (!starts.empty() && starts.size() != counts.size())) {
    return absl::InvalidArgumentError(absl::StrCat("there are ", query_.call_count, " calls, but ",
                                                   starts.size(), " row_starts and ", counts.size(),
                                                   " row_counts"));
  }
  const uint64_t rows = query_.source.rows;
  query_.ranges.resize(counts.size());
  uint64_t next = 0;
  absl::Status error;
  bool has_plain_error = false;
  for (size_t call = 0; call < counts.size(); ++call) {
    const RowRange range{starts.empty() ? next : starts[call], counts[call]};
    if (range.first <= rows && range.count <= rows - range.first) [[likely]] {
      query_.ranges[call] = range;
      next = range.end();
      continue;
    }
    if (query_.invalid_calls.size() < kMaxDetailedCallErrors) {
      error = BadRange(absl::StrCat("the range of ", range.count, " rows from row ", range.first,
                                    " runs past the end: there are ", rows, " rows"));
    } else if (!std::exchange(has_plain_error, true)) {
      error = BadRange(absl::StrCat("the range runs past the end: there are ", rows, " rows"));
    }
    query_.invalid_calls.push_back({static_cast<uint32_t>(call), error});
    next = rows + 1;
  }
  return absl::OkStatus();
}

void QueryBuilder::SortInvalidCalls() {
  std::vector<CallError>& invalid = query_.invalid_calls;
  if (invalid.empty()) return;
  std::ranges::stable_sort(invalid, {}, &CallError::call);
  invalid.erase(std::ranges::unique(invalid, {}, &CallError::call).begin(), invalid.end());
}

}  // namespace gpuagg::engine
