#include "client/cpp/src/packed_calls.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/answer.h"
#include "client/cpp/src/encode.h"
#include "client/cpp/src/layout.h"

namespace gpuagg::internal {
namespace {

// What each call takes besides its values: a callback and a row count. That is also more than an
// encoded row range takes.
constexpr size_t kCallBytes = sizeof(Callback) + sizeof(uint64_t);

// The bytes that a column takes in PackedCalls, where text is never dictionary-coded.
size_t PackedBytes(const ColumnView& column) {
  const size_t rows = column.row_count();
  const size_t bitmap = BytesForBits(rows);
  if (column.type().id == TypeId::kBool) return 2 * bitmap;
  if (column.type().id != TypeId::kText) return bitmap + rows * WidthOf(column.type());
  size_t bytes = bitmap + rows * sizeof(int32_t);
  for (size_t row = 0; row < rows; ++row) bytes += column.GetText(row).size();
  return bytes;
}

absl::Status WrongType(absl::string_view what, Type given, Type prepared) {
  return absl::InvalidArgumentError(absl::StrCat(
      what, " is ", TypeName(given), ", but the statement was prepared for ", TypeName(prepared)));
}

// Keeps the first `kept` rows of each column, and moves the others to `rest`.
void SplitColumns(std::vector<Column>& columns, size_t kept, std::vector<Column>& rest) {
  for (size_t i = 0; i < columns.size(); ++i) {
    const ColumnView all = columns[i].view();
    rest[i].Append(all.Slice(kept, all.row_count()));
    Column first(all.name(), all.type());
    first.Append(all.Slice(0, kept));
    columns[i] = std::move(first);
  }
}

template <typename T>
void SplitList(std::vector<T>& list, size_t kept, std::vector<T>& rest) {
  if (list.empty()) return;
  std::move(list.begin() + kept, list.end(), std::back_inserter(rest));
  list.resize(kept);
}

}  // namespace

Prepared::Prepared(const Signature& signature, std::chrono::milliseconds timeout)
    : sql(signature.sql),
      time_zone(signature.time_zone),
      schema(signature.schema.begin(), signature.schema.end()),
      parameter_types(signature.parameters.begin(), signature.parameters.end()),
      timeout(timeout),
      overhead_bytes(kOverheadBytes * (1 + schema.size() + parameter_types.size()) + sql.size() +
                     time_zone.size()) {
  for (const Field& field : schema) {
    overhead_bytes += field.name.size() + EncodedBytes(field.enum_type);
  }
}

absl::StatusOr<size_t> Prepared::Measure(const Call& call) const {
  const auto& [columns, parameters, range] = call;
  if (range && !schema.empty()) {
    return absl::InvalidArgumentError("a row range needs a statement on a resident table");
  }
  if (columns.size() != schema.size() || parameters.size() != parameter_types.size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the call has ", columns.size(), " columns and ", parameters.size(),
        " parameters, but the statement takes ", schema.size(), " and ", parameter_types.size()));
  }
  size_t bytes = kCallBytes;
  for (size_t i = 0; i < columns.size(); ++i) {
    const ColumnView& column = columns[i];
    if (column.type() != schema[i].type) {
      return WrongType("column \"" + schema[i].name + "\"", column.type(), schema[i].type);
    }
    if (column.row_count() != columns[0].row_count() || !column.Validate().ok()) {
      return ValidateColumns({column.WithName(schema[i].name)}, columns[0].row_count());
    }
    bytes += PackedBytes(column);
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].type() != parameter_types[i]) {
      return WrongType(absl::StrCat("$", i + 1), parameters[i].type(), parameter_types[i]);
    }
    bytes += PackedBytes(parameters[i].view());
  }
  return bytes;
}

PackedCalls::PackedCalls(const Prepared& prepared) : prepared_(prepared) {
  for (const Field& field : prepared.schema) columns_.emplace_back(field.name, field.type);
  for (const Type type : prepared.parameter_types) parameters_.emplace_back("", type);
}

void PackedCalls::Add(const Call& call, Callback&& callback) {
  const auto& [columns, parameters, range] = call;
  for (size_t i = 0; i < columns.size(); ++i) columns_[i].Append(columns[i]);
  for (size_t i = 0; i < parameters.size(); ++i) parameters_[i].Append(parameters[i].view());
  if (range) {
    row_starts_.push_back(range->start);
    row_counts_.push_back(range->count);
  } else if (!columns.empty()) {
    row_counts_.push_back(columns[0].row_count());
  }
  callbacks_.push_back(std::move(callback));
}

size_t PackedCalls::MeasureCalls() const {
  size_t bytes = call_count() * kCallBytes;
  for (const Column& column : columns_) bytes += PackedBytes(column);
  for (const Column& column : parameters_) bytes += PackedBytes(column);
  return bytes;
}

void PackedCalls::Encode(uint64_t id, std::string& out) {
  views_.assign(columns_.begin(), columns_.end());
  for (size_t i = 0; i < views_.size(); ++i)
    views_[i] = views_[i].WithEnum(&prepared_.schema[i].enum_type);
  views_.insert(views_.end(), parameters_.begin(), parameters_.end());
  const absl::Span<const ColumnView> views = views_;
  EncodeStreamedRequest({.sql = prepared_.sql,
                         .columns = views.first(columns_.size()),
                         .calls = Calls{.parameters = views.last(parameters_.size()),
                                        .row_starts = row_starts_,
                                        .row_counts = row_counts_,
                                        .count = call_count()},
                         .timeout = prepared_.timeout,
                         .time_zone = prepared_.time_zone},
                        id, out);
}

std::unique_ptr<PackedCalls> PackedCalls::Split() {
  const size_t kept = call_count() / 2;
  auto rest = std::make_unique<PackedCalls>(prepared_);
  SplitList(row_starts_, kept, rest->row_starts_);
  SplitList(row_counts_, kept, rest->row_counts_);
  SplitList(callbacks_, kept, rest->callbacks_);
  SplitColumns(columns_, std::reduce(row_counts_.begin(), row_counts_.end()), rest->columns_);
  SplitColumns(parameters_, kept, rest->parameters_);
  return rest;
}

void PackedCalls::Complete(const absl::StatusOr<Result>& result) {
  absl::StatusOr<Result> share = result;
  for (size_t call = 0; call < call_count(); ++call) {
    if (result.ok()) {
      if (const absl::Status* error = ResultAccess::ErrorOfCall(*result, call)) {
        callbacks_[call](*error);
        continue;
      }
      ResultAccess::SelectCall(*result, call, *share);
    }
    callbacks_[call](share);
  }
  for (Column& column : columns_) column.Clear();
  for (Column& column : parameters_) column.Clear();
  row_starts_.clear();
  row_counts_.clear();
  callbacks_.clear();
}

}  // namespace gpuagg::internal
