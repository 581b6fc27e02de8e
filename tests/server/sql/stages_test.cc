// The stages that the planner makes, and how it reads EXPLAIN.

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "tests/server/sql/planning.h"

namespace gpuagg::engine {
namespace {

// Each stage as "source>sink", and after a bar the stage of each aggregate.
std::string Stages(const std::string& sql) {
  constexpr const char* kSinks[] = {"aggregate", "rows", "top-n", "sort", "quantiles", "modes"};
  const absl::StatusOr<Plan> plan = PlanFor(sql);
  if (!plan.ok()) return ErrorText(plan.status());
  std::string text;
  size_t scans = 0;
  for (const Stage& stage : plan->stages) {
    const bool is_scan = stage.source == Stage::kInput;
    scans += is_scan ? 1 : 0;
    absl::StrAppend(&text, is_scan ? "input" : absl::StrCat(stage.source), ">",
                    kSinks[static_cast<int>(stage.sink)], " ");
  }
  EXPECT_EQ(plan->scan_count, scans) << sql;
  text += "|";
  for (const Aggregate& aggregate : plan->aggregates) absl::StrAppend(&text, " ", aggregate.stage);
  return text;
}

// Each grouping set as a digit for each key, and then any set that it is rolled up from.
std::string Sets(const std::string& sql) {
  const absl::StatusOr<Plan> plan = PlanFor(sql);
  if (!plan.ok()) return ErrorText(plan.status());
  std::string text;
  for (const GroupingSet& set : plan->grouping_sets) {
    text += text.empty() ? "(" : " (";
    for (const bool has_key : set.keys) text += has_key ? '1' : '0';
    absl::StrAppend(&text, ")", set.source < 0 ? "" : absl::StrCat("<", set.source));
  }
  return text;
}

std::string ExplainOf(const std::string& prefix) {
  constexpr const char* kModes[] = {"no", "plan", "analyze"};
  const absl::StatusOr<Plan> plan = PlanFor(prefix + " select sum(i4) from t");
  if (plan.ok()) return kModes[static_cast<int>(plan->explain)];
  return absl::StrCat(SqlStateOf(plan.status()), " ", ErrorText(plan.status()));
}

TEST(GroupingSets, AreScannedUnlessTheyCanBeRolledUp) {
  ExpectAll(Sets, {
                      {"select sum(i4) from t group by rollup(s, d)", "(11) (10)<0 (00)<1"},
                      {"select sum(i4) from t group by grouping sets (s, d, s, ())",
                       "(10) (01) (10)<0 (00)<2"},
                      {"select sum(distinct i4) from t group by rollup(s, d)", "(11) (10) (00)"},
                      {"select sum(i4) from t group by distinct s, rollup(s)", ""},
                  });
}

TEST(Stages, OfTheValuesOfOneScan) {
  EXPECT_EQ(
      Stages(
          "select count(distinct i4), sum(distinct i4), mode() within group (order by i4) from t"),
      "input>aggregate input>aggregate 1>aggregate 1>modes 0>rows | 2 2 3");
}

TEST(Stages, OfAGroupingAndOfASelection) {
  ExpectAll(Stages, {
                        {"select sum(i4) from t", "input>aggregate 0>rows | 0"},
                        {"select s, sum(i4) from t group by s having count(*) > 1",
                         "input>aggregate 0>rows | 0 0"},
                        {"select distinct s from t", "input>aggregate 0>rows |"},
                        {"select s from t where b", "input>rows 0>rows | 0"},
                        {"select s from t limit 3", "input>rows 0>rows | 0"},
                    });
}

TEST(Stages, OrderByIsASortOrWithALimitATopN) {
  ExpectAll(
      Stages,
      {
          {"select s from t order by s", "input>rows 0>sort | 0"},
          {"select s from t order by s limit 3", "input>rows 0>top-n | 0"},
          {"select s from t order by s limit $1", "input>rows 0>top-n | 0"},
          {"select s from t order by s limit all offset 3", "input>rows 0>sort | 0"},
          {"select s from t group by s order by count(*)", "input>aggregate 0>sort | 0"},
          {"select s from t group by s order by count(*) limit 3", "input>aggregate 0>top-n | 0"},
          {"select 1, s from t order by 1 limit 3", "input>rows 0>rows | 0"},
      });
}

TEST(Stages, ADistinctCountOrAPercentileAddsAScanAndAStageThatReadsIt) {
  ExpectAll(Stages, {
                        {"select count(distinct s) from t",
                         "input>aggregate input>aggregate 1>aggregate 0>rows | 2"},
                        {"select median(f8) from t group by s order by 1 limit 1",
                         "input>aggregate input>aggregate 1>quantiles 0>top-n | 2"},
                        {"select median(f8), percentile_disc(0.9) within group (order by f8), "
                         "count(distinct f8) from t",
                         "input>aggregate input>aggregate 1>quantiles 1>aggregate 0>rows | 2 2 3"},
                        // The second scan goes in before the stage that reads the first.
                        {"select count(distinct s), sum(i4), median(f8) from t",
                         "input>aggregate input>aggregate input>aggregate 1>aggregate 2>quantiles "
                         "0>rows | 3 0 4"},
                    });
}

TEST(Explain, ReadsItsOptionsAsPostgreSqlDoes) {
  ExpectAll(
      ExplainOf,
      {
          {"", "no"},
          {"explain", "plan"},
          {"explain analyze", "analyze"},
          {"EXPLAIN ANALYSE", "analyze"},
          {"explain (analyze)", "analyze"},
          {"explain (analyze 'ON')", "analyze"},
          {"explain (analyze 1)", "analyze"},
          {"explain (analyze false)", "plan"},
          {"explain (analyze 0)", "plan"},
          {"explain (analyze, analyze off)", "plan"},
          {"explain (analyze 2)", "42601 INVALID_ARGUMENT at 10: analyze requires a Boolean value"},
          {"explain (analyze 1.0)",
           "42601 INVALID_ARGUMENT at 10: analyze requires a Boolean value"},
          {"explain (fast)", "42601 INVALID_ARGUMENT at 10: unrecognized EXPLAIN option \"fast\""},
          {"explain verbose", "0A000 UNIMPLEMENTED at 9: EXPLAIN VERBOSE is not supported"},
          {"explain (analyze, format json)",
           "0A000 UNIMPLEMENTED at 19: EXPLAIN FORMAT is not supported"},
          {"explain explain", "42601 INVALID_ARGUMENT at 9: syntax error at or near \"explain\""},
      });
}

TEST(Explain, FailsWhereItsStatementWould) {
  ExpectError(absl::StatusCode::kInvalidArgument,
              {{"explain select ^z from t", "column \"z\" does not exist"}});
  ExpectError(absl::StatusCode::kUnimplemented,
              {{"^explain delete from t", "EXPLAIN of anything but a SELECT is not supported"},
               {"explain select 1 from t; ^select 1", "more than one statement is not supported"}});
}

TEST(Explain, GivesOneTextColumnAndCountsRowsOnlyToAnalyze) {
  EXPECT_EQ(PlanFor("explain select i4, s from t")->result_schema,
            (Schema{{"QUERY PLAN", {TypeId::kText}}}));
  EXPECT_EQ(TableNameOf("explain analyze select 1 from a.b", {}).value(), "a.b");
  ExpectShapes({
      {"explain select max(s) from t", Shape("select max(s) from t")},
      {"explain analyze select max(s) from t",
       "states count(s); max(s); count() aggregates state(0,1) select a0"},
      {"explain analyze select count(*) from t", Shape("select count(*) from t")},
  });
}

}  // namespace
}  // namespace gpuagg::engine
