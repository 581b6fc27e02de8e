#include <gtest/gtest.h>

#include "tests/server/sql/planning.h"

namespace gpuagg::engine {
namespace {

using enum absl::StatusCode;

TEST(Errors, OfNames) {
  ExpectError(
      kInvalidArgument,
      {
          {"select sum(^nosuch) from t", "column \"nosuch\" does not exist"},
          {"select ^t.z from t", "column t.z does not exist"},
          {"select ^y.* from t", "missing FROM-clause entry for table \"y\""},
          {"select ^t.i4 from t x", "invalid reference to FROM-clause entry for table \"t\""},
          {"select i4 a from t order by ^a + 1", "column \"a\" does not exist"},
          {"select i4 a, i8 a from t order by ^a", "ORDER BY \"a\" is ambiguous"},
          {"select i4 from t group by ^2", "GROUP BY position 2 is not in select list"},
          {"select i4 from t order by ^'a'", "non-integer constant in ORDER BY"},
          {"select distinct i4 from t order by ^i8",
           "for SELECT DISTINCT, ORDER BY expressions must appear in select list"},
      });
}

TEST(Errors, OfGrouping) {
  const std::string rest =
      "\" must appear in the GROUP BY clause or be used in an aggregate function";
  ExpectError(
      kInvalidArgument,
      {
          {"select ^i4, sum(i8) from t", "column \"t.i4" + rest},
          {"select (i4 + 1) * ^i4 from t x group by i4 + 1", "column \"x.i4" + rest},
          {"select ^* from t group by b", "column \"t.i2" + rest},
          {"select 1 from t having false and ^b", "column \"t.b" + rest},
          {"select ^i4 from t order by count(*)", "column \"t.i4" + rest},
          {"select sum(^sum(i4)) from t", "aggregate function calls cannot be nested"},
          {"select 1 from t where ^sum(i4) > 1", "aggregate functions are not allowed in WHERE"},
          {"select 1 + ^sum(i4) from t group by 1",
           "aggregate functions are not allowed in GROUP BY"},
          {"select count(*) filter (where ^bool_or(b)) from t",
           "aggregate functions are not allowed in FILTER"},
          {"select 1 from t limit 1 + ^i4", "argument of LIMIT must not contain variables"},
          {"select 1 from t offset ^-1", "OFFSET must not be negative"},
      });
}

TEST(Errors, OfTypes) {
  ExpectError(
      kInvalidArgument,
      {
          {"select 1 from t where ^i4 + 1",
           "argument of WHERE must be type boolean, not type integer"},
          {"select b and ^coalesce(null, 1) from t",
           "argument of AND must be type boolean, not type integer"},
          {"select s ^= 1 from t", "operator does not exist: text = integer"},
          {"select f8 ^% 2 from t", "operator does not exist: double precision % integer"},
          {"select d ^+ i8 from t", "operator does not exist: date + bigint"},
          {"select d ^+ $1 from t", "operator is not unique: date + unknown"},
          {"select i4 ^like 'a' from t", "operator does not exist: integer ~~ unknown"},
          {"select i4 ^= any(i4) from t", "op ANY/ALL (array) requires array on right side"},
          {"select i4 = ^'1.5' from t", "invalid input syntax for type integer: \"1.5\""},
          {"select case when b then ^1 else s end from t",
           "CASE types text and integer cannot be matched"},
          {"select d^::int from t", "cannot cast type date to integer"},
          {"select ^sum(s) from t", "function sum(text) does not exist"},
          {"select ^min(b) from t", "function min(boolean) does not exist"},
          {"select ^sum(null) from t", "function sum(unknown) is not unique"},
          {"select ^count() from t",
           "count(*) must be used to call a parameterless aggregate function"},
          {"select ^abs(i4) filter (where b) from t",
           "FILTER specified, but abs is not an aggregate function"},
          {"select ^percentile_cont(0.5, i4) from t",
           "WITHIN GROUP is required for ordered-set aggregate percentile_cont"},
          {"select ^percentile_disc() within group (order by f8, i4) from t",
           "function percentile_disc(double precision, integer) does not exist"},
          {"select extract(^hour from d) from t", "unit \"hour\" not supported for type date"},
          {"select date_trunc(^'dow', ts) from t",
           "unit \"dow\" not recognized for type timestamp without time zone"},
      });
}

TEST(Errors, NameWhatIsNotSupported) {
  const Example examples[] = {
      {"^delete from t", "DELETE"},
      {"select 1 from t; /* */ ^select 2 from t", "more than one statement"},
      {"with ^recursive x as (select 1 from t) select 1 from x", "WITH RECURSIVE"},
      {"select 1 from t ^intersect select 1 from t", "INTERSECT"},
      {"select 1 from t ^except select 1 from t", "EXCEPT"},
      {"select 1 from t ^full join t u on true", "FULL JOIN"},
      {"select 1 from t, ^lateral (select 1) x", "LATERAL"},
      {"select 1 ^from t, generate_series(1, 2)", "a function in FROM"},
      {"^select 1", "a SELECT that reads no table"},
      {"select ^distinct on (s) s from t", "DISTINCT ON"},
      {"select 1 from t order by 1 fetch first row with ^ties", "WITH TIES"},
      {"select 1 from t where i4 ^> all (select i4 from t)",
       "a subquery that is neither a value nor after IN or EXISTS"},
      {"select ^stddev(distinct i4) from t", "stddev(DISTINCT ...)"},
      {"select ^percentile_cont(array[0.5]) within group (order by f8) = '{1}' from t",
       "an array of percentiles inside an expression"},
      {"select ^percentile_cont(array[0.5]) within group (order by f8) from t order by 1",
       "ordering by an array of percentiles"},
      {"select (^percentile_cont(array[0.5]) within group (order by f8))[1:1] from t",
       "a subscript or field selection"},
      {"select ^string_agg(s, ',') from t", "function string_agg"},
      {"select ^current_time from t", "CURRENT_TIME"},
      {"select s ^@@ u from t", "operator @@"},
      {"select 1::^money from t", "type money"},
      {"select ^avg(distinct ts - ts) from t", "avg(DISTINCT interval)"},
      {"select round(n, ^39) from t", "rounding to more than 38 places"},
      {"select s ^collate \"en_US\" from t", "collation \"en_US\""},
      {"select 1 from t where (s, u) < ^s", "comparing a row with anything but a row"},
  };
  for (const auto& [sql, what] : examples) {
    ExpectError(kUnimplemented, {{sql, what + " is not supported"}});
  }
  ExpectError(kUnimplemented, {{"select sum(^sqrt(n)) from t",
                                "sqrt of a numeric in a filter, a key or an aggregate's argument "
                                "is not supported; cast it to float8"}});
}

TEST(Errors, OfWindowsSayWhatToDo) {
  const std::string advice =
      " is not supported: window functions stay with the database in front; put the aggregate in a "
      "subquery, and have PostgreSQL or the application run the window over its rows";
  ExpectError(kUnimplemented,
              {{"select ^sum(i4) over () from t", "window function sum (OVER)" + advice},
               {"select 1 from t ^window w as ()", "WINDOW" + advice}});
}

TEST(Errors, CountCharactersAndNotBytes) {
  ExpectShapes({
      {"select 'é€😀', z from t", "INVALID_ARGUMENT at 15: column \"z\" does not exist"},
      {"select 'é€😀' = = 1", "INVALID_ARGUMENT at 16: syntax error at or near \"=\""},
      {"select 'é', 'a", "INVALID_ARGUMENT at 13: unterminated quoted string at or near \"'a\""},
      {" -- nothing", "INVALID_ARGUMENT at 1: the SQL is empty"},
  });
}

TEST(Errors, OfEncoding) {
  const std::string error = "INVALID_ARGUMENT at 10: invalid byte sequence for encoding \"UTF8\": ";
  ExpectShapes({
      {std::string("select 'é") + '\0' + "' from t", error + "0x00"},
      {"select 'é\xff' from t", error + "0xff"},
      {"select 'é\xc0\x80' from t", error + "0xc0"},
      {"select 'é\xed\xa0\x80' from t", error + "0xed"},
      {"select 'é\xe2\x82", error + "0xe2"},
  });
}

TEST(Errors, QuoteOnlyTheStartOfLongText) {
  EXPECT_LT(Shape("select '" + std::string(100'000, 'a')).size(), 1100);
}

}  // namespace
}  // namespace gpuagg::engine
