#include "client/cli/commands/file_query.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/base/names.h"
#include "client/cli/commands/sql_errors.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

// PostgreSQL's limit for a table, and the server's for a schema.
constexpr size_t kMaxColumns = 1600;
constexpr int kMaxOtherPlans = 500;

// Whether the SQL is an EXPLAIN.
bool IsPlan(const Description& description) {
  return description.results.size() == 1 && description.results[0].name == "QUERY PLAN";
}

bool HaveSameTypes(const std::vector<Field>& a, const std::vector<Field>& b) {
  return std::ranges::equal(a, b, {}, &Field::type, &Field::type);
}

}  // namespace

FileQuery::FileQuery(Client& client, CsvTable& table, const std::string& sql,
                     absl::Span<const Value> parameters, std::string_view time_zone)
    : client_(client), table_(table), sql_(sql), parameters_(parameters), time_zone_(time_zone) {
  const std::string lower_sql = absl::AsciiStrToLower(sql);
  bool has_unmentioned = false;
  for (const size_t i : table.all_columns()) {
    const bool is_mentioned = IsMentioned(table.names()[i], lower_sql);
    if (is_mentioned) mentioned_.push_back(i);
    // Of a wider file, one column that the SQL does not name is enough to show a `SELECT *`.
    if (table.names().size() <= kMaxColumns || is_mentioned ||
        !std::exchange(has_unmentioned, true)) {
      offered_.push_back(i);
    }
  }
}

absl::StatusOr<Result> FileQuery::Run() {
  absl::StatusOr<std::optional<Result>> result = std::nullopt;
  // Each restart settles every column in use, or else the totals, so there are few.
  while (result.ok() && !result->has_value()) result = Attempt();
  const bool may_blame_text = IsTypeMismatch(result.status());
  std::erase_if(used_,
                [&](size_t i) { return !may_blame_text || schema_[i].type.id != TypeId::kText; });
  table_.PrintNotes(used_);
  if (!result.ok()) return result.status();
  return result->value();
}

absl::StatusOr<std::optional<Result>> FileQuery::Attempt() {
  ASSIGN_OR_RETURN(const Description description, Plan());
  used_ = description.used_columns;
  std::vector<size_t> named;
  std::ranges::set_intersection(used_, mentioned_, std::back_inserter(named));
  // `SELECT *` puts the names in the result, and its EXPLAIN must read the file as it does.
  const bool shows_names =
      std::ranges::equal(description.results, table_.names(), {}, &Field::name) ||
      (IsPlan(description) && used_.size() == table_.names().size());
  RETURN_IF_ERROR(table_.CheckHeader(named, shows_names));
  if (description.parameters.size() != parameters_.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the SQL takes ", description.parameters.size(),
                     description.parameters.size() == 1 ? " parameter" : " parameters",
                     ", but --param gives ", parameters_.size()));
  }
  bool is_complete = true;
  absl::Status refusal;
  std::optional<absl::StatusOr<Result>> last_outcome;
  absl::StatusOr<Result> result = client_.RunScan(
      {.sql = sql_, .schema = Offered(schema_), .parameters = parameters_, .time_zone = time_zone_},
      [&](Scan& scan) {
        const auto write = [&](absl::Span<const ColumnView> batch, size_t rows) {
          return refusal = batch.empty() ? scan.WriteEmptyRows(rows) : scan.Write(batch);
        };
        const absl::StatusOr<bool> read = table_.Read(schema_, used_, write);
        is_complete = read.value_or(true);
        if (!is_complete) return absl::CancelledError();
        if (table_.reader().can_rewind()) return read.status();
        // Another attempt would fail for want of the rows, and hide why this one did.
        last_outcome = read.ok() ? scan.Finish() : read.status();
        return absl::CancelledError();
      });
  if (!is_complete) return std::nullopt;
  if (last_outcome) return *std::move(last_outcome);
  if (MayBeAboutTypes(refusal) && table_.reader().can_rewind()) {
    // Integers may overflow, or refuse a parameter, where the floats that they prove to be do not.
    const std::vector<Field> inferred = table_.Schema();
    RETURN_IF_ERROR(table_.SettleTypes(used_));
    if (!HaveSameTypes(inferred, table_.Schema())) return std::nullopt;
  }
  return result;
}

absl::StatusOr<Description> FileQuery::Plan() {
  schema_ = table_.Schema();
  absl::StatusOr<Description> description = Describe(schema_);
  if (IsUndefinedColumn(description.status())) {
    // The missing name may be in a header that was taken for data.
    RETURN_IF_ERROR(table_.CheckHeader(mentioned_, /*shows_names=*/true));
  }
  if (!MayBeAboutTypes(description.status())) return description;

  // The sample may have been too short to show a type that the SQL relies on.
  used_ = mentioned_;
  RETURN_IF_ERROR(table_.SettleTypes(mentioned_));
  schema_ = table_.Schema();
  description = Describe(schema_);
  if (!MayBeAboutTypes(description.status())) return description;
  description = TryOtherTypes(description.status());
  if (description.ok()) return description;
  for (const size_t i : mentioned_) RETURN_IF_ERROR(table_.profile(i).CheckValues());
  return description;
}

absl::StatusOr<Description> FileQuery::TryOtherTypes(const absl::Status& error) {
  // A change is built upon only if it moves the error to a new place.
  std::set<int> places = {SqlPosition(error)};
  int plans = 0;
  for (std::deque starts = {schema_}; !starts.empty(); starts.pop_front()) {
    for (const size_t column : mentioned_) {
      for (const Type type : table_.profile(column).Types()) {
        if (type == starts.front()[column].type) continue;
        if (++plans > kMaxOtherPlans) return error;
        std::vector<Field> schema = starts.front();
        schema[column].type = type;
        absl::StatusOr<Description> description = Describe(schema);
        if (description.ok()) {
          schema_ = std::move(schema);
          return description;
        }
        if (places.insert(SqlPosition(description.status())).second) {
          starts.push_back(std::move(schema));
        }
      }
    }
  }
  return error;
}

absl::StatusOr<Description> FileQuery::Describe(const std::vector<Field>& schema) {
  ASSIGN_OR_RETURN(Description description,
                   client_.Describe({.sql = sql_, .schema = Offered(schema)}));
  for (size_t& column : description.used_columns) {
    column = offered_[column];
    if (offered_.size() < schema.size() && !std::ranges::binary_search(mentioned_, column)) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the input has ", schema.size(), " columns, and a query can use at most ", kMaxColumns));
    }
  }
  return description;
}

std::vector<Field> FileQuery::Offered(const std::vector<Field>& schema) const {
  std::vector<Field> offered;
  offered.reserve(offered_.size());
  for (const size_t column : offered_) offered.push_back(schema[column]);
  return offered;
}

}  // namespace gpuagg::cli
