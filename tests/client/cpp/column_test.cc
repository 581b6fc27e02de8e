#include "gpuagg/column.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "gpuagg/request.h"

namespace gpuagg {
namespace {

TEST(ValueText, IsWhatPostgresWrites) {
  const std::pair<Value, const char*> cases[] = {
      {Value::Bool(true), "true"},
      {Value::Null(TypeId::kText), "NULL"},
      {Value::Int8(INT64_MIN), "-9223372036854775808"},
      {Value::Float8(0.1 + 0.2), "0.30000000000000004"},
      {Value::Float8(0.0001), "0.0001"},
      {Value::Float8(0.00001), "1e-05"},
      {Value::Float8(999999999999999), "999999999999999"},
      {Value::Float8(1e15), "1e+15"},
      {Value::Float8(5e-324), "5e-324"},
      {Value::Float8(-HUGE_VAL), "-Infinity"},
      {Value::Float8(NAN), "NaN"},
      {Value::Float4(0.1F), "0.1"},
      {Value::Float4(1234567), "1.234567e+06"},
      {Value::Numeric(9, 3, -5), "-0.005"},
      {Value::Numeric(9, 2, 1200), "12.00"},
      {Value::Numeric(9, 0, 0), "0"},
      {Value::Date(19782), "2024-02-29"},
      {Value::Date(-719163), "0001-12-31 BC"},
      {Value::Date(INT32_MAX), "infinity"},
      {Value::Timestamp(-1), "1969-12-31 23:59:59.999999"},
      {Value::Timestamp(INT64_MIN), "-infinity"},
      {Value::TimestampTz(10'500'000), "1970-01-01 00:00:10.5+00"},
  };
  for (const auto& [value, text] : cases) EXPECT_EQ(value.view().ToString(0), text);
}

TEST(TypeNames, AreReadInTheirUsualSpellings) {
  const std::pair<const char*, const char*> cases[] = {
      {"BIGINT", "int8"},
      {" double  precision ", "float8"},
      {"decimal (12, 2)", "numeric(12,2)"},
      {"numeric(5)", "numeric(5,0)"},
      {"varchar(20)", "text"},
      {"timestamp with time zone", "timestamptz"},
      {"timestamp(6) with time zone", "timestamptz"},
      {"float(24)", "float4"},
      {"float(25)", "float8"},
  };
  for (const auto& [spelling, name] : cases) EXPECT_EQ(TypeName(ParseType(spelling).value()), name);
  for (const char* bad : {"", "money", "numeric", "numeric(39,2)", "numeric(2,3)", "int4(3)",
                          "float(54)", "timestamp(3)", "varchar(3"}) {
    EXPECT_FALSE(ParseType(bad).ok()) << bad;
  }
}

TEST(Column, AppendsSlicesAtEveryBitOffset) {
  std::mt19937 random(1);
  Column source("b", TypeId::kBool);
  std::vector<std::string> rows;
  for (int i = 0; i < 100; ++i) {
    const size_t choice = i < 30 ? random() % 2 : random() % 3;
    choice == 2 ? source.AppendNull() : source.AppendBool(choice == 1);
    rows.emplace_back(std::array{"false", "true", "NULL"}[choice]);
  }
  Column copy("b", TypeId::kBool);
  std::vector<std::string> expected(11, "true");
  for (size_t i = 0; i < expected.size(); ++i) copy.AppendBool(true);
  for (int i = 0; i < 500; ++i) {
    const size_t first = random() % 60;
    const size_t count = random() % 40;
    copy.Append(source.view().Slice(first, count));
    expected.insert(expected.end(), &rows[first], &rows[first + count]);
  }
  ASSERT_EQ(copy.row_count(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) ASSERT_EQ(copy.view().ToString(i), expected[i]) << i;
}

TEST(Column, KeepsItsRowsWhenItMakesRoom) {
  Column column("n", TypeId::kInt8);
  column.AppendInt64(7);
  column.Reserve(1000);
  const void* const place = column.view().buffers().values;
  for (int64_t row = 1; row < 1000; ++row) column.AppendInt64(row);
  column.Reserve(1);
  EXPECT_EQ(column.view().buffers().values, place);
  EXPECT_EQ(column.view().GetInt(0), 7);
  EXPECT_EQ(column.view().GetInt(999), 999);
}

TEST(Column, StoresEachDictionaryEntryOnce) {
  Column column = Column::DictionaryText("k");
  for (const char* text : {"oak", "", "oak", "elm"}) column.AppendText(text);
  column.AppendNull();
  EXPECT_EQ(column.view().buffers().text, "oakelm");
  EXPECT_EQ(column.view().GetText(2), "oak");
  EXPECT_FALSE(column.view().IsNull(1));
  EXPECT_TRUE(column.view().IsNull(4));
}

TEST(ColumnView, FindsTextOutsideItsBuffers) {
  EXPECT_TRUE(ColumnView::Text("k", {0, 1, 3}, "abc").Validate().ok());
  EXPECT_FALSE(ColumnView::Text("k", {0, 1, 4}, "abc").Validate().ok());
  EXPECT_FALSE(ColumnView::Text("k", {0, 2, 1}, "abc").Validate().ok());
  EXPECT_FALSE(ColumnView::DictionaryText("k", {2}, {0, 1, 3}, "abc").Validate().ok());
  EXPECT_FALSE(ColumnView::DictionaryText("k", {-1}, {0, 1, 3}, "abc").Validate().ok());
}

}  // namespace
}  // namespace gpuagg
