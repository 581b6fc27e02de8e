#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "tests/server/sql/planning.h"

namespace gpuagg::engine {
namespace {

std::string Repeat(const std::string& text, size_t times) {
  std::string repeated;
  for (size_t i = 0; i < times; ++i) repeated += text;
  return repeated;
}

// "ok", or the message of a RESOURCE_EXHAUSTED.
std::string Outcome(const std::string& sql, const std::vector<Parameter>& parameters = {}) {
  const absl::Status status = PlanStatement({sql, TestSchema(), parameters}, {}).status();
  if (status.ok()) return "ok";
  return absl::IsResourceExhausted(status) ? absl::StrCat(status.message()) : ErrorText(status);
}

constexpr char kTooDeep[] = "the SQL is nested too deeply; the limit is 200 levels";
constexpr char kTooLarge[] =
    "the query's expressions are too large; the limit is 262144 operators and operands";

TEST(Limits, Bytes) {
  const auto of_size = [](size_t bytes) {
    return "select 1 from t" + std::string(bytes - 15, ' ');
  };
  EXPECT_EQ(Outcome(of_size(262'143)), "ok");
  EXPECT_EQ(Outcome(of_size(262'144)), "ok");
  EXPECT_EQ(Outcome(of_size(262'145)), "the SQL has 262145 bytes; the limit is 262144");
}

TEST(Limits, Depth) {
  const std::pair<std::string, std::string> levels[] = {
      {"", " + 1"}, {"abs(", ")"}, {"- ", ""}, {"", "::int"}, {"case when b then ", " end"}};
  for (const auto& [before, after] : levels) {
    for (const size_t depth : {199, 200, 201}) {
      const std::string sql =
          "select " + Repeat(before, depth - 1) + "i4" + Repeat(after, depth - 1) + " from t";
      EXPECT_EQ(Outcome(sql), depth <= 200 ? "ok" : kTooDeep) << before << after << depth;
    }
  }
}

TEST(Limits, LongChainsNeverReachTheParser) {
  for (const std::string link :
       {"+1", "::int", " isnull", "+t.and", "+t./**/when", "+(1)", " between 1 and 2 isnull",
        "+case when b then 1 end", ",1 union select 1", " collate c"}) {
    EXPECT_EQ(Outcome("select 1" + Repeat(link, 250'000 / link.size()) + " from t"), kTooDeep)
        << link;
  }
  EXPECT_EQ(Outcome("select 1 from t" + Repeat(" join t on b and b", 14'000)), kTooDeep);
  EXPECT_EQ(Outcome("select " + Repeat("(", 100'000) + "1" + Repeat(")", 100'000)), kTooDeep);
  // Each bracket is within the bound, but their chains add up.
  EXPECT_EQ(Outcome("select " + Repeat("(", 200) + "1" + Repeat(Repeat("+1", 600) + ")", 200)),
            kTooDeep);
}

TEST(Limits, BracketsCountEveryLevelThatTheyHide) {
  // Had it been parsed, each of these would be refused by name instead.
  const std::pair<std::string, std::string> levels[] = {
      {"(select 1, ", ")"}, {"f() over (order by 1, ", ")"}, {"f(b or b and ", ")"}};
  for (const auto& [before, after] : levels) {
    EXPECT_EQ(Outcome("select " + Repeat(before, 400) + "1" + Repeat(after, 400) + " from t"),
              kTooDeep)
        << before;
  }
}

TEST(Limits, FlatListsAreNotDeep) {
  std::string list = "0";
  std::string tests = "i4 = 0";
  for (int i = 1; i < 10'000; ++i) {
    list += ", -" + std::to_string(i);
    tests += " or i4 = " + std::to_string(i);
  }
  EXPECT_EQ(
      PlanFor("select 1 from t where i4 in (" + list + ")")->first_stage().filters[0].args.size(),
      10'001);
  EXPECT_EQ(PlanFor("select 1 from t where " + tests)->first_stage().filters[0].args.size(),
            10'000);
  EXPECT_EQ(Outcome("select 1 from t where b" + Repeat(" and i4 between 1 and 2", 10'000)), "ok");
  EXPECT_EQ(Outcome("select case i4" + Repeat(" when 1 then -i2", 10'000) + " end from t"), "ok");
  EXPECT_EQ(
      Outcome("select '" + Repeat("(+", 10'000) + "' /*" + Repeat("(+", 10'000) + "*/ from t"),
      "ok");
}

TEST(Limits, RepeatedOperandsDoNotBlowUp) {
  const std::pair<std::string, std::string> doublings[] = {
      {"nullif(", ", b)"},
      {"(", " between b and b)"},
      {"(", " in (b, not b))"},
      {"case ", " when b then b when true then b end"}};
  for (const auto& [before, after] : doublings) {
    EXPECT_EQ(Outcome("select " + Repeat(before, 10) + "b" + Repeat(after, 10) + " from t"), "ok");
    EXPECT_EQ(Outcome("select " + Repeat(before, 100) + "b" + Repeat(after, 100) + " from t"),
              kTooLarge);
  }
  const std::string text = "'" + Repeat("a", 100'000) + "'";
  EXPECT_EQ(Outcome("select " + text + " in (s" + Repeat(",s", 50'000) + ") from t"), kTooLarge);
  EXPECT_EQ(Outcome("select " + text + " like " + text + " from t"), kTooLarge);
}

TEST(Limits, ArrayElements) {
  const auto of_size = [](size_t size) {
    return Outcome("select 1 from t where i4 = any($1)",
                   {{.value = "{1" + Repeat(",1", size - 1) + "}"}});
  };
  EXPECT_EQ(of_size(100'000), "ok");
  EXPECT_EQ(of_size(100'001), "the array is too long; the limit is 100000 elements");
}

TEST(Limits, Keys) {
  std::string most = "select 1 from t group by b";
  for (int key = 1; key < 1664; ++key) absl::StrAppend(&most, ", i4 > ", key);
  EXPECT_EQ(Outcome(most + ", b, 1 + 1"), "ok");
  EXPECT_EQ(Outcome(most + ", d"), "GROUP BY has too many keys; the limit is 1664");
}

TEST(Limits, Outputs) {
  EXPECT_EQ(Outcome("select 1" + Repeat(",1", 1598) + " from t"), "ok");
  EXPECT_EQ(Outcome("select 1" + Repeat(",*", 123) + " from t"), "ok");
  EXPECT_EQ(Outcome("select 1,1" + Repeat(",*", 123) + " from t"),
            "the result has too many columns; the limit is 1600");
}

// Fills each @ of a random form with another expression, whatever its type.
std::string RandomExpression(std::mt19937& random, int depth) {
  constexpr const char* kLeaves[] = {
      "b",    "i2",    "i4",  "i8",   "f4", "f8",       "n",
      "m",    "d",     "ts",  "s",    "0",  "2",        "1.5",
      "1e30", "1e300", "'1'", "null", "$1", "count(*)", "interval '1 day'"};
  constexpr const char* kForms[] = {"(@ + @)",
                                    "(@ * @)",
                                    "(@ / @)",
                                    "(@ % @)",
                                    "(@ - @)",
                                    "(@ < @)",
                                    "(@ and @)",
                                    "(@ in (@, @))",
                                    "(@ = any(array[@, @]))",
                                    "coalesce(@, @)",
                                    "nullif(@, @)",
                                    "case when b then @ else @ end",
                                    "round(@)",
                                    "round(@, 1)",
                                    "sqrt(@)",
                                    "@::numeric",
                                    "@::int",
                                    "@::text",
                                    "length(@)",
                                    "sum(@)",
                                    "min(@)",
                                    "corr(@, @)",
                                    "median(@)",
                                    "greatest(@, @)",
                                    "(@ || @)",
                                    "(@ & @)",
                                    "trunc(@, 1)",
                                    "(@ ^ 2)",
                                    "ln(@)",
                                    "((@, @) < (@, @))",
                                    "width_bucket(@, @, @, 4)"};
  if (depth == 0) return kLeaves[random() % std::size(kLeaves)];
  std::string text;
  for (const char c : std::string(kForms[random() % std::size(kForms)])) {
    text +=
        c == '@' ? RandomExpression(random, static_cast<int>(random() % depth)) : std::string(1, c);
  }
  return text;
}

// PlanFor checks each plan against the contract.
void PlanRandomQueries(unsigned seed) {
  std::mt19937 random(seed);
  int planned = 0;
  for (int i = 0; i < 2000; ++i) {
    const std::string sql = "select " + RandomExpression(random, 3) +
                            (i % 2 == 0 ? " from t" : " from t group by i4, n");
    const absl::Status status = PlanFor(sql).status();
    planned += status.ok() ? 1 : 0;
    EXPECT_TRUE(status.ok() || (SqlPositionOf(status) > 0 && !absl::IsInternal(status))) << sql;
  }
  EXPECT_GT(planned, 300);
}

TEST(Planner, GivesASoundPlanOrAPlacedErrorOnAnyThread) {
  const std::jthread first(PlanRandomQueries, 1);
  const std::jthread second(PlanRandomQueries, 2);
}

}  // namespace
}  // namespace gpuagg::engine
