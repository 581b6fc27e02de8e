// Checks which texts share a plan. tests/queries/differential/literals.py checks their answers.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "server/device/devices.h"
#include "server/engine/engine.h"
#include "server/engine/query_builder.h"
#include "server/exec/query_run.h"

namespace gpuagg::engine {
namespace {

constexpr int kRows = 100;

// Runs requests on a batch in which x, the day d and the text s all count from 0 to 99.
class Lifting : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(engine_.Start(), absl::OkStatus());
    for (const TypeId type : {TypeId::kInt8, TypeId::kDate, TypeId::kText}) {
      Column& column = columns_.emplace_back();
      column.Reset({type});
      for (int row = 0; row < kRows; ++row) {
        column.Append(type == TypeId::kText ? Value(absl::StrCat(row)) : Value(Int128{row}));
      }
    }
  }

  static void Add(RequestColumns& columns, const char* name, const Column& column) {
    columns.resize(columns.size() + 1);
    RequestColumn& added = columns[columns.size() - 1];
    added.name = name;
    added.type = static_cast<int>(column.type.id);
    added.values = column.values;
    added.offsets = column.offsets;
  }

  // Returns the first column's values, or the error. Each text is $1 of a call.
  std::string Run(const std::string& sql, const std::vector<std::string>& texts = {}) {
    Request request{.sql = sql, .batch = {true, kRows}};
    Add(request.batch.columns, "x", columns_[0]);
    Add(request.batch.columns, "d", columns_[1]);
    Add(request.batch.columns, "s", columns_[2]);
    Column parameter;
    parameter.Reset({TypeId::kText});
    for (const std::string& text : texts) parameter.Append(text);
    if (!texts.empty()) Add(request.parameters, "", parameter);
    request.call_count = texts.size();

    QueryRun run(engine_.executor);
    absl::Status status = builder_.Build(request, planner_, scheduler_.devices());
    if (status.ok()) {
      Accumulator accumulator;
      run.Start(builder_.query());
      run.Finish(accumulator);
      status = run.status();
    }
    if (!status.ok()) return absl::StrCat(SqlStateOf(status), " at ", SqlPositionOf(status));
    std::vector<std::string> values;
    const ColumnView column = run.answer().columns.at(0).view();
    for (size_t row = 0; row < column.rows; ++row) {
      const Value value = column.ValueAt(row);
      values.push_back(column.type.is_text() ? std::get<std::string>(value)
                                             : absl::StrCat(int64_t(std::get<Int128>(value))));
    }
    return absl::StrJoin(values, " ");
  }

  std::string Count(const std::string& condition, const std::vector<std::string>& texts = {}) {
    return Run("select count(*) from t where " + condition, texts);
  }

  // Since the last call.
  uint64_t NewPlans() {
    const uint64_t before = std::exchange(plans_, engine_.plans.cache.plans_made());
    return plans_ - before;
  }

  Scheduler scheduler_{FindDevices({.specializing = Specializing::kNever}).value(), {}};
  Engine engine_{scheduler_, Limits()};
  StatementPlanner planner_{engine_.plans};
  QueryBuilder builder_;
  std::vector<Column> columns_;
  uint64_t plans_ = 0;
};

TEST_F(Lifting, AShapeIsPlannedOnce) {
  // In each, $0 is a number from 10 to 29, and that many rows pass.
  for (const char* sql : {
           "select count(*) from t where x < $0",
           "select count(*) from t where (x, s) < ($0, '$0')",
           "select count(*) from t where (x, s) not in (($0, '$0'), (1, '$0')) and x <= $0",
           "select count(*) from t where -$0 < -x and x > -1",
           "select count(*) from t where x + 0.5 <= $0.25 /* request $0 */",
           "select count(*) from t where x::float8 between 0.5 and $0.5",
           "select count(*) from t where x / 1.0 < $0.0",
           "select count(*) from t where not (x >= '$0' or s = 'none $0')",
           "select count(*) from t where d <= '1970-01-$0' and s not like '$0_%'",
           "select count(*) from t where d < date '1970-01-01' + $0",
           "select count(*) from t where d < '1970-01-$0 10:00:00+00'::timestamptz",
           "select count(*) from t where d < '1969-12-$0'::date + interval '32 days'",
           "select count(*) filter (where x < $0), sum(x) filter (where x < $0) from t",
           "select sum(case when x < $0 then 1 else 0 end) from t",
           "select count(*) from t where x < $0 group by x / 50 having count(*) = $0 limit $0",
           "select x from t order by 1 limit 1 offset $0",
       }) {
    for (int n = 10; n < 30; ++n) {
      EXPECT_EQ(Run(absl::Substitute(sql, n)), absl::StrCat(n)) << sql;
    }
    EXPECT_EQ(NewPlans(), 1) << sql;
  }
}

TEST_F(Lifting, OtherLiteralsStayInThePlan) {
  for (int round = 0; round < 3; ++round) {
    for (int n = 1; n <= 4; ++n) {
      EXPECT_EQ(Run(absl::Substitute("select max(x * $0) from t where x < $1", n, 5 + round)),
                absl::StrCat(n * (4 + round)));
    }
  }
  EXPECT_EQ(NewPlans(), 4);
  // Whether a text is valid can depend on its literals.
  const char* grouped = "select count(*) from t group by x < $0 having x < $1";
  EXPECT_EQ(Run(absl::Substitute(grouped, 5, 5)), "5");
  EXPECT_EQ(Run(absl::Substitute(grouped, 5, 6)), "42803 at 46");
  EXPECT_EQ(Run(absl::Substitute(grouped, 7, 7)), "7");
  // One use of each of these literals could be lifted, but the other cannot.
  EXPECT_EQ(Count("5 between 3 and x"), "95");
  EXPECT_EQ(Count("2 between 3 and x"), "0");
  EXPECT_EQ(Count("x = any($1) and x = any($1::numeric(3)[])", {"{1,2}"}), "2");
  EXPECT_EQ(Count("x = any($1) and x = any($1::numeric(3)[])", {"{3,4}"}), "2");
}

