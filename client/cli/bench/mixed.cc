// Separate requests of many SQL texts, types and shapes.

#include <algorithm>
#include <map>
#include <random>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/str_format.h"
#include "client/cli/bench/closed_loop.h"
#include "client/cli/bench/mixed_queries.h"

namespace gpuagg::cli {
namespace mixed {
namespace {

constexpr size_t kDefaultRows = 128;
constexpr int kDefaultStreams = 8;
constexpr size_t kInFlightPerCore = 64;
// Each request's rows are a window into one table, which has this many more.
constexpr size_t kSpareRows = size_t{1} << 15;
// The pool of requests has about this many rows for each text.
constexpr size_t kPoolRowsPerQuery = size_t{1} << 15;

// A value that the server should give: `units` / `divisor`, or NULL if the divisor is 0.
struct Expected {
  bool Matches(const ColumnView& column, size_t row) const {
    if (divisor == 0 || column.IsNull(row)) return divisor == 0 && column.IsNull(row);
    switch (column.type().id) {
      case TypeId::kBool:
        return column.GetBool(row) == (units != 0);
      case TypeId::kText:
        return column.GetText(row) == kRegions.at(static_cast<size_t>(units));
      case TypeId::kFloat4:
      case TypeId::kFloat8:
        // Both convert exactly, so this is rounded once.
        return column.GetFloat(row) == static_cast<double>(units) / static_cast<double>(divisor);
      default:
        return column.GetNumeric(row) == units;
    }
  }

  absl::int128 units = 0;
  int64_t divisor = 0;
};

struct Case {
  const Query* query;
  std::vector<ColumnView> columns;
  std::vector<Value> parameters;
  size_t result_rows = 0;
  // The expected values, row by row.
  std::vector<Expected> result;
};

int64_t RandomValue(ColumnId column, std::mt19937_64& random) {
  return std::uniform_int_distribution(kColumns[column].least, kColumns[column].greatest)(random);
}

Value ToValue(ColumnId column, int64_t units) {
  const Type type = kColumns[column].type;
  if (units == kNull) return Value::Null(type);
  const double real =
      static_cast<double>(units) / static_cast<double>(kColumns[column].units_per_one);
  switch (type.id) {
    case TypeId::kBool:
      return Value::Bool(units != 0);
    case TypeId::kInt2:
      return Value::Int2(static_cast<int16_t>(units));
    case TypeId::kInt4:
      return Value::Int4(static_cast<int32_t>(units));
    case TypeId::kFloat4:
      return Value::Float4(static_cast<float>(real));
    case TypeId::kFloat8:
      return Value::Float8(real);
    case TypeId::kNumeric:
      return Value::Numeric(type.precision, type.scale, units);
    case TypeId::kDate:
      return Value::Date(static_cast<int32_t>(units));
    case TypeId::kTimestamp:
      return Value::Timestamp(units);
    case TypeId::kText:
      return Value::Text(kRegions[units]);
    default:
      return Value::Int8(units);
  }
}

Expected Compute(Aggregate aggregate, const std::vector<const Row*>& rows) {
  std::vector<int64_t> values;
  absl::int128 sum = 0;
  for (const Row* row : rows) {
    if ((*row)[aggregate.column] != kNull) sum += values.emplace_back((*row)[aggregate.column]);
  }
  if (aggregate.function == kCount) return {std::ssize(values), 1};
  if (values.empty()) return {};
  const int64_t one = kColumns[aggregate.column].units_per_one;
  if (aggregate.function == kMin) return {std::ranges::min(values), one};
  if (aggregate.function == kMax) return {std::ranges::max(values), one};
  return {sum, aggregate.function == kAvg ? one * std::ssize(values) : one};
}

void ComputeResult(absl::Span<const Row> rows, int64_t parameter, Case& request) {
  const Query& query = *request.query;
  std::map<int64_t, std::vector<const Row*>> groups;
  if (!query.key) groups.try_emplace(0);
  for (const Row& row : rows) {
    if (query.where != nullptr && !query.where(row, parameter)) continue;
    groups[query.key ? row[*query.key] : 0].push_back(&row);
  }
  request.result_rows = groups.size();
  for (const auto& [key, members] : groups) {
    if (query.key) request.result.push_back({key, 1});
    for (const Aggregate aggregate : query.aggregates) {
      request.result.push_back(Compute(aggregate, members));
    }
  }
}

class Mixed final : public ClosedLoop {
 public:
  Mixed(const ClientOptions& server, const BenchOptions& options)
      : ClosedLoop(server, OrDefault(options.streams, kDefaultStreams),
                   OrDefault(options.in_flight, kInFlightPerCore * std::min(CoreCount(), 16)),
                   options.seed),
        rows_per_request_(OrDefault(options.rows, kDefaultRows)) {
    std::mt19937_64 random(options.seed);
    const std::vector<Row> rows = MakeTable(random);
    for (const Query& query : Queries()) {
      if (options.ungrouped && query.key) continue;
      ++query_count_;
      for (size_t i = 0; i < 2 + kPoolRowsPerQuery / rows_per_request_; ++i) {
        cases_.push_back(MakeCase(query, rows, random));
      }
    }
  }

