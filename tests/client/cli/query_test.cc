#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/support/run_program.h"
#include "tests/support/server_process.h"

namespace gpuagg::test {
namespace {

using Flags = std::vector<std::string>;

Outcome Query(const std::string& sql, std::string_view csv, const Flags& flags = {"-"},
              bool on_terminal = false) {
  Flags arguments = {"gpuagg", "query", "--server", ServerProcess::Shared().address(), sql};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return RunProgram({.arguments = arguments, .input = csv, .on_terminal = on_terminal});
}

// The output less its header, or what went wrong.
std::string Rows(const Outcome& outcome) {
  if (outcome.exit_code != 0) return outcome.errors;
  return outcome.output.substr(outcome.output.find('\n') + 1);
}

::testing::AssertionResult FailsWith(const Outcome& outcome, const std::string& message) {
  if (outcome.exit_code == 1 && outcome.output.empty() &&
      outcome.errors.find(message) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << "exit " << outcome.exit_code << ": " << outcome.output << outcome.errors;
}

std::string Repeat(const std::string& text, int times) {
  std::string repeated;
  for (int i = 0; i < times; ++i) repeated += text;
  return repeated;
}

TEST(Query, ReckonsAndPrintsTimesInAZone) {
  const char* sql = "select date_trunc('day', z), z::date from t";
  const char* csv = "z\n2024-03-10 03:00:00+00\n";
  EXPECT_EQ(Rows(Query(sql, csv, {"-", "--time-zone", "America/St_Johns"})),
            "2024-03-09 00:00:00-03:30,2024-03-09\n");
  EXPECT_TRUE(FailsWith(Query(sql, csv, {"-", "--time-zone", "Mars"}), "not recognized"));
}

// More rows than the sample holds, and than a batch does.
constexpr int kMany = 400'000;

TEST(Csv, KeepsQuotedTextWholeAcrossBlocks) {
  const std::string row = "\"a \"\"b\"\",\r\nc\",1\r\n";
  const std::string long_text(700'000, 'z');
  EXPECT_EQ(Rows(Query("select k, sum(x) from t group by 1 order by 1",
                       "k,x\r\n" + Repeat(row, kMany) + '"' + long_text + "\",5")),
            "\"a \"\"b\"\",\r\nc\",400000\n" + long_text + ",5\n");
}

TEST(Csv, RefusesARepeatedNameOnlyIfItIsUsed) {
  const char* csv = "a,a,b\n1,2,3\n";
  EXPECT_EQ(Rows(Query("select b from t", csv)), "3\n");
  EXPECT_TRUE(FailsWith(Query("select a from t", csv), "ambiguous"));
  EXPECT_TRUE(FailsWith(Query("select * from t", csv), "more than one column is named \"a\""));
}

TEST(Inference, GivesTheSameTypeWhereverTheDecidingRowIs) {
  struct Case {
    std::string common;
    std::string odd;
    std::string least_and_greatest;
  };
  const Case cases[] = {
      {"10", "9", "9,10"},
      {"10", "9.5", "9.5,10"},
      {"100", "007", "007,100"},
      {"", "2024-01-31", "2024-01-31,2024-01-31"},
      {"\"\"", "10", "10,10"},
      {"None", "Oslo", "None,Oslo"},
      {"infinity", "2024-01-31", "2024-01-31,infinity"},
      {"2024-01-31", "2024-01-31T08:00", "2024-01-31 00:00:00,2024-01-31 08:00:00"},
      {"2024-01-31 00:00Z", "2024-01-31 00:30+01", "2024-01-30 23:30:00+00,2024-01-31 00:00:00+00"},
      {"yes", "t", "t,yes"},
  };
  for (const auto& [common, odd, least_and_greatest] : cases) {
    for (const int before : {0, 1, 12'000}) {
      const std::string row = std::string(100, 'p') + ',' + common + '\n';
      EXPECT_EQ(Rows(Query("select min(x), max(x), count(*) from t",
                           "padding,x\n" + Repeat(row, before) + "p," + odd + '\n' + row)),
                least_and_greatest + ',' + std::to_string(before + 2) + '\n');
    }
  }
}

TEST(Inference, StartsAgainAfterBatchesHaveBeenSent) {
  const std::string csv = "x,y\n" + Repeat("1,2\n", kMany) + "1.5,2\n" + Repeat("1,2\n", kMany);
  const TemporaryFolder folder;
  for (const std::string& file : Flags{"-", folder.Write("t.csv", csv)}) {
    EXPECT_EQ(Rows(Query("select sum(x), sum(x / y) from t", csv, {file})), "800001.5,400000.75\n");
  }
}

TEST(Inference, ReadsOnBeforeBlamingTheSql) {
  EXPECT_EQ(Rows(Query("select count(*) from t where x like 'A%'",
                       "x\n" + Repeat("123\n", kMany) + "A1\n")),
            "1\n");
  EXPECT_EQ(Rows(Query("select max(x * x) from t",
                       "x\n4294967296\n" + Repeat("1\n", 20 * kMany) + "0.5\n")),
            "1.8446744073709552e+19\n");
  EXPECT_EQ(Rows(Query("select sum(x) from t", "x,y\n,1\n")), "\n");
  EXPECT_EQ(Rows(Query("select count(*) from t where x like 'A%'", "x,y\n,1\n")), "0\n");
}

TEST(Inference, SaysWhyNumbersBecameText) {
  EXPECT_TRUE(FailsWith(Query("select sum(x) from t", "x\n" + Repeat("123\n", kMany) + "12o\n"),
                        R"(line 400002, column "x": "12o" makes the column text)"));
}

TEST(DeclaredTypes, AreReadAsPostgresReadsThem) {
  const std::array<std::string, 3> cases[] = {
      {"int2", " +007 ", "7"},
      {"int8", "-9223372036854775808", "-9223372036854775808"},
      {"bool", "Yes", "true"},
      {"bool", "of", "false"},
      {"float4", "16777217", "1.6777216e+07"},
      {"float8", "4.9e-324", "5e-324"},
      {"float8", "-inf", "-Infinity"},
      {"numeric(5,2)", "-1.005", "-1.01"},
      {"numeric(5,2)", ".5e-2", "0.01"},
      {"numeric(18,0)", "9.99999999999999999E17", "999999999999999999"},
      {"date", "0044-03-15 BC", "0044-03-15 BC"},
      {"date", "2024-2-9 23:00", "2024-02-09"},
      {"timestamp", "1999-12-31 23:59:59.9999996", "2000-01-01 00:00:00"},
      {"timestamp", "2024-01-01 10:00:00+05", "2024-01-01 10:00:00"},
      {"timestamptz", "2024-01-01T00:00:00-0330", "2024-01-01 03:30:00+00"},
      {"timestamptz", "-infinity", "-infinity"},
      {"text", " 007 ", "\" 007 \""},
  };
  for (const auto& [type, text, value] : cases) {
    EXPECT_EQ(Rows(Query("select x from t", "x\n" + text, {"-", "--type=x=" + type})),
              value + '\n');
  }
  const auto read = [](const std::string& type, const std::string& text) {
    return Query("select x from t", "x\n" + text, {"-", "--type=x=" + type});
  };
  const std::array<std::string, 2> malformed[] = {
      {"int4", "1.5"},         {"int4", "+-1"},        {"float8", "1e"},
      {"numeric(5,2)", "NaN"}, {"numeric(5,2)", "-."}, {"bool", "o"},
      {"date", "1900-02-29"},  {"date", "13/13/2024"}, {"timestamp", "2024-01-01 25:00"},
  };
  for (const auto& [type, text] : malformed) {
    EXPECT_TRUE(FailsWith(read(type, text),
                          absl::StrCat("line 2, column \"x\": invalid input syntax for type ", type,
                                       ": \"", text, "\"")));
  }
  const std::array<std::string, 2> out_of_range[] = {
      {"int2", "32768"},    {"int8", "-9223372036854775809"}, {"float4", "1e39"},
      {"float8", "1e-400"}, {"numeric(5,2)", "999.995"},
  };
  for (const auto& [type, text] : out_of_range) {
    EXPECT_TRUE(FailsWith(read(type, text),
                          absl::StrCat("\"", text, "\" is out of range for type ", type)));
  }
}

TEST(Parameters, TakeTheTypeThatTheSqlNeeds) {
  const char* sql = "select count(*) from t where x > $1 and day < $2";
  const char* csv = "x,day\n-7,2024-01-01\n-3,2024-01-01\n-3,2024-06-01\n";
  EXPECT_EQ(Rows(Query(sql, csv, {"--param", "-5", "--param", "2024-02-01", "-"})), "1\n");
  EXPECT_TRUE(FailsWith(Query(sql, csv, {"--param", "-5", "-"}), "takes 2 parameters"));
  EXPECT_TRUE(FailsWith(Query(sql, csv, {"--param=1", "--param=soon", "-"}), "soon"));
}

TEST(SqlErrors, HaveACaretUnderTheCause) {
  EXPECT_TRUE(FailsWith(Query("select count(*)\nfrom t where '日本' = nope\nlimit 1", "x\n1\n"),
                        "\n  from t where '日本' = nope\n" + std::string(24, ' ') + "^\n"));
}

TEST(Output, JsonKeepsEveryDigitAndEveryColumn) {
  EXPECT_EQ(Query("select k, sum(n), sum(f), min(d), bool_or(b) from t group by k order by k",
                  "k,n,f,d,b\n\"\"\"\\\n\",9223372036854775807,NaN,2024-01-31,true\n"
                  "\"\"\"\\\n\",3,1,,\n,,0.1,,false\n",
                  {"-", "--format=json"})
                .output,
            R"([{"k": "\"\\\n", "sum": 9223372036854775810, "sum_2": "NaN", "min": "2024-01-31", )"
            R"("bool_or": true},)"
            "\n"
            R"( {"k": null, "sum": null, "sum_2": 0.1, "min": null, "bool_or": false}])"
            "\n");
  EXPECT_EQ(Query("select x from t where x > 1", "x\n1\n", {"-", "--format=json"}).output, "[]\n");
}

TEST(Output, ATerminalGetsAlignedTablesAndNoControlCharacters) {
  const char* sql = "select k, x from t order by x";
  const char* csv = "k,x\n日本,5\n\x1b[2J\xc2\x9b,100\n";
  EXPECT_EQ(Query(sql, csv, {"-"}, /*on_terminal=*/true).output,
            "k                x\r\n"
            "-------------  ---\r\n"
            "日本             5\r\n"
            "\\x1b[2J\\u009b  100\r\n");
  for (const char* format : {"--format=csv", "--format=json"}) {
    const std::string output = Query(sql, csv, {"-", format}, /*on_terminal=*/true).output;
    EXPECT_NE(output.find("[2J\\u009b"), std::string::npos) << output;
    EXPECT_EQ(output.find('\x1b'), std::string::npos);
  }
  EXPECT_EQ(Query(sql, csv).output, csv);
}

}  // namespace
}  // namespace gpuagg::test
