#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "gpuagg/arrow.h"
#include "tests/client/cpp/async_helpers.h"
#include "tests/client/cpp/results.h"

namespace gpuagg::test {
namespace {

constexpr int64_t kHour = 3'600'000'000;

class TypedValues : public testing::Test {
 protected:
  TypedValues() {
    for (const char* size : {"large", "small"}) sizes_.AppendText(size);
  }

  std::vector<ColumnView> Columns() const {
    return {ColumnView::Intervals("wait", waits_), ColumnView::Time("opens", times_),
            ColumnView::Uuids("id", ids_), sizes_.view().WithEnum(&size_)};
  }

  Client client_ = SharedClient();
  const std::vector<Interval> waits_ = {{14, -3, kHour + 500}, {0, 1, 0}};
  const std::vector<int64_t> times_ = {9 * kHour, 24 * kHour};
  const std::vector<Uuid> ids_ = {{0xff, 1}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xab}};
  const EnumType size_ = {{"small", "large"}};
  Column sizes_{"size", TypeId::kText};
};

TEST_F(TypedValues, AreSentAndReturned) {
  const absl::StatusOr<Result> result =
      client_.Aggregate({.sql = "select * from t order by size", .columns = Columns()});
  ASSERT_EQ(result.status(), absl::OkStatus());
  EXPECT_EQ(result->column(0).GetInterval(1), waits_[0]);
  EXPECT_EQ(result->column(0).ToString(1), "1 year 2 mons -3 days +01:00:00.0005");
  EXPECT_EQ(result->column(1).ToString(0), "24:00:00");
  EXPECT_EQ(result->column(2).GetUuid(1), ids_[0]);
  EXPECT_EQ(result->column(2).ToString(0), "00000000-0000-0000-0000-0000000000ab");
  EXPECT_EQ(result->column(3).GetText(0), "small");
}

TEST_F(TypedValues, AreParameters) {
  EXPECT_EQ(
      Text(client_.Aggregate(
          {.sql = "select size from t where wait = $1 and opens > $2 and id = $3 and size < $4",
           .columns = Columns(),
           .parameters = {Value::Interval({.microseconds = 24 * kHour}), Value::Time(kHour),
                          Value::Uuid(ids_[1]), Value::Text("large")}})),
      "small");
}

TEST_F(TypedValues, AreCheckedOnArrival) {
  const std::vector<int64_t> late = {24 * kHour + 1};
  const std::vector<Interval> lengthy = {{.months = 4'000'000}};
  for (const ColumnView& x : {ColumnView::Time("x", late), ColumnView::Intervals("x", lengthy)}) {
    EXPECT_EQ(SqlState(client_.Aggregate({.sql = "select x from t", .columns = {x}}).status()),
              "22008");
  }
}

TEST_F(TypedValues, PassThroughArrow) {
  const char* sql = "select * from t";
  const absl::StatusOr<Result> result = client_.Aggregate({.sql = sql, .columns = Columns()});
  ArrowArrayStream stream;
  ASSERT_EQ(ExportArrow(result.value(), &stream), absl::OkStatus());
  const std::vector<Field> types = {{"size", TypeId::kText, size_}};
  const absl::StatusOr<Table> table =
      PutArrow(client_, {.table = "typed", .mode = PutMode::kReplace, .schema = types}, &stream);
  ASSERT_EQ(table.status(), absl::OkStatus());
  EXPECT_EQ(TypeNameOf(table->schema[3]), "enum(small,large)");
  EXPECT_EQ(Text(client_.Aggregate({.sql = "select * from typed"})), Text(result));
}

TEST_F(TypedValues, SurviveInPartialStates) {
  const char* sql = "select id, size, avg(wait), min(wait), max(opens) from t group by 1, 2";
  const absl::StatusOr<Result> states =
      client_.Aggregate({.sql = sql, .columns = Columns(), .partial_states = true});
  ASSERT_EQ(states.status(), absl::OkStatus());
  const auto merged = [&](const EnumType& size) {
    const std::vector<Field> schema = {{"wait", TypeId::kInterval},
                                       {"opens", TypeId::kTime},
                                       {"id", TypeId::kUuid},
                                       {"size", TypeId::kText, size}};
    Scan scan = client_.StartScan({.sql = sql, .schema = schema});
    scan.Merge(states->partial_states()).IgnoreError();
    return scan.Finish();
  };
  EXPECT_EQ(Text(merged(size_)), Text(client_.Aggregate({.sql = sql, .columns = Columns()})));
  // The states hold ranks, which other labels would misread.
  EXPECT_TRUE(absl::IsInvalidArgument(merged({{"large", "small"}}).status()));
}

}  // namespace
}  // namespace gpuagg::test
