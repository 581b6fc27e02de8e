#include <gtest/gtest.h>

#include "tests/server/sql/planning.h"

// Expected values are PostgreSQL 15's, but for the differences that docs/sql.md lists.
namespace gpuagg::engine {
namespace {

TEST(Typing, LiteralsTakeTheNarrowestType) {
  ExpectAll(Types,
            {
                {"2147483647, -2147483648, 2147483648", "integer, integer, bigint"},
                {"-9223372036854775808, 9223372036854775808", "bigint, numeric(19,0)"},
                {"1.50, 1e3, 'a', null, true", "numeric(3,2), numeric(4,0), text, text, boolean"},
            });
}

TEST(Typing, OperatorsResolveAsInPostgres) {
  ExpectAll(
      Types,
      {
          {"i2 + i2, i2 + i4, i4 / i8, i2 % '2'", "smallint, integer, bigint, smallint"},
          {"f4 + f4, f4 + '1', f4 + 1, f4 * n", "real, real, double precision, double precision"},
          {"n + m, n * m, n % 3, -n", "numeric(13,4), numeric(16,6), numeric(3,2), numeric(10,2)"},
          {"n / 2, i4::numeric / i8", "double precision, double precision"},
          {"d + 1, d - d, d + interval '1 day'", "date, integer, timestamp without time zone"},
          {"nullif(i4, i8), nullif(i4, 2.5), nullif(f4, 0)", "integer, numeric(10,0), real"},
          {"coalesce(i2, i8), coalesce(n, f4), case when b then n else m end",
           "bigint, real, numeric(12,4)"},
      });
}

TEST(Typing, NumericsHaveTheDigitsThatTheyNeed) {
  EXPECT_EQ(Types("n * n * n, i8 + 0.5, n::numeric(30,4)"),
            "numeric(30,6), numeric(21,1), numeric(30,4)");
  EXPECT_EQ(Types("min(n) * min(n) * min(n), sum(n) + 1"), "numeric(30,6), numeric(38,2)");
}

TEST(Typing, Functions) {
  ExpectAll(Types, {
                       {"abs(i2), floor(i4), ceil(n), round(f4)",
                        "smallint, double precision, numeric(9,0), double precision"},
                       {"round(n, 1), round(i4, -2), round(f8, 1)",
                        "numeric(10,1), numeric(11,0), double precision"},
                       {"round(f8::numeric, 1)", "numeric(38,1)"},
                       {"date_trunc('month', d), date_trunc('day', ts)",
                        "timestamp with time zone, timestamp without time zone"},
                       {"extract(year from d), extract(second from ts), date_part('hour', d)",
                        "numeric(7,0), numeric(8,6), double precision"},
                       {"length(s), split_part(s, ',', 1), date(ts)", "integer, text, date"},
                   });
}

TEST(Typing, Aggregates) {
  ExpectAll(
      Types,
      {
          {"count(*), sum(i2), sum(i4), sum(i8), sum(n)",
           "bigint, bigint, bigint, numeric(38,0), numeric(38,2)"},
          {"sum(f4), avg(i4), stddev(n)", "double precision, double precision, double precision"},
          {"min(n), max(s), min(null), bit_or(i2), every(b)",
           "numeric(10,2), text, text, smallint, boolean"},
          {"regr_count(i4, f4), corr(n, i4), median(i2)",
           "bigint, double precision, double precision"},
          {"percentile_disc(0.5) within group (order by d)", "date"},
          {"round(avg(f8)::numeric, 2), avg(i4)::numeric(10,2)", "numeric(38,2), numeric(10,2)"},
      });
}

TEST(Folding, ComputesConstants) {
  ExpectAll(
      Values,
      {
          {"7 / 2, -7 % 3, 0.06 - 0.01, 2 ^ 10", "3, -1, 0.05, 1024"},
          {"i4 + null, null::int in (1), 1 not in (2, null)", "null, null, null"},
          {"1 = any('{}'), null::int <> all('{}'), 1 = any(null)", "false, true, null"},
          {"'a b' = any('{x, a b }'), 'a,\"' = any('{\"a,\\\"\"}'), 'null' = any('{null}')",
           "true, true, null"},
          {"2 > all(array[1, 1.5]), 'ab' like any(array['x', 'a_'])", "true, true"},
          {"'a%' like 'a!%' escape '!', 'abc'::varchar(2), trim(leading 'x' from 'xax')",
           "true, ab, ax"},
          {"2 between symmetric 3 and 1, null::bool is not false, null is unknown",
           "true, true, true"},
          {"0.1::float4::numeric, (0.1::float8 + 0.2)::numeric, 1e40::float8", "0.1, 0.3, 1e+40"},
      });
}

TEST(Folding, QuotientsRoundAsNumericsAndFloatsAsFloats) {
  ExpectAll(
      Values,
      {
          {"round(5 / 2.0), (5 / 2.0)::int, round(-5 / 2.0), round(1 / 8.0, 2)", "3, 3, -3, 0.13"},
          {"round(5 / 2.0 * 1), round(coalesce(5 / 2.0, 0)), round(sqrt(6.25))", "3, 3, 3"},
          {"round(2.5::float8), 2.5::float8::int, round(5 / 2.0 * 1::float8)", "2, 2, 2"},
      });
}

TEST(Folding, RaisesUnlessConstantsRuleTheArmOut) {
  EXPECT_EQ(Values("case when false then 1/0 else 2 end, coalesce(3, 1/0), false and 1/0 = 1, true "
                   "or 1/0 = 1"),
            "2, 3, false, true");
  ExpectError(absl::StatusCode::kOutOfRange,
              {
                  {"select case when b then ^1/0 end from t", "division by zero"},
                  {"select ^1/0 = 1 and false from t", "division by zero"},
                  {"select sum(null + ^1/0) from t where false", "division by zero"},
                  {"select 1 from t group by ^2147483647 + 1", "integer out of range"},
              });
  ExpectError(absl::StatusCode::kInvalidArgument,
              {
                  {"select case when false then ^'x'::int end from t",
                   "invalid input syntax for type integer: \"x\""},
              });
}

TEST(Folding, NeverApproximatesAWideLiteral) {
  EXPECT_EQ(PlanFor("select i4 + 1e40 from t").status().code(), absl::StatusCode::kOutOfRange);
  EXPECT_EQ(Filters("f8 * 1e40 < 1e300"), "(< (* f8 1e+40:float8) 1e+300:float8)");
}

std::string AfterNewYear(const std::string& interval) {
  return Values("timestamp '2024-01-01' + " + interval);
}

TEST(Intervals, ReadTheUsualSpellings) {
  ExpectAll(AfterNewYear, {
                              {"interval '1' year", "2025-01-01 00:00:00"},
                              {"interval '90' day", "2024-03-31 00:00:00"},
                              {"interval '1.5' day", "2024-01-02 00:00:00"},
                              {"interval '1:30' minute to second", "2024-01-01 00:01:30"},
                              {"interval '10'", "2024-01-01 00:00:10"},
                              {"'1 year 2 mons -3 days +04:05:06.7'", "2025-02-26 04:05:06.7"},
                              {"interval '@ 1 Hour 30min ago'", "2023-12-31 22:30:00"},
                              {"interval '1 2:03'", "2024-01-02 02:03:00"},
                              {"interval '-1-2'", "2022-11-01 00:00:00"},
                              {"interval '1.5 weeks'", "2024-01-11 12:00:00"},
                              {"interval '1.7 years'", "2025-09-01 00:00:00"},
                              {"interval 'P1Y2M3DT4H5M'", "2025-03-04 04:05:00"},
                              {"2.5 * interval '1 month'", "2024-03-16 00:00:00"},
                              {"interval '1 day' / 7", "2024-01-01 03:25:42.857143"},
                              {"(interval '1 day' - '2 hours')", "2024-01-01 22:00:00"},
                              {"-interval '1 day'", "2023-12-31 00:00:00"},
                              {"null::interval", "null"},
                          });
  EXPECT_EQ(Values("date '2024-03-31' - interval '1 month 1 day'"), "2024-02-28 00:00:00");
}

TEST(Intervals, RefuseBadText) {
  for (const std::string text :
       {"", "x", "1 day 1 day", "1 quarter", "1:60", "1..2", "P", "1-12", "P1H30M", "PT1D"}) {
    EXPECT_EQ(AfterNewYear("'" + text + "'"),
              "INVALID_ARGUMENT at 33: invalid input syntax for type interval: \"" + text + "\"");
  }
  EXPECT_EQ(AfterNewYear("'2147483648 days'"),
            "OUT_OF_RANGE at 33: interval field value out of range: \"2147483648 days\"");
}

}  // namespace
}  // namespace gpuagg::engine
