// The table of functions, as SQL meets it. The expected types and SQLSTATEs are PostgreSQL 15's.

#include "server/scalar/functions.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "server/base/status.h"
#include "server/sql/planner.h"
#include "tests/support/data_types.h"

namespace gpuagg::engine {
namespace {

// The type of a selected expression, or the SQLSTATE of its error.
std::string Outcome(const std::string& expression) {
  const Schema schema = {{"i2", kInt2},   {"i8", kInt8},
                         {"f4", kFloat4}, {"n", DataType::Numeric(10, 2)},
                         {"d", kDate},    {"s", kText}};
  const absl::StatusOr<Plan> plan = PlanStatement({"select " + expression + " from t", schema}, {});
  return plan.ok() ? TypeName(plan->outputs[0].expr.type) : SqlStateOf(plan.status());
}

void ExpectOutcomes(std::initializer_list<std::pair<const char*, const char*>> examples) {
  for (const auto& [expression, expected] : examples)
    EXPECT_EQ(Outcome(expression), expected) << expression;
}

TEST(Functions, ChooseAnExactOverloadOrElseAPreferredOne) {
  ExpectOutcomes({
      {"abs(i2)", "smallint"},
      {"abs(f4)", "real"},
      {"abs(n)", "numeric(10,2)"},
      {"abs('1')", "double precision"},
      {"floor(i8)", "double precision"},
      {"ceiling(f4)", "double precision"},
      {"floor(n)", "numeric(9,0)"},
      {"round(power(i8, n), 2)", "numeric(38,2)"},
      {"round(power(f4, n))", "double precision"},
      {"round(power(i8, i2))", "double precision"},
      {"substr(s, i2, '1')", "text"},
      {"char_length(null)", "integer"},
      {"sign(n)", "numeric(1,0)"},
      {"trunc(i8)", "double precision"},
      {"trunc(f4, 1)", "42883"},
      {"i2 & i8", "bigint"},
      {"i2 << 3", "smallint"},
      {"i2 << i8", "42883"},
      {"'1' & '1'", "42725"},
      {"i2 || d", "42883"},
      {"greatest(i2, n)", "numeric(10,2)"},
      {"least(i2, d)", "42804"},
      {"i2 collate \"C\"", "42804"},
      {"(i2, s) < (1, 'a', 2)", "42601"},
  });
}

TEST(Functions, ThatSqlCannotCallAreNotFound) {
  for (const char* name : {"add_days", "numeric_word", "+", ""})
    EXPECT_EQ(FunctionNamed(name), nullptr) << name;
  EXPECT_EQ(FunctionNamed("pow"), &FunctionOf(Op::kPower));
  EXPECT_STREQ(DisplayName(Op::kTrim, static_cast<int>(TrimSide::kTrailing)), "rtrim");
}

TEST(SqlStates, OfCallsThatFitNoOverload) {
  for (const char* call :
       {"no_such_function(1)", "abs()", "abs(s)", "abs(1, 2)", "substr(s)", "substr(s, i8)",
        "round(n, 1, 1)", "mod(1)", "mod(f4, 2)", "btrim(s, s, s)", "date_trunc('day')",
        "date_part('day', 1)", "date(d, d)", "pg_catalog.substring(s)"}) {
    EXPECT_EQ(Outcome(call), "42883") << call;
  }
  EXPECT_EQ(Outcome("date_part('day', null)"), "42725");
}

TEST(SqlStates, OfArithmetic) {
  ExpectOutcomes({
      {"1 / 0", "22012"},
      {"1.5 % 0", "22012"},
      {"1::float8 / 0", "22012"},
      {"2147483647 + 1", "22003"},
      {"40000::int2", "22003"},
      {"100::numeric(3,1)", "22003"},
      {"1e300::float8 * 1e300::float8", "22003"},
      {"'infinity'::float8::numeric(9,2)", "22003"},
      {"sqrt(-1)", "2201F"},
      {"sqrt(-1.0)", "2201F"},
      {"power(0, -1)", "2201F"},
      {"ln(0)", "2201E"},
      {"log(-1.0)", "2201E"},
      {"log(1, 2)", "22012"},
      {"width_bucket('nan', 0, 1, 2)", "2201G"},
      {"power(-1.0, 0.5)", "2201F"},
      {"date '2000-01-01' + 2147483647", "22008"},
      {"date 'infinity' - date '2000-01-01'", "22008"},
      {"date '300000-01-01'::timestamp", "22008"},
      {"timestamp '2000-01-01' + interval '300000 years'", "22008"},
  });
}

TEST(SqlStates, OfText) {
  ExpectOutcomes({
      {"'x'::int", "22P02"},
      {"'x'::bool", "22P02"},
      {"'x'::numeric", "22P02"},
      {"'1e999'::float8", "22003"},
      {"'x'::date", "22007"},
      {"'2023-02-29'::date", "22008"},
      {"'2000-01-01 00:00+16'::timestamptz", "22009"},
      {"'ab' like 'a\\'", "22025"},
      {"'a' like 'a' escape 'ab'", "22025"},
      {"substr('a', 1, -1)", "22011"},
      {"split_part('a', ',', 0)", "22023"},
      {"date_part('x', d)", "22023"},
      {"extract(hour from d)", "0A000"},
  });
}

}  // namespace
}  // namespace gpuagg::engine
