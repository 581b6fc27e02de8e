#include "tests/server/sql/planning.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/scalar/value_text.h"
#include "tests/server/sql/plan_contract.h"
#include "tests/server/sql/plan_text.h"

namespace gpuagg::engine {
namespace {

std::string DescribeOutputs(const std::string& expressions, std::string (*describe)(const Expr&)) {
  const absl::StatusOr<Plan> plan = PlanFor("select " + expressions + " from t");
  if (!plan.ok()) return ErrorText(plan.status());
  std::string text;
  for (const Output& output : plan->outputs) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", describe(output.expr));
  }
  return text;
}

}  // namespace

const Schema& TestSchema() {
  static const auto* const schema = new Schema{
      {"b", {TypeId::kBool}},          {"i2", {TypeId::kInt2}},        {"i4", {TypeId::kInt4}},
      {"i8", {TypeId::kInt8}},         {"f4", {TypeId::kFloat4}},      {"f8", {TypeId::kFloat8}},
      {"n", DataType::Numeric(10, 2)}, {"m", DataType::Numeric(6, 4)}, {"d", {TypeId::kDate}},
      {"ts", {TypeId::kTimestamp}},    {"tz", {TypeId::kTimestampTz}}, {"s", {TypeId::kText}},
      {"u", {TypeId::kText}}};
  return *schema;
}

absl::StatusOr<Plan> PlanFor(const std::string& sql, const std::vector<Parameter>& parameters,
                             const Schema& schema, const Limits& limits) {
  absl::StatusOr<Plan> plan = PlanStatement({sql, schema, parameters}, limits);
  if (plan.ok()) {
    EXPECT_EQ(BrokenPromise(*plan, schema), "") << sql;
  }
  return plan;
}

std::string ErrorText(const absl::Status& status) {
  return absl::StrCat(absl::StatusCodeToString(status.code()), " at ", SqlPositionOf(status), ": ",
                      status.message());
}

std::string Shape(const std::string& sql, const std::vector<Parameter>& parameters) {
  const absl::StatusOr<Plan> plan = PlanFor(sql, parameters);
  return plan.ok() ? PlanText(*plan, TestSchema()) : ErrorText(plan.status());
}

std::string Filters(const std::string& condition, const std::vector<Parameter>& parameters) {
  const absl::StatusOr<Plan> plan = PlanFor("select 1 from t where " + condition, parameters);
  if (!plan.ok()) return ErrorText(plan.status());
  Plan filters = {.columns = plan->columns};
  filters.first_stage().filters = plan->first_stage().filters;
  return PlanText(filters, TestSchema()).erase(0, sizeof "where");
}

std::string Types(const std::string& expressions) {
  return DescribeOutputs(expressions, [](const Expr& expr) { return TypeName(expr.type); });
}

std::string Values(const std::string& expressions) {
  return DescribeOutputs(expressions, [](const Expr& expr) -> std::string {
    if (expr.op != Op::kConstant) return "not a constant";
    return IsNull(expr.value) ? "null" : FormatValue(expr.value, expr.type);
  });
}

void ExpectAll(std::string (*actual)(const std::string&), std::initializer_list<Example> examples) {
  for (const auto& [input, expected] : examples) EXPECT_EQ(actual(input), expected) << input;
}

void ExpectShapes(std::initializer_list<Example> examples) {
  ExpectAll([](const std::string& sql) { return Shape(sql); }, examples);
}

void ExpectFilters(std::initializer_list<Example> examples) {
  ExpectAll([](const std::string& condition) { return Filters(condition); }, examples);
}

void ExpectError(absl::StatusCode code, std::initializer_list<Example> examples) {
  for (const auto& [marked, message] : examples) {
    const size_t mark = marked.find('^');
    const absl::Status expected = WithSqlPosition({code, message}, static_cast<int>(mark) + 1);
    EXPECT_EQ(Shape(std::string(marked).erase(mark, 1)), ErrorText(expected)) << marked;
  }
}

}  // namespace gpuagg::engine
