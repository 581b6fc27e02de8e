#include "tests/server/result/query.h"

#include <algorithm>
#include <charconv>

#include "absl/numeric/int128.h"
#include "absl/strings/str_format.h"
#include "server/base/status.h"
#include "tests/server/result/fake_device.h"

namespace gpuagg::engine::result_test {
namespace {

std::string ShowValue(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* integer = std::get_if<Int128>(&value)) {
    return absl::StrFormat("%d", absl::int128(*integer));
  }
  if (IsNull(value)) return "NULL";
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), std::get<double>(value)).ptr};
}

}  // namespace

Expr Query::Key(const Expr& key) {
  plan.first_stage().keys.push_back(key);
  return {Op::kKey, key.type, {}, static_cast<int>(plan.first_stage().keys.size() - 1)};
}

Expr Query::CountRows() {
  return AddAggregate({AggregateKind::kCount, kInt8, {AddState(StateKind::kCount, {})}});
}

Expr Query::Sum(const Expr& x) {
  DataType type = DataType::Numeric(kMaxDigits, x.type.scale);
  if (x.type == kInt2 || x.type == kInt4) type = kInt8;
  if (x.type.is_float()) type = kFloat8;
  return AddAggregate({AggregateKind::kSum,
                       type,
                       {AddState(StateKind::kCount, {x}), AddState(StateKind::kSum, {x})}});
}

Expr Query::Of(AggregateKind kind, const Expr& x) {
  std::vector<int> states = {AddState(StateKind::kCount, {x}), AddState(StateKind::kSum, {x})};
  if (kind != AggregateKind::kAvg) states.push_back(AddState(StateKind::kSumOfProducts, {x, x}));
  return AddAggregate({kind, kFloat8, states});
}

Expr Query::Of(AggregateKind kind, const Expr& x, const Expr& y) {
  std::vector<int> states = {AddState(StateKind::kCount, {x, y}), AddState(StateKind::kSum, {x}),
                             AddState(StateKind::kSum, {y}),
                             AddState(StateKind::kSumOfProducts, {x, y})};
  if (kind >= AggregateKind::kRegrSlope) {
    states.push_back(AddState(StateKind::kSumOfProducts, {x, x}));
  }
  if (kind >= AggregateKind::kRegrR2) states.push_back(AddState(StateKind::kSumOfProducts, {y, y}));
  return AddAggregate({kind, kFloat8, states});
}

Expr Query::Of(StateKind kind, const Expr& x) {
  return AddAggregate(
      {AggregateKind::kState, x.type, {AddState(StateKind::kCount, {x}), AddState(kind, {x})}});
}

Expr Query::CountDistinct(const Expr& x) {
  return AddAggregate(
      {AggregateKind::kCountDistinct, kInt8, {}, AddValueStage(x, Sink::kAggregate)});
}

Expr Query::Percentile(AggregateKind kind, const Expr& x, const Expr& fraction, bool descending) {
  return AddAggregate({kind, x.type, {}, AddValueStage(x, Sink::kQuantiles), fraction, descending});
}

void Query::SelectRows(const std::vector<Expr>& columns) {
  plan.first_stage().sink = Sink::kRows;
  Key({Op::kRowPosition, kInt8});
  for (const Expr& column : columns) Output({Of(StateKind::kMin, column)});
}

void Query::Output(const std::vector<Expr>& exprs) {
  for (const Expr& expr : exprs) plan.outputs.push_back({"", expr});
}

void Query::Limit(int64_t limit, int64_t offset) {
  plan.last_stage().limit = Const(Int(limit), kInt8);
  plan.last_stage().offset = Const(Int(offset), kInt8);
  plan.last_stage().ChooseOutputSink();
}

void Query::OrderBy(std::vector<SortKey> keys) {
  plan.last_stage().order_by = std::move(keys);
  plan.last_stage().ChooseOutputSink();
}

std::vector<Column> Query::EmptyColumns() const {
  std::vector<Column> columns(plan.outputs.size());
  for (size_t i = 0; i < columns.size(); ++i) columns[i].Reset(plan.outputs[i].expr.type);
  return columns;
}

absl::StatusOr<Rows> Query::Finish(Accumulator& accumulator) const {
  std::vector<Column> columns = EmptyColumns();
  RETURN_IF_ERROR(accumulator.Finish(columns));
  return RowsOf(columns);
}

Lines Query::Run(const Rows& rows) const {
  Accumulator accumulator;
  Start(accumulator);
  const absl::Status status = FakeDevice(0).Feed(plan, rows, accumulator, true);
  return status.ok() ? Show(Finish(accumulator)) : Show(status);
}

int Query::AddState(StateKind kind, const std::vector<Expr>& args) {
  std::vector<State>& states = plan.first_stage().states;
  const State state{kind, args};
  const auto index = static_cast<size_t>(std::ranges::find(states, state) - states.begin());
  if (index == states.size()) states.push_back(state);
  return static_cast<int>(index);
}

int Query::AddValueStage(const Expr& x, Sink sink) {
  const auto add = [this](const Stage& stage) {
    const auto known = std::ranges::find(plan.stages, stage);
    return known == plan.stages.end() ? plan.AddStage(stage)
                                      : static_cast<int>(known - plan.stages.begin());
  };
  Stage scan{.keys = plan.first_stage().keys, .states = {State()}};
  scan.keys.push_back(x);
  return add({.source = add(scan), .sink = sink});
}

Expr Query::AddAggregate(const Aggregate& aggregate) {
  plan.aggregates.push_back(aggregate);
  return {Op::kAggregate, aggregate.type, {}, static_cast<int>(plan.aggregates.size() - 1)};
}

Rows RowsOf(const std::vector<Column>& columns) {
  Rows rows;
  for (const Column& column : columns) {
    rows.resize(std::max(rows.size(), column.rows));
    for (size_t row = 0; row < column.rows; ++row) rows[row].push_back(column.view().ValueAt(row));
  }
  return rows;
}

Lines Show(const absl::StatusOr<Rows>& rows) {
  if (!rows.ok()) return {rows.status().ToString()};
  Lines lines;
  for (const Row& row : *rows) {
    std::string& line = lines.emplace_back();
    for (const Value& value : row) line += (&value == row.data() ? "" : "|") + ShowValue(value);
  }
  return lines;
}

}  // namespace gpuagg::engine::result_test