TEST_F(Lifting, RepeatedTestsShareAStateWhileTheyAreAlike) {
  const char* sql = "select count(*) filter (where x < $0) - count(*) filter (where x < $1) from t";
  EXPECT_EQ(Run(absl::Substitute(sql, 5, 5)), "0");
  EXPECT_EQ(builder_.query().plan().first_stage().states.size(), 1);
  EXPECT_EQ(Run(absl::Substitute(sql, 9, 2)), "7");
  EXPECT_EQ(Run(absl::Substitute(sql, 8, 8)), "0");
  EXPECT_EQ(Run(absl::Substitute(sql, 1, 4)), "-3");
  EXPECT_EQ(NewPlans(), 2);
}

TEST_F(Lifting, ATestThatEveryArmMakesStillRunsFirst) {
  const char* condition = "(10 / x > 4 and x > $0) or (10 / x = 1 and x > $1)";
  EXPECT_EQ(Count(absl::Substitute(condition, 1, 2)), "22012 at 0");
  EXPECT_EQ(Count(absl::Substitute(condition, 1, 1)), "6");
}

TEST_F(Lifting, AnErrorHasItsOwnTextsPosition) {
  EXPECT_EQ(Count("s <> 'a' and d < '1970-13-01'"), "22008 at 47");
  EXPECT_EQ(Count("s <> 'a' and d < '1970-01-03'"), "2");
  EXPECT_EQ(Count("s <> 'ééé' and d < '1970-02-30'"), "22008 at 49");
  EXPECT_EQ(Count("s <> '\xff' and d < '1970-01-03'"), "22021 at 36");
  EXPECT_EQ(Count("s <> 'b' and d < '1970-01-04'"), "3");
  EXPECT_EQ(NewPlans(), 1);
  EXPECT_EQ(Run("select x from t limit 1"), "0");
  EXPECT_EQ(Run("select x from t limit -1"), "2201W at 23");
  EXPECT_EQ(Count("x < 5 and x > $2", {"1"}), "42P02 at 0");
}

TEST_F(Lifting, AValueThatTheColumnCannotHoldIsStillCompared) {
  EXPECT_EQ(Count("x = 1.5"), "0");
  EXPECT_EQ(Count("x = 2.0"), "1");
  EXPECT_EQ(Count("x < 99999999999999999999.5"), "100");
  EXPECT_EQ(Count("x < 2.5"), "3");
  EXPECT_EQ(Count("x in (1.5, 2.5)"), "0");
  EXPECT_EQ(Count("x in (1.5, 2, 3.0)"), "2");
}

TEST_F(Lifting, OnlyWhatTheParserReadsAsOneLiteralIsLifted) {
  for (const int n : {1, 2}) {
    for (const char* literal : {"'$0'\n'5'", "E'\\x3$0'\n'5'", "$$$$$05$$$$", "U&'$05'"}) {
      EXPECT_EQ(Run("select x from t where s = " + absl::Substitute(literal, n)),
                absl::StrCat(n, 5));
    }
    EXPECT_EQ(Run(absl::Substitute("select x from t where -x = - $0", n)), absl::StrCat(n));
    EXPECT_EQ(Run(absl::Substitute("select x from t where x = 9 -$0", n)), absl::StrCat(9 - n));
  }
}

TEST_F(Lifting, ListsOfSimilarLengthsShareAPlan) {
  for (const auto& [least, most] : {std::pair(5, 8), {33, 64}, {9'995, 10'000}}) {
    for (int size = least; size <= most; ++size) {
      // Only the last three are in the table.
      std::vector<int> members(size);
      for (int i = 0; i < size; ++i) members[i] = i + 3 < size ? 20'000 - i : i % kRows;
      const std::string list = absl::StrJoin(members, ",");
      EXPECT_EQ(Count("x in (" + list + ")"), "3");
      EXPECT_EQ(Count("s not in ('" + absl::StrJoin(members, "','") + "')"), "97");
      EXPECT_EQ(Count("x = any(array[" + list + "])"), "3");
      EXPECT_EQ(Count("s = any('{" + list + "}')"), "3");
      EXPECT_EQ(Count("x = any($1)", {"{" + list + "}"}), "3");
    }
    // A statement is also planned once without its array.
    EXPECT_EQ(NewPlans(), least == 5 ? 6 : 5) << most;
  }
  EXPECT_EQ(Count("x = any($1)", {"{}"}), "0");
  EXPECT_EQ(Count("x = any($1)", {"{1,NULL}"}), "1");
  EXPECT_EQ(Count("x = any($1)", {"{1,b}"}), "22P02 at 38");
}

TEST_F(Lifting, LiteralsMixWithParametersAndCalls) {
  for (int n = 10; n < 20; ++n) {
    const std::string condition = absl::StrCat("x >= $1 and x < ", n, " and s not in ('9', 'z')");
    EXPECT_EQ(Count(condition, {"4"}), absl::StrCat(n - 5));
    EXPECT_EQ(Count(condition, {"0", "8"}), absl::StrCat(n - 1, " ", n - 9));
  }
  EXPECT_EQ(NewPlans(), 1);
}

TEST_F(Lifting, ExplainShowsEachTextsLiterals) {
  for (const std::string test : {"x < 17", "x < 18"}) {
    EXPECT_NE(Run("explain select count(*) from t where " + test).find(test), std::string::npos);
  }
}

}  // namespace
}  // namespace gpuagg::engine
