#include <gtest/gtest.h>

#include "tests/server/sql/plan_text.h"
#include "tests/server/sql/planning.h"

namespace gpuagg::engine {
namespace {

std::string NamesIn(const std::string& sql, const Schema& schema) {
  const absl::StatusOr<Plan> plan = PlanFor(sql, {}, schema);
  if (!plan.ok()) return ErrorText(plan.status());
  std::string names;
  for (const Output& output : plan->outputs) names += (names.empty() ? "" : " ") + output.name;
  return names;
}

std::string Names(const std::string& sql) { return NamesIn(sql, TestSchema()); }

TEST(Names, OutputsAreNamedAsInPostgres) {
  ExpectAll(
      Names,
      {
          {"select i4, t.s, i4 as \"A b\", i4 + 1, true from t", "i4 s A b ?column? ?column?"},
          {"select count(*), sum(i4)::int, 1::int, date '2024-01-01' from t",
           "count sum int4 date"},
          {"select trim(s), extract(year from d), nullif(1, 2), coalesce(b) from t",
           "btrim extract nullif coalesce"},
          {"select case when b then 1 end, case when b then 1 else i4 end from t", "case i4"},
          {"select x.*, flag from t x(flag)", "flag i2 i4 i8 f4 f8 n m d ts tz s u flag"},
          {"select db.t.i4, t.s from db.t", "i4 s"},
      });
}

TEST(Names, GroupByPrefersAColumnAndOrderByAnOutput) {
  ExpectShapes({
      {"select 1 as s from t group by s", "keys s select 1"},
      {"select lower(s) as k from t group by k", "keys (lower s) select k0"},
      {"select u as s from t group by s, u order by s", "keys s; u select k1 order k1"},
      {"select u as s from t group by s, u order by t.s", "keys s; u select k1 order k0"},
      {"select s a, s a from t group by a", "keys s select k0; k0"},
  });
}

TEST(Names, CaseIsIgnoredOnlyWithoutAnExactMatch) {
  const std::string long_name(70, 'q');
  const Schema schema = {{"Region", {}}, {"x", {}},  {"X", {}},
                         {"Ab", {}},     {"aB", {}}, {long_name, {}}};
  EXPECT_EQ(NamesIn("select region, x, \"X\", \"aB\" from t", schema), "Region x X aB");
  EXPECT_EQ(NamesIn("select " + long_name + " from t", schema), long_name);
  EXPECT_EQ(NamesIn("select ab from t", schema),
            "INVALID_ARGUMENT at 8: column reference \"ab\" is ambiguous");
  EXPECT_EQ(PlanText(*PlanFor("select x \"K\", region from t group by k, 2 order by REGION, k", {},
                              schema),
                     schema),
            "keys x; Region select k0; k1 order k1; k0");
}

}  // namespace
}  // namespace gpuagg::engine
