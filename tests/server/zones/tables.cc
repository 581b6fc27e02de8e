#include "tests/server/zones/tables.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "server/base/status.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/value_text.h"
#include "server/sql/planner.h"

namespace gpuagg::engine {

Tables::Tables(TablesOptions options)
    : pool_(options.pool_bytes, '\0'),
      catalog_(
          [this](int /*pool*/, size_t offset, absl::string_view bytes) {
            const absl::MutexLock lock(&mutex_);
            pool_.replace(offset, bytes.size(), bytes.data(), bytes.size());
            return absl::OkStatus();
          },
          options.max_host_bytes, options.chunk_rows) {
  catalog_.pools().Add({.number = 0, .bytes = options.pool_bytes}, [] { return false; });
}

absl::Status Tables::Put(const Schema& schema, const Repeats& rows, table::PutMode mode,
                         const std::string& name) {
  // Batches do not end where zones do.
  constexpr size_t kBatchRows = 2500;
  ASSIGN_OR_RETURN(std::unique_ptr<table::Put> put,
                   catalog_.StartPut({.table = name, .mode = mode, .schema = schema}));
  std::vector<Column> columns(schema.size());
  for (auto next = rows.begin(); next != rows.end();) {
    for (size_t i = 0; i < schema.size(); ++i) columns[i].Reset(schema[i].type);
    for (; next != rows.end() && columns[0].rows < kBatchRows; ++next) {
      for (size_t i = 0; i < schema.size(); ++i) {
        Column& column = columns[i];
        const Value& value = next->row[i];
        for (size_t n = next->count; n > 0; --n) column.Append(value);
      }
    }
    std::vector<ColumnView> views(columns.size());
    std::ranges::transform(columns, views.begin(), &Column::view);
    RETURN_IF_ERROR(put->Add(views));
  }
  return catalog_.Commit(std::move(put)).status();
}

std::vector<uint64_t> Tables::Numbers(const ChunkRows& rows) const {
  const absl::MutexLock lock(&mutex_);
  std::vector<uint64_t> numbers(rows.count, rows.chunk->first_row);
  for (uint32_t i = 0; i < rows.count; ++i) {
    numbers[i] += rows.index == nullptr
                      ? rows.first + i
                      : ElementAt<uint32_t>(absl::string_view(pool_).substr(rows.index->pool_byte),
                                            rows.first + i);
  }
  return numbers;
}

void Tables::LosePool() {
  const absl::MutexLock lock(&mutex_);
  pool_.assign(pool_.size(), '\x5a');
}

Call::Call(table::VersionPointer table, const std::string& where,
           const std::vector<std::string>& parameters) {
  Statement statement{"SELECT count(*) FROM t WHERE " + where, table->schema()};
  // A numeric takes its scale from its value.
  const std::vector<DataType> types = PlanStatement(statement, {}).value().parameter_types;
  for (size_t i = 0; i < types.size(); ++i) {
    const DataType own = NumericTypeOf(parameters[i]).value_or(DataType::Numeric(1, 0));
    statement.parameters.push_back({types[i].is_numeric() ? own : types[i]});
  }
  query_.prepared = Prepare(PlanStatement(statement, {}).value()).value();
  query_.source = table->source();
  query_.table = std::move(table);
  parameter_columns_.resize(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const DataType type = query_.plan().parameter_types.at(i);
    parameters_.push_back(parameters[i] == "NULL" ? Value()
                                                  : ParseValue(parameters[i], type).value());
    parameter_columns_[i].Reset(type);
    parameter_columns_[i].Append(parameters_[i]);
    query_.parameters.push_back(parameter_columns_[i].view());
  }
  scan_.Reset(query_, 0, kMiB);
  EXPECT_TRUE(scan_.Bind(0, 1).ok());
}

void Call::Fit() { EXPECT_TRUE(scan_.FitTo({0, query_.source.rows}, /*keeps_values=*/true).ok()); }

std::vector<ChunkRows> Call::Find(RowRange within, bool uses_indexes) {
  std::vector<ChunkRows> found;
  scan_.FindRows(scan_.CellsOf(0, scan_.program()), within, found,
                 uses_indexes ? &indexes_ : nullptr);
  return found;
}

bool Call::Needs(const Row& row) const {
  Row columns;
  for (const int column : query_.plan().columns) columns.push_back(row[column]);
  for (const Expr& filter : query_.plan().first_stage().filters) {
    const absl::StatusOr<Value> value =
        Evaluate(filter, {.parameters = parameters_, .columns = columns});
    if (!value.ok()) return true;
    if (IsNull(*value) || std::get<Int128>(*value) == 0) return false;
  }
  return true;
}

}  // namespace gpuagg::engine
