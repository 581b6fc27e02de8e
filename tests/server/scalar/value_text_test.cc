#include "server/scalar/value_text.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>

#include "tests/server/scalar/expressions.h"

namespace gpuagg::engine {
namespace {

struct Spelling {
  DataType type;
  const char* input;
  const char* shown;
};

constexpr DataType kMoney = DataType::Numeric(5, 2);

constexpr Spelling kSpellings[] = {
    {kBool, " YE ", "true"},
    {kBool, "of", "false"},
    {kBool, "o", "invalid input syntax for type boolean"},
    {kBool, "", "invalid input syntax for type boolean"},
    {kInt2, " +32767 ", "32767"},
    {kInt2, "32768", "value \"32768\" is out of range for type smallint"},
    {kInt4, "1.0", "invalid input syntax for type integer"},
    {kInt4, "+-1", "invalid input syntax for type integer"},
    {kInt8, "-9223372036854775808", "-9223372036854775808"},
    {kFloat8, "-0", "0"},
    {kFloat8, "+INF", "Infinity"},
    {kFloat8, "nan", "NaN"},
    {kFloat8, "123456789012345", "123456789012345"},
    {kFloat8, "1e14", "100000000000000"},
    {kFloat8, "1e15", "1e+15"},
    {kFloat8, "-.0001", "-0.0001"},
    {kFloat8, "0.00001", "1e-05"},
    {kFloat8, "1e23", "9.999999999999999e+22"},
    {kFloat8, "5e-324", "5e-324"},
    {kFloat8, "1e-400", "\"1e-400\" is out of range for type double precision"},
    {kFloat4, "1234567", "1.234567e+06"},
    {kFloat4, "33554448", "3.3554448e+07"},
    {kFloat4, "1e-45", "1e-45"},
    {kFloat4, "1e39", "\"1e39\" is out of range for type real"},
    {kMoney, "-.005", "-0.01"},
    {kMoney, "0.00499999999999999999999999999999999999999999999", "0.00"},
    {kMoney, "000000000000000000000000000000000000000000012.", "12.00"},
    {kMoney, "999.994", "999.99"},
    {kMoney, "999.995", "numeric field overflow"},
    {kMoney, "1.5E+2", "150.00"},
    {kMoney, "1e99999999999999", "numeric field overflow"},
    {kMoney, "1e-999999", "0.00"},
    {kMoney, "1e", "invalid input syntax for type numeric"},
    {kMoney, ".", "invalid input syntax for type numeric"},
    {kMoney, "NaN", "cannot convert NaN or infinity to numeric"},
    {kDate, "2024-2-29", "2024-02-29"},
    {kDate, "20240229", "2024-02-29"},
    {kDate, "2024/02/29 23:00-08", "2024-02-29"},
    {kDate, "2023-02-29", "date/time field value out of range"},
    {kDate, "0000-01-01", "date/time field value out of range"},
    {kDate, "0001-02-29 bc", "0001-02-29 BC"},
    {kDate, "4714-11-23 BC", "date out of range"},
    {kDate, "2024-02-291", "invalid input syntax for type date"},
    {kDate, "", "invalid input syntax for type date"},
    {kTimestamp, "epoch", "1970-01-01 00:00:00"},
    {kTimestamp, "2024-01-01T10:00:00.120+05", "2024-01-01 10:00:00.12"},
    {kTimestamp, "1969-12-31 23:59:59.9999999", "1970-01-01 00:00:00"},
    {kTimestamp, "2024-01-01 24:00", "2024-01-02 00:00:00"},
    {kTimestamp, "2024-01-01 24:00:01", "date/time field value out of range"},
    {kTimestamp, "300000-01-01", "timestamp out of range"},
    {kTimestamp, "2024-01-01 10", "invalid input syntax for type timestamp"},
    {kTimestampTz, "2024-01-01 00:00:00+05:30", "2023-12-31 18:30:00+00"},
    {kTimestampTz, "20240101T000000-0800", "2024-01-01 08:00:00+00"},
    {kTimestampTz, "2024-01-01T00:00:00Z", "2024-01-01 00:00:00+00"},
    {kTimestampTz, "2024-11-03 01:30 America/New_York", "2024-11-03 06:30:00+00"},
    {kTimestampTz, "2024-03-10 02:30 america/new_york", "2024-03-10 07:30:00+00"},
    {kTimestampTz, "2024-07-01 12:00 CET", "2024-07-01 11:00:00+00"},
    {kTimestampTz, "0044-03-15 12:00:00+00 BC", "0044-03-15 12:00:00+00 BC"},
    {kTimestampTz, "2024-01-01 00:00+16", "time zone displacement out of range"},
    {kTimestampTz, "-Infinity", "-infinity"},
};

TEST(ValueText, ReadsAndWritesAsPostgresDoes) {
  for (const auto& [type, input, shown] : kSpellings) {
    EXPECT_EQ(Show(ParseValue(input, type), type), shown) << input << " as " << TypeName(type);
  }
}

TEST(ValueText, FloatsReadBackExactly) {
  Numbers numbers;
  for (int i = 0; i < 20000; ++i) {
    const double wide = i % 2 == 0 ? std::bit_cast<double>(numbers.Bits())
                                   : static_cast<double>(numbers.Unscaled(30));
    const auto narrow = static_cast<float>(wide);
    if (std::isnan(wide)) continue;
    ASSERT_EQ(std::strtod(FormatValue(wide, kFloat8).c_str(), nullptr), wide);
    ASSERT_EQ(std::strtof(FormatValue(narrow, kFloat4).c_str(), nullptr), narrow);
  }
}

TEST(ValueText, FindsTheNarrowestNumericType) {
  EXPECT_EQ(TypeName(NumericTypeOf("-1.50").value()), "numeric(3,2)");
  EXPECT_EQ(TypeName(NumericTypeOf("2e3").value()), "numeric(4,0)");
  EXPECT_EQ(TypeName(NumericTypeOf("0.001").value()), "numeric(1,3)");
  EXPECT_EQ(TypeName(NumericTypeOf("0e99").value()), "numeric(1,0)");
  EXPECT_EQ(Show(Number(std::string(38, '9'))), std::string(38, '9'));
  EXPECT_TRUE(absl::IsOutOfRange(NumericTypeOf("1e38").status()));
  EXPECT_TRUE(absl::IsOutOfRange(NumericTypeOf("1e-39").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(NumericTypeOf("one").status()));
}

TEST(ValueText, FloorsNumbersOfAnyLength) {
  const auto hundredths = [](const std::string& text) -> std::string {
    const std::optional<Floored> floor = FloorOfDecimal(text, 2);
    if (!floor) return "no number";
    return FormatValue(floor->value, kInt8) + (floor->is_exact ? "" : " and more");
  };
  EXPECT_EQ(hundredths(" -1.5000 "), "-150");
  EXPECT_EQ(hundredths("0.0199"), "1 and more");
  EXPECT_EQ(hundredths("-.0101"), "-2 and more");
  EXPECT_EQ(hundredths("-0e999"), "0");
  EXPECT_EQ(hundredths("+12e3"), "1200000");
  EXPECT_EQ(hundredths("-1e-400"), "-1 and more");
  EXPECT_EQ(hundredths("1." + std::string(60, '0') + "1"), "100 and more");
  EXPECT_EQ(hundredths(std::string(36, '9') + ".99"), std::string(38, '9'));
  EXPECT_EQ(hundredths("-1e36"), "-1" + std::string(38, '0') + " and more");
  EXPECT_EQ(hundredths("1e"), "no number");
}

TEST(ValueText, CutsLongInputInMessages) {
  const std::string start(199, 'x');
  EXPECT_EQ(ParseValue(start + "é", kInt4).status().message(),
            "invalid input syntax for type integer: \"" + start + "...\"");
  EXPECT_LT(ParseValue(std::string(100000, 'x'), kInt4).status().message().size(), 300);
}

}  // namespace
}  // namespace gpuagg::engine
