#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/time/civil_time.h"
#include "tests/server/scalar/expressions.h"

namespace gpuagg::engine {
namespace {

constexpr absl::CivilSecond kEpoch(1970, 1, 1, 0, 0, 0);

Expr Timestamp(absl::CivilSecond time, int micros = 0) {
  return Constant(kTimestamp, Int128{time - kEpoch} * 1000000 + micros);
}

Expr Extract(DatePart part, Expr from, int scale = 0) {
  return Call(Op::kExtract, DataType::Numeric(18, scale), {std::move(from)},
              static_cast<int>(part));
}

Expr Truncate(DatePart part, Expr from) {
  return Call(Op::kDateTrunc, kTimestamp, {std::move(from)}, static_cast<int>(part));
}

// Mostly near the start or end of a year, where the hard cases are.
absl::CivilSecond AnyTime(Numbers& numbers) {
  const int year = numbers.Between(-4000, numbers.Bits() % 8 == 0 ? 290000 : 3000);
  const int days = numbers.Bits() % 2 == 0 ? 5 : 200;
  return absl::CivilSecond(year, 1, 1, 0, 0, numbers.Between(-days * 86400, days * 86400));
}

TEST(Calendar, MatchesCivilTime) {
  Numbers numbers;
  for (int i = 0; i < 5000; ++i) {
    const absl::CivilSecond time = AnyTime(numbers);
    const absl::CivilDay day(time);
    const int micros = numbers.Between(0, 999999);
    const Expr at = Timestamp(time, micros);
    const absl::CivilDay monday = absl::PrevWeekday(day + 1, absl::Weekday::monday);
    const auto without_zero = [](int64_t year) { return year > 0 ? year : year - 1; };
    for (const auto& [part, expected] : std::initializer_list<std::pair<DatePart, int64_t>>{
             {DatePart::kMicroseconds, time.second() * 1000000 + micros},
             {DatePart::kMinute, time.minute()},
             {DatePart::kHour, time.hour()},
             {DatePart::kDay, time.day()},
             {DatePart::kWeek, (absl::GetYearDay(monday + 3) + 6) / 7},
             {DatePart::kMonth, time.month()},
             {DatePart::kQuarter, (time.month() + 2) / 3},
             {DatePart::kYear, without_zero(time.year())},
             {DatePart::kDayOfWeek, (day - monday + 1) % 7},
             {DatePart::kIsoDayOfWeek, day - monday + 1},
             {DatePart::kDayOfYear, absl::GetYearDay(day)},
             {DatePart::kIsoYear, without_zero((monday + 3).year())}}) {
      ASSERT_EQ(Show(Extract(part, at)), std::to_string(expected)) << time;
      if (part < DatePart::kDay) continue;
      ASSERT_EQ(Show(Extract(part, Cast(at, kDate))), std::to_string(expected)) << time;
    }
    for (const auto& [part, expected] : std::initializer_list<std::pair<DatePart, Expr>>{
             {DatePart::kMicroseconds, at},
             {DatePart::kMilliseconds, Timestamp(time, micros - micros % 1000)},
             {DatePart::kSecond, Timestamp(time)},
             {DatePart::kMinute, Timestamp(absl::CivilMinute(time))},
             {DatePart::kHour, Timestamp(absl::CivilHour(time))},
             {DatePart::kDay, Timestamp(day)},
             {DatePart::kWeek, Timestamp(monday)},
             {DatePart::kMonth, Timestamp(absl::CivilMonth(time))},
             {DatePart::kQuarter, Timestamp(absl::CivilMonth(time) - (time.month() - 1) % 3)},
             {DatePart::kYear, Timestamp(absl::CivilYear(time))}}) {
      ASSERT_EQ(Show(Truncate(part, at)), Show(expected)) << time;
    }

    const int months = numbers.Between(-1000, 1000);
    const absl::CivilMonth month = absl::CivilMonth(time) + months;
    const absl::CivilDay later =
        std::min(absl::CivilDay(month) + (time.day() - 1), absl::CivilDay(month + 1) - 1);
    ASSERT_EQ(Show(Call(Op::kAddMonths, kTimestamp, {at, Constant(kInt4, Int128{months})})),
              Show(Timestamp(time + (later - day) * 86400, micros)));
    ASSERT_TRUE(ParseValue(Show(at), kTimestamp).value() == at.value) << Show(at);
  }
}

TEST(Calendar, CountsErasAsPostgresDoes) {
  const auto eras = [](const char* date) {
    const Expr at = Literal(kTimestamp, date);
    std::string shown;
    for (const DatePart part : {DatePart::kDecade, DatePart::kCentury, DatePart::kMillennium}) {
      shown += Show(Extract(part, at)) + " " + Show(Cast(Truncate(part, at), kDate)) + "; ";
    }
    return shown;
  };
  EXPECT_EQ(eras("2000-12-31"), "200 2000-01-01; 20 1901-01-01; 2 1001-01-01; ");
  EXPECT_EQ(eras("2001-01-01"), "200 2000-01-01; 21 2001-01-01; 3 2001-01-01; ");
  EXPECT_EQ(eras("0001-01-01"), "0 0001-01-01 BC; 1 0001-01-01; 1 0001-01-01; ");
  EXPECT_EQ(eras("0001-12-31 BC"), "0 0001-01-01 BC; -1 0100-01-01 BC; -1 1000-01-01 BC; ");
  EXPECT_EQ(eras("0101-12-31 BC"), "-10 0101-01-01 BC; -2 0200-01-01 BC; -1 1000-01-01 BC; ");
}

TEST(Calendar, ExtractsFractions) {
  const Expr at = Literal(kTimestamp, "1969-12-31 23:59:58.5");
  EXPECT_EQ(Show(Extract(DatePart::kSecond, at, 6)), "58.500000");
  EXPECT_EQ(Show(Extract(DatePart::kMilliseconds, at, 3)), "58500.000");
  EXPECT_EQ(Show(Extract(DatePart::kEpoch, at, 6)), "-1.500000");
  EXPECT_EQ(Show(Extract(DatePart::kEpoch, Cast(at, kDate))), "-86400");
  EXPECT_EQ(Show(Extract(DatePart::kEpoch, Literal(kTimestamp, "99999-01-01"), 6)),
            "numeric field overflow");
}

TEST(Calendar, KeepsInfinitiesAndChecksRanges) {
  const Expr one = Literal(kInt4, "1");
  const Expr never = Literal(kDate, "-infinity");
  const Expr last = Literal(kDate, "5874897-12-31");
  const Expr first = Literal(kDate, "4714-11-24 BC");
  EXPECT_EQ(Show(Call(Op::kAddDays, kDate, {never, one})), "-infinity");
  EXPECT_EQ(Show(Truncate(DatePart::kYear, Cast(never, kTimestamp))), "-infinity");
  EXPECT_EQ(Show(Cast(Literal(kTimestampTz, "infinity"), kDate)), "infinity");
  EXPECT_EQ(Show(Extract(DatePart::kMonth, never)), "NULL");
  EXPECT_EQ(Show(Extract(DatePart::kYear, never)), "cannot convert NaN or infinity to numeric");
  EXPECT_EQ(Show(Call(Op::kDaysBetween, kInt4, {last, never})), "cannot subtract infinite dates");
  EXPECT_EQ(Show(Call(Op::kDaysBetween, kInt4, {last, first})), "2147483493");
  EXPECT_EQ(Show(Call(Op::kAddDays, kDate, {last, one})), "date out of range");
  EXPECT_EQ(Show(Call(Op::kAddDays, kDate, {first, Literal(kInt4, "-1")})), "date out of range");
  EXPECT_EQ(Show(Cast(last, kTimestamp)), "date out of range for timestamp");
  EXPECT_EQ(Show(Truncate(DatePart::kMonth, Cast(first, kTimestamp))), "timestamp out of range");
  EXPECT_EQ(
      Show(Call(Op::kAddMicros, kTimestamp, {Constant(kTimestamp, Int128{INT64_MAX - 2}), one})),
      "timestamp out of range");
}

TEST(Calendar, SaturatesLateDatesForComparisons) {
  const Expr late = Call(Op::kCast, kTimestamp, {Literal(kDate, "5874897-12-31")}, 1);
  const Expr last = Literal(kTimestamp, "294247-01-10 04:00:54.775805");
  EXPECT_EQ(Show(Call(Op::kGreater, kBool, {late, last})), "true");
  EXPECT_EQ(Show(Call(Op::kLess, kBool, {late, Literal(kTimestamp, "infinity")})), "true");
  EXPECT_FALSE(ParseValue("294247-01-10 04:00:54.775806", kTimestamp).ok());
}

}  // namespace
}  // namespace gpuagg::engine
