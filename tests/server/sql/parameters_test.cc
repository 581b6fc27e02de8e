#include <gtest/gtest.h>

#include "tests/server/sql/planning.h"

namespace gpuagg::engine {
namespace {

// Structural ones are starred.
std::string Inferred(const std::string& sql) {
  const absl::StatusOr<Plan> plan = PlanFor(sql);
  if (!plan.ok()) return ErrorText(plan.status());
  std::vector<std::string> names;
  for (const DataType type : plan->parameter_types) names.push_back(TypeName(type));
  for (const int index : plan->structural_parameters) names[index] += "*";
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

Parameter Text(const std::string& value) { return {.value = value}; }

TEST(Parameters, AreInferredFromTheirFirstUse) {
  ExpectAll(
      Inferred,
      {
          {"select $4 from t where i2 > $1 and f4 = $2 and $3", "smallint, real, boolean, text"},
          {"select avg(i4) * $1 from t where n < $2 and d - $3 > 0",
           "numeric(0,0), numeric(0,0), date"},
          {"select i4 + $1 from t where i8 = $1 group by i4 + $1", "integer"},
          {"select 1 from t where $1 between i4 and n and i8 in ($2, 1.5)",
           "integer, numeric(0,0)"},
          {"select 1 from t where $1 is null or d = $1", "date"},
          {"select percentile_cont($1) within group (order by n) from t limit $2 offset $3",
           "double precision, bigint, bigint"},
          {"select round(n, $1), date_trunc($2, ts) from t where i4 = any($3)",
           "integer*, text*, text*"},
          {"select ts + $1, d - $2 * interval '1 day', $3::date + 1 from t",
           "text*, double precision*, date"},
          {"select $2 from t",
           "INVALID_ARGUMENT at 0: could not determine data type of parameter $1"},
          {"select $0 from t", "INVALID_ARGUMENT at 8: there is no parameter $0"},
          {"select $65536 from t", "INVALID_ARGUMENT at 8: there is no parameter $65536"},
      });
}

TEST(Parameters, KeepADeclaredType) {
  EXPECT_EQ(Filters("i4 > $1", {{{TypeId::kFloat8}}}), "(> i4::float8 $1)");
  EXPECT_EQ(Filters("i8 > $1", {{DataType::Numeric(2, 1)}}), "(> i8 $1)");
  EXPECT_EQ(Filters("n > $1", {{DataType::Numeric(30, 1)}}), "(> n $1)");
  EXPECT_EQ(Filters("s = $1", {{{TypeId::kInt4}}}),
            "INVALID_ARGUMENT at 25: operator does not exist: text = integer");
}

TEST(Parameters, StructuralOnesArePlannedAsLiterals) {
  EXPECT_EQ(Filters("i4 = any($1)", {Text("{2,1}")}), "(in i4 1 2)");
  EXPECT_EQ(Filters("s <> all($1::text[])", {Text("{a,b}")}), "(not (in s 'a' 'b'))");
  EXPECT_EQ(Filters("i4 = any($1)", {{.value = Value()}}), "false");
  EXPECT_EQ(Filters("round(m, $1) is null", {Text("2")}), "(is_null (round#2 m))");
  EXPECT_EQ(Filters("round(m, $1 + 1) is null", {{{TypeId::kInt4}, Int128{2}}}),
            "(is_null (round#3 m))");
  EXPECT_EQ(Filters("date_trunc($1, ts) = ts", {Text("DAY")}), "(= (trunc#5 ts) ts)");
  EXPECT_EQ(Filters("ts - $1 * interval '1 year' > ts + $2", {Text("2"), Text("1 s")}),
            "(> (add_months ts -24:int8) (add_micros ts 1000000:int8))");
  EXPECT_EQ(Filters("i4 = any($1)", {Text("1,2")}),
            "INVALID_ARGUMENT at 32: malformed array literal: \"1,2\"");
}

TEST(Parameters, APlanWithoutTheirValuesStillNamesItsColumns) {
  EXPECT_EQ(PlanFor("select count(*) from t where i4 = any($1) and ts + $2 > $3")->columns,
            (std::vector{2, 9}));
}

}  // namespace
}  // namespace gpuagg::engine
