#include "server/exec/subqueries.h"

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/data/batch_source.h"
#include "server/exec/explain.h"
#include "server/exec/joined_sides.h"
#include "server/exec/query_run.h"

namespace gpuagg::engine {
namespace {

class StatementRun {
 public:
  StatementRun(Executor& executor, const Query& statement, size_t call, Execution& execution)
      : executor_(executor), statement_(statement), execution_(execution) {
    for (int i = 0; i < statement.plan().first_subquery_parameter; ++i) {
      const ColumnView& given = statement.parameters[i];
      AddParameter(given.type, given.ValueAt(call));
    }
  }

  absl::StatusOr<ResultPart> Run(const PartSink* sink) {
    const Plan& plan = statement_.plan();
    for (size_t i = 0; i < plan.subqueries->size(); ++i) RETURN_IF_ERROR(RunSubquery(i));
    ASSIGN_OR_RETURN(ResultPart rows, RunPlan(statement_.prepared, sink));
    if (plan.explain == Explain::kNo) return rows;
    ResultPart lines(1);
    lines[0].Reset(rows[0].type);
    for (const std::string& line : explanation_) lines[0].Append(line);
    AppendPart(rows, lines);
    return lines;
  }

 private:
  struct Result {
    ResultPart columns;
    MemoryCharge charge;
    BatchSource batch;
  };

  void AddParameter(DataType type, const Value& value) {
    Column& column = parameters_.emplace_back();
    column.Reset(type);
    column.Append(value);
  }

  absl::StatusOr<ResultPart> RunPlan(std::shared_ptr<const PreparedPlan> plan,
                                     const PartSink* sink) {
    Query query{.prepared = std::move(plan),
                .named_tables = statement_.named_tables,
                .lookup_cache = statement_.lookup_cache,
                .needs = statement_.needs,
                .interruption = statement_.interruption,
                .client = statement_.client};
    for (const Column& parameter : parameters_) query.parameters.push_back(parameter.view());
    RETURN_IF_ERROR(AttachRelations(executor_.scheduler.devices(), rows_, query));
    QueryRun run(executor_);
    Accumulator accumulator;
    run.Start(query);
    run.Finish(
        accumulator, [] { return true; }, sink);
    execution_.Add(run.answer().execution);
    RETURN_IF_ERROR(run.status());
    return std::move(run.answer().columns);
  }

  absl::Status RunSubquery(size_t index) {
    const Subquery& subquery = (*statement_.plan().subqueries)[index];
    Result& result = results_.emplace_back();
    for (const int column : subquery.columns) {
      result.columns.emplace_back().Reset(subquery.schema[column].type);
    }
    for (const auto& arm : statement_.prepared->subqueries[index]) {
      if (statement_.plan().explain == Explain::kPlan) break;
      ASSIGN_OR_RETURN(ResultPart part, RunPlan(arm, nullptr));
      const size_t bytes = BytesOf(result.columns) + BytesOf(part);
      RETURN_IF_ERROR(
          CheckLimit("bytes of a subquery's result", bytes, executor_.limits.max_result_bytes));
      RETURN_IF_ERROR(result.charge.Cover(bytes));
      if (result.columns[0].rows == 0) {
        result.columns = std::move(part);
      } else {
        AppendPart(part, result.columns);
      }
    }
    const size_t rows = result.columns.empty() ? 0 : result.columns[0].rows;
    if (statement_.plan().explain != Explain::kNo) Describe(index, rows);
    result.batch.Reset(subquery.schema.size(), rows);
    for (size_t i = 0; subquery.use == Subquery::Use::kRows && i < result.columns.size(); ++i) {
      RETURN_IF_ERROR(result.batch.SetColumn(subquery.columns[i], result.columns[i].view()));
    }
    rows_.push_back({result.batch.source()});
    return AddValue(subquery, result.columns, rows);
  }

  absl::Status AddValue(const Subquery& subquery, const ResultPart& columns, size_t rows) {
    const size_t first = parameters_.size();
    for (int i = 0; i < Subquery::kParameters; ++i) {
      const bool is_found = subquery.use == Subquery::Use::kExists && rows > 0;
      AddParameter({TypeId::kBool}, Int128{is_found});
    }
    if (subquery.use != Subquery::Use::kValue) return absl::OkStatus();
    if (rows > 1) {
      return InvalidInput(sql_state::kCardinalityViolation,
                          "more than one row returned by a subquery used as an expression");
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      if (subquery.columns[i] >= Subquery::kParameters) continue;
      Column& parameter = parameters_[first + subquery.columns[i]];
      parameter.Reset(columns[i].type);
      parameter.Append(rows == 0 ? Value() : columns[i].view().ValueAt(0));
    }
    return absl::OkStatus();
  }

  void Describe(size_t index, size_t rows) {
    const Subquery& subquery = (*statement_.plan().subqueries)[index];
    if (subquery.arms.empty()) return;
    const size_t parameter = parameters_.size() + 1;
    explanation_.push_back(absl::StrCat(
        "Subquery ", index + 1,
        subquery.use == Subquery::Use::kRows ? "" : absl::StrCat(", which gives $", parameter)));
    for (const Plan& arm : subquery.arms) {
      for (size_t stage = 0; stage < arm.stages.size(); ++stage) {
        const char* where = stage < arm.scan_count ? "on the device" : "after the scan";
        const char* indent = "  ";
        for (const std::string& line : DescribeStage(arm, stage, where)) {
          explanation_.push_back(std::exchange(indent, "    ") + line);
        }
      }
    }
    if (statement_.plan().explain == Explain::kAnalyze) {
      explanation_.push_back(absl::StrCat("  Actual: ", rows, " returned"));
    }
  }

  Executor& executor_;
  const Query& statement_;
  Execution& execution_;
  std::deque<Column> parameters_;
  std::deque<Result> results_;
  std::vector<RelationRows> rows_;  // of each result
  std::vector<std::string> explanation_;
};

}  // namespace

absl::StatusOr<ResultPart> RunWithSubqueries(Executor& executor, const Query& query, size_t call,
                                             const PartSink* sink, Execution& execution) {
  return StatementRun(executor, query, call, execution).Run(sink);
}

}  // namespace gpuagg::engine
