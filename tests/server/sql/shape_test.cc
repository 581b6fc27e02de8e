#include <gtest/gtest.h>

#include "tests/server/sql/planning.h"

namespace gpuagg::engine {
namespace {

TEST(Shape, ListsOnlyTheColumnsThatAreRead) {
  const absl::StatusOr<Plan> plan =
      PlanFor("select max(s), case when false then sum(f8) end from sales.csv where i4 > 0");
  ASSERT_TRUE(plan.ok());
  EXPECT_EQ(plan->table, "sales.csv");
  EXPECT_EQ(plan->columns, (std::vector{2, 11}));
}

TEST(Shape, AggregatesShareStates) {
  ExpectShapes({
      {"select sum(i4), avg(i4), var_pop(i4), count(i4), sum(i4) from t",
       "states count(i4); sum(i4); products(i4,i4) aggregates sum(0,1); avg(0,1); var_pop(0,1,2); "
       "count(0) select a0; a1; a2; a3; a0"},
      {"select count(*), count(1), sum(2), count(null) from t",
       "states count(); sum(2); count(null) aggregates count(0); sum(0,1); count(2) select a0; a0; "
       "a1; a2"},
      {"select min(distinct s), bool_or(b) filter (where i4 > 0) from t",
       "states count(s); min(s); count(b) if (> i4 0); or(b) if (> i4 0) aggregates state(0,1); "
       "state(2,3) select a0; a1"},
      {"select sum(i8::numeric) from t", "states count(i8); sum(i8) aggregates sum(0,1) select a0"},
  });
}

TEST(Shape, StatisticsTakeYThenXAndSkipEitherNull) {
  ExpectShapes({
      {"select regr_slope(n, i4) from t",
       "states count(i4,n); sum(i4) if (not (is_null n)); sum(n) if (not (is_null i4)); "
       "products(i4,n); products(i4,i4) if (not (is_null n)) aggregates slope(0,1,2,3,4) select "
       "a0"},
      {"select regr_avgy(i4, f8) from t",
       "states count(f8,i4::float8); sum(i4::float8) if (not (is_null f8)) aggregates avg(0,1) "
       "select a0"},
      {"select regr_avgx(1 / i4, i2) filter (where b) from t",
       "states count(i2,(/ 1 i4)) if b; sum(i2) if (and (coalesce b false) (not (is_null (/ 1 "
       "i4)))) aggregates avg(0,1) select a0"},
  });
}

TEST(Shape, DistinctCountsAndPercentilesShareScans) {
  ExpectShapes({
      {"select count(distinct f8), median(f8), percentile_disc(0.9) within group (order by f8 "
       "desc) from t where b group by s",
       "where b keys s scan where b; (not (is_null f8)) keys s; f8 states count() aggregates "
       "distinct(scan 1); cont(scan 1,0.5:float8); disc(scan 1,0.9:float8,desc) select a0; a1; a2"},
      {"select count(distinct i4) filter (where b), median(i4) from t",
       "scan where b; (not (is_null i4)) keys i4 states count() scan where (not (is_null "
       "i4::float8)) keys i4::float8 states count() aggregates distinct(scan 1); cont(scan "
       "2,0.5:float8) select a0; a1"},
  });
}

TEST(Shape, KeysMatchFromTheTopDown) {
  ExpectShapes({
      {"select i4 + i2, i4, (i4 + i2) * 2 from t group by i4, i4 + i2, t.i4",
       "keys i4; (+ i4 i2) select k1; k0; (* k1 2)"},
      {"select i4::numeric / 2 from t group by i4::numeric",
       "keys i4::numeric(10,0) select (/ k0 2:numeric(1,0))::float8"},
      {"select s, u from t group by (s, u)", "keys s; u select k0; k1"},
      {"select d::text from t group by 1", "keys d select k0::text order k0::text"},
      {"select 'a', s from t group by 1, 2", "keys s select 'a'; k0"},
      {"select 'a' from t group by 1", "keys 0 select 'a'"},
      {"select 1 from t having count(*) > 0",
       "states count() aggregates count(0) having (> a0 0:int8) select 1"},
  });
}

TEST(Shape, AnAverageOfIntegersRoundsHalvesAway) {
  ExpectShapes({
      {"select round(avg(i4)), avg(i4)::int from t",
       "states count(i4); sum(i4) aggregates avg(0,1) select (round a0); a0::int4"},
      {"select round(avg(f8)), avg(f8)::int from t",
       "states count(f8); sum(f8) aggregates avg(0,1) select (round_even a0); a0::int4"},
  });
}

TEST(Shape, ASelectionGroupsByRow) {
  ExpectShapes({
      {"select i4 + 1, 2 from t order by s desc, 2, 1 nulls first limit 1.5 offset 3",
       "keys row states count((+ i4 1)); min((+ i4 1)); count(s); min(s) aggregates state(0,1); "
       "state(2,3) select a0; 2 order a1 desc nulls first; a0 nulls first offset 3:int8 limit "
       "2:int8"},
      {"select s like u from t limit all",
       "keys row states count(s); min(s); count(u); min(u) aggregates state(0,1); state(2,3) "
       "select (like a0 a1 '\\')"},
      {"select case when b then (1 / f8)::text end from t",
       "keys row states count(b); min(b); count(f8); min(f8) aggregates state(0,1); state(2,3) "
       "select (case a0 (/ 1:float8 a1)::text null)"},
  });
  EXPECT_TRUE(PlanFor("select 1 from t")->selects_rows());
  EXPECT_FALSE(PlanFor("select 1 from t having true")->selects_rows());
}

TEST(Shape, DistinctGroupsWhereItCan) {
  ExpectShapes({
      {"select distinct s, i4 + 1 from t order by i4 + 1",
       "keys s; (+ i4 1) select k0; k1 order k1"},
      {"select distinct count(*) from t group by s",
       "keys s states count() aggregates count(0) select distinct a0"},
      {"select distinct sqrt(n) > 1 from t",
       "keys row states count(n); min(n) aggregates state(0,1) select distinct (> (sqrt "
       "a0::numeric) 1:numeric(1,0))"},
  });
  std::string widest = "select distinct i8";
  for (int key = 1; key < 111; ++key) widest += ", i8 / " + std::to_string(key + 1);
  EXPECT_EQ(PlanFor(widest + " from t")->first_stage().keys.size(), 111);
  const absl::StatusOr<Plan> wider = PlanFor(widest + ", f8 from t");
  EXPECT_TRUE(wider->selects_rows() && wider->last_stage().distinct);
}

}  // namespace
}  // namespace gpuagg::engine
