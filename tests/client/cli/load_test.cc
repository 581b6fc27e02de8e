#include <gtest/gtest.h>

#include <string>

#include "tests/client/cli/command.h"

namespace gpuagg::test {
namespace {

// The rows without their header, or the error.
std::string Ask(const std::string& sql) {
  const Outcome outcome = OnSharedServer({"query", sql});
  if (outcome.exit_code != 0) return outcome.errors;
  return outcome.output.substr(outcome.output.find('\n') + 1);
}

::testing::AssertionResult Loads(Words arguments, const std::string& csv) {
  arguments.insert(arguments.begin(), "load");
  arguments.emplace_back("-");
  const Outcome outcome = OnSharedServer(arguments, csv);
  return ::testing::AssertionResult(outcome.exit_code == 0) << outcome.errors;
}

::testing::AssertionResult Refuses(const Words& arguments, const std::string& csv,
                                   const std::string& reason) {
  const ::testing::AssertionResult loaded = Loads(arguments, csv);
  return ::testing::AssertionResult(!loaded && Holds(loaded.message(), reason)) << loaded.message();
}

TEST(Load, CreatesReplacesListsAndDrops) {
  ASSERT_TRUE(Loads({"sales"}, "x\n1\n"));
  ASSERT_TRUE(Loads({"sales", "--type=amount=numeric(9,2)"}, "region,amount\nn,1.5\ns,\nn,2\n"));
  EXPECT_EQ(Ask("select region, sum(amount) from sales group by 1 order by 1"), "n,3.50\ns,\n");
  EXPECT_EQ(
      OnSharedServer({"query", "select count(*) from sales where region = $1", "--param=n"}).output,
      "count\n2\n");
  const std::string tables = OnSharedServer({"tables", "--format=json"}).output;
  EXPECT_TRUE(Holds(tables, R"j("name": "sales", "rows": 3,)j")) << tables;
  EXPECT_TRUE(Holds(tables, R"j("columns": "region text, amount numeric(9,2)")j")) << tables;
  EXPECT_NE(Fields(OnSharedServer({"status", "--format=table"})).at("table_bytes"), "0");

  EXPECT_EQ(OnSharedServer({"drop", "sales"}).exit_code, 0);
  EXPECT_EQ(OnSharedServer({"drop", "sales"}).exit_code, 1);
  EXPECT_TRUE(Holds(Ask("select count(*) from sales"), "To query a file"));
}

TEST(Load, KeepsATableInOrder) {
  ASSERT_TRUE(Loads({"visits", "--order-by", "Site,day"}, "site,day\nb,2\na,9\nb,1\n"));
  ASSERT_TRUE(Loads({"visits", "--append"}, "day,site\n3,a\n"));
  EXPECT_EQ(Ask("select * from visits"), "a,3\na,9\nb,1\nb,2\n");
  EXPECT_TRUE(Holds(OnSharedServer({"tables", "--format=json"}).output,
                    R"("order_by": "site, day", "runs": 1)"));
  EXPECT_TRUE(Refuses({"visits", "--append", "--order-by=day"}, "site,day\na,1\n",
                      R"(has order_by ("site", "day"), but the put has order_by ("day"))"));
  EXPECT_TRUE(Refuses({"visits", "--order-by=dya"}, "site,day\na,1\n",
                      R"(column "dya" of order_by does not exist)"));
}

TEST(Load, TakesNamesWithoutRows) {
  ASSERT_TRUE(Loads({"bare", "--type=x=int4"}, "x\n"));
  EXPECT_EQ(Ask("select count(*), sum(x) from bare"), "0,\n");
}

TEST(Load, AppendsWithTheTablesTypes) {
  ASSERT_TRUE(Loads({"parts"}, "code,weight\nab,1.5\n"));
  ASSERT_TRUE(Loads({"parts", "--append"}, "Weight,code\n2,17\n"));
  const std::string rows = "ab,1.5\n17,2\n";
  EXPECT_EQ(Ask("select * from parts"), rows);

  const Words append = {"parts", "--append"};
  EXPECT_TRUE(Refuses(append, "code,weight\nc,1\nd,heavy\n", "type float8: \"heavy\""));
  EXPECT_TRUE(Refuses(append, "code\nc\n", "\"weight\", which the input lacks"));
  EXPECT_TRUE(Refuses(append, "code,weight,x\nc,1,1\n", "\"x\", which the table lacks"));
  EXPECT_TRUE(Refuses({"parts", "--append", "--type=weight=int8"}, "code,weight\nc,1\n",
                      "in the table it is float8"));
  EXPECT_TRUE(Refuses({"absent", "--append"}, "x\n1\n", "no table \"absent\""));
  EXPECT_EQ(Ask("select * from parts"), rows);
}

TEST(Load, StartsAgainWhenALateRowWidensAType) {
  std::string csv = "x,y\n";
  for (int row = 0; row < 400'000; ++row) csv += "1,\n";
  ASSERT_TRUE(Loads({"late"}, csv + "0.5,2024-02-29\n"));
  const std::string sql = "select count(*), sum(x), max(y) + 1 from late";
  EXPECT_EQ(Ask(sql), "400001,400000.5,2024-03-01\n");
  // Rows have been sent by the time this fails.
  EXPECT_TRUE(Refuses({"late", "--type=x=int8", "--type=y=date"}, csv + "0.5,\n", "line 400002"));
  EXPECT_EQ(Ask(sql), "400001,400000.5,2024-03-01\n");
}

TEST(Load, ReplacesARange) {
  ASSERT_TRUE(Loads({"days"}, "day,n\n2024-04-30,1\n,8\n2024-05-01,2\n2024-06-01,4\n"));
  const Words may = {"days", "--replace-range=day", "--from=2024-05-01", "--before=2024-06-01"};
  for (int time = 0; time < 2; ++time) {
    ASSERT_TRUE(Loads(may, "day,n\n2024-05-31,100\n"));
    EXPECT_EQ(Ask("select sum(n) from days"), "113\n");
  }
  EXPECT_TRUE(Refuses(may, "day,n\n2024-06-01,1000\n", "range"));
  ASSERT_TRUE(Loads({"days", "--replace-range=day", "--before=2024-06-01"}, "day,n\n"));
  EXPECT_EQ(Ask("select sum(n) from days"), "12\n");
}

}  // namespace
}  // namespace gpuagg::test