  absl::Status Report(Record& record) override {
    record.AddCount("rows", rows_per_request_);
    record.AddCount("sql_texts", query_count_);
    return ClosedLoop::Report(record);
  }

 private:
  std::vector<Row> MakeTable(std::mt19937_64& random) {
    std::vector<Row> rows(rows_per_request_ + kSpareRows);
    for (size_t i = 0; i < kColumnCount; ++i) {
      const auto id = static_cast<ColumnId>(i);
      const ColumnSpec& spec = kColumns[id];
      Column& column = columns_.emplace_back(id == kRegion ? Column::DictionaryText(spec.name)
                                                           : Column(spec.name, spec.type));
      for (Row& row : rows) {
        row[id] = id == kBonus && random() % 4 == 0 ? kNull : RandomValue(id, random);
        column.Append(ToValue(id, row[id]).view());
      }
    }
    return rows;
  }

  Case MakeCase(const Query& query, absl::Span<const Row> rows, std::mt19937_64& random) const {
    Case request = {&query};
    const size_t first_row = random() % kSpareRows;
    for (const ColumnId id : query.columns) {
      request.columns.push_back(columns_[id].view().Slice(first_row, rows_per_request_));
    }
    int64_t parameter = 0;
    if (query.parameter) {
      parameter = RandomValue(*query.parameter, random);
      request.parameters.push_back(ToValue(*query.parameter, parameter));
    }
    ComputeResult(rows.subspan(first_row, rows_per_request_), parameter, request);
    return request;
  }

  void Submit(Client& client, uint32_t choice, Callback callback) const override {
    const Case& request = cases_[choice % cases_.size()];
    client.Submit(
        {.sql = request.query->sql, .columns = request.columns, .parameters = request.parameters},
        std::move(callback));
  }

  absl::Status Verify(uint32_t choice, const Result& result) const override {
    const Case& request = cases_[choice % cases_.size()];
    const size_t width = request.query->aggregates.size() + (request.query->key ? 1 : 0);
    if (result.row_count() != request.result_rows || result.column_count() != width) {
      return absl::DataLossError(absl::StrFormat(
          "wrong answer to `%s`: %d rows of %d columns, not %d of %d", request.query->sql,
          result.row_count(), result.column_count(), request.result_rows, width));
    }
    for (size_t i = 0; i < width; ++i) {
      const ColumnView column = result.column(i);
      for (size_t row = 0; row < request.result_rows; ++row) {
        const Expected& expected = request.result[row * width + i];
        if (expected.Matches(column, row)) continue;
        return absl::DataLossError(absl::StrFormat(
            "wrong answer to `%s`: %s in row %d of column %d, not %d / %d", request.query->sql,
            column.ToString(row), row + 1, i + 1, expected.units, expected.divisor));
      }
    }
    return absl::OkStatus();
  }

  const size_t rows_per_request_;
  size_t query_count_ = 0;
  std::vector<Column> columns_;
  std::vector<Case> cases_;
};

}  // namespace
}  // namespace mixed

absl::StatusOr<std::unique_ptr<Workload>> MakeMixed(const ClientOptions& server,
                                                    const BenchOptions& options) {
  return std::make_unique<mixed::Mixed>(server, options);
}

}  // namespace gpuagg::cli
