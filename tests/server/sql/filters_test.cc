#include <gtest/gtest.h>

#include "tests/server/sql/planning.h"

namespace gpuagg::engine {
namespace {

TEST(Comparisons, RestateALiteralInTheOtherSidesType) {
  ExpectFilters({
      {"i4 > 1.5", "(> i4 1)"},
      {"i4 >= -1.5", "(> i4 -2)"},
      {"1.5 > i4", "(<= i4 1)"},
      {"i8 <> 9007199254740993", "(<> i8 9007199254740993:int8)"},
      {"i8::numeric = 9223372036854775807.0", "(= i8 9223372036854775807:int8)"},
      {"n < 24", "(< n 24.00:numeric(10,2))"},
      {"n <= 0.0599999999999999999999999", "(<= n 0.05:numeric(10,2))"},
      {"i4 < 2.000000000000000000000000000000000000000000001", "(<= i4 2)"},
      {"i4 > -1e-400", "(> i4 -1)"},
      {"d <= date '1998-12-01' - interval '90' day", "(<= d 1998-09-02:date)"},
      {"d < timestamp '1969-12-31 12:00'", "(<= d 1969-12-31:date)"},
      {"d < timestamp 'infinity'", "(< d infinity:date)"},
  });
}

TEST(Comparisons, StayNullForNullWhenTheAnswerIsKnown) {
  ExpectFilters({
      {"i2 < 1e30", "(<= i2 32767:int2)"},
      {"i2 > 32768", "(> i2 32767:int2)"},
      {"i2 >= -32768", "(>= i2 -32768:int2)"},
      {"i2 >= -32769", "(<= i2 32767:int2)"},
      {"i2 < -1e400", "(> i2 32767:int2)"},
      {"i2 = 1.5", "(> i2 32767:int2)"},
      {"not m = 100", "(<= m 99.9999:numeric(6,4))"},
      {"i2 is distinct from 1.5", "(coalesce (<= i2 32767:int2) true)"},
  });
}

TEST(Comparisons, Float4MeetsALiteralAsPostgresHasIt) {
  ExpectFilters({
      {"f4 = 0.1", "(= f4 0.1:float8)"},
      {"f4 = '0.1'", "(= f4 0.1:float4)"},
      {"f4 in (0.1)", "(= f4 0.1:float8)"},
      {"f4 in (0.1, 0.5)", "(in f4 0.1:float4 0.5:float4)"},
      {"f4 = any(array[0.1, 0.5])", "(= f4 0.5:float4)"},
      {"f4 = any('{0.1, 0.5}')", "(in f4 0.1:float4 0.5:float4)"},
  });
}

TEST(Comparisons, ListsOfConstantsBecomeSets) {
  ExpectFilters({
      {"i4 in (3, 1, 3, 2.5, null, 1e30)", "(in i4 1 3 null)"},
      {"i4 not in (1, 2)", "(not (in i4 1 2))"},
      {"i4 in (1.5, 2.5)", "(<> i4 i4)"},
      {"i4 in (i2, 1, 2)", "(or (in i4 1 2) (= i4 i2))"},
      {"s <> all(array['b', 'a'])", "(not (in s 'a' 'b'))"},
      {"d = any(array['2024-01-02', '2024-01-01']::date[])",
       "(in d 2024-01-01:date 2024-01-02:date)"},
  });
}

TEST(Filters, RunWhatCannotRaiseFirst) {
  ExpectFilters({
      {"i8 / i4 > 0 and i4 <> 0", "(<> i4 0); (> (/ i8 i4) 0:int8)"},
      {"not (1 / i4 > 0 or i4 = 0)", "(<> i4 0); (<= (/ 1 i4) 0)"},
      {"1 / i4 > 0 and i4 in (1, 2, 3, 4, 5, 6)", "(in i4 1 2 3 4 5 6); (> (/ 1 i4) 0)"},
      {"(1 / i4 > 0 and i4 <> 0) or (b and i4 <> 0)",
       "(<> i4 0); (or (and (> (/ 1 i4) 0) (<> i4 0)) (and b (<> i4 0)))"},
  });
}

TEST(Filters, OtherwiseFollowPostgresCost) {
  ExpectFilters({
      {"1 / (i4 - 1) > 0 and i4 - 1 <> 0", "(<> (- i4 1) 0); (> (/ 1 (- i4 1)) 0)"},
      {"i4 + 1 > 0 and i4 - 1 > 0", "(> (+ i4 1) 0); (> (- i4 1) 0)"},
      {"1 / i4 = 1 and abs(i4) > 0", "(> (abs i4) 0); (= (/ 1 i4) 1)"},
  });
}

TEST(Filters, DropWhatConstantsDecide) {
  ExpectFilters({
      {"true and b and b", "b"},
      {"b or 1 = 1", ""},
      {"1 / i4 > 0 and i4 = null", "false"},
  });
}

TEST(Filters, IncludeWhatHavingSaysOfTheKeys) {
  EXPECT_EQ(Shape("select count(1 / i4) from t group by i4 having count(*) > 1 and i4 <> 0"),
            "where (<> i4 0) keys i4 states count((/ 1 i4)); count() aggregates count(0); count(1) "
            "having (and (> a1 1:int8) (<> k0 0)) select a0");
}

}  // namespace
}  // namespace gpuagg::engine
