#include "client/cli/csv/date_text.h"

#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <limits>
#include <span>

#include "client/cli/csv/cursor.h"

namespace gpuagg::cli {
namespace {

using std::string_view_literals::operator""sv;

constexpr int64_t kSecondMicroseconds = 1'000'000;
constexpr int64_t kDayMicroseconds = 86'400 * kSecondMicroseconds;
// PostgreSQL's range: from 4714-11-24 BC to 5874897-12-31.
constexpr int64_t kFirstDay = -2'440'588;
constexpr int64_t kLastDay = 2'145'042'905;

constexpr std::array kMonths = {"january"sv,   "february"sv, "march"sv,    "april"sv,
                                "may"sv,       "june"sv,     "july"sv,     "august"sv,
                                "september"sv, "october"sv,  "november"sv, "december"sv};
constexpr std::array kWeekdays = {"monday"sv, "tuesday"sv,  "wednesday"sv, "thursday"sv,
                                  "friday"sv, "saturday"sv, "sunday"sv};

// One of the three numbers of a date.
struct Part {
  int64_t value = 0;
  size_t digits = 0;
};

Part ReadPart(Cursor& cursor) {
  constexpr size_t kMaxYearDigits = 7;
  Part part;
  part.digits = cursor.Number(kMaxYearDigits, part.value);
  return part;
}

bool IsShort(Part part) { return part.digits == 1 || part.digits == 2; }
bool IsYear(Part part) { return part.digits == 2 || part.digits == 4; }

// Takes one of the names, whole or cut to three letters or more, and gives its place from 1.
int64_t ReadName(Cursor& cursor, std::span<const std::string_view> names) {
  Cursor ahead = cursor;
  const std::string_view word = ahead.Letters();
  for (size_t i = 0; i < names.size() && word.size() >= 3; ++i) {
    if (!EqualsIgnoringCase(word, names[i].substr(0, word.size()))) continue;
    ahead.Skip('.');
    cursor = ahead;
    return static_cast<int64_t>(i) + 1;
  }
  return 0;
}

// Gives a year of two digits its century. Spreadsheets and PostgreSQL differ on 30 to 69.
Part FullYear(Part year, const Notation& notation) {
  const int first = notation.first_year.value_or(1970);
  if (year.digits == 2) year.value = first + (year.value + 100 - first % 100) % 100;
  return year;
}

Traits TraitsOfYear(Part year, const Notation& notation) {
  const bool is_disputed = year.digits == 2 && year.value >= 30 && year.value < 70;
  return is_disputed && !notation.first_year ? Traits{kNeedsCentury} : 0;
}

// Counts the days since 1970. Gives nothing for a date that does not exist.
std::optional<int64_t> DaysOf(Part year, int64_t month, int64_t day, bool is_bc = false) {
  constexpr int64_t kEraYears = 400;
  constexpr int64_t kEraDays = 146'097;
  if (year.value == 0) return {};
  if (is_bc) year.value = 1 - year.value;
  // The calendar repeats, and std::chrono's years have only 16 bits.
  const std::chrono::year_month_day date(
      std::chrono::year(static_cast<int>(year.value % kEraYears)), std::chrono::month(month),
      std::chrono::day(day));
  if (!date.ok()) return {};
  const int64_t days =
      std::chrono::sys_days(date).time_since_epoch().count() + year.value / kEraYears * kEraDays;
  return days >= kFirstDay && days <= kLastDay ? std::optional(days) : std::nullopt;
}

void SetDays(std::optional<int64_t> days, DateTime& date) {
  date.is_valid = days.has_value();
  date.days = days.value_or(0);
  date.traits |= days ? kIsDate : kIsInvalidDate;
}

// Reads the parts of a date such as 01/02/2024 or 01/02/24.
void SetDaysInOrder(const std::array<Part, 3>& parts, char separator, const Notation& notation,
                    DateTime& date) {
  const auto [first, second, third] = parts;
  const Part year = FullYear(third, notation);
  // The date in each DateOrder.
  const std::array<std::optional<int64_t>, 3> readings = {
      DaysOf(year, second.value, first.value), DaysOf(year, first.value, second.value),
      first.digits == 2 && third.digits == 2
          ? DaysOf(FullYear(first, notation), second.value, third.value)
          : std::nullopt};
  const std::optional<int64_t> chosen = readings[static_cast<size_t>(notation.date_order)];
  const bool is_year_first = notation.date_order == DateOrder::kYearFirst || first.value > 31;
  date.traits |= TraitsOfYear(is_year_first ? first : third, notation);
  if (notation.is_order_given) return SetDays(chosen, date);
  std::optional<int64_t> found;
  Traits traits = kIsDate;
  for (size_t order = 0; order < readings.size(); ++order) {
    if (!readings[order]) {
      traits |= kIsNotDayFirst << order;
      continue;
    }
    // Those who write 01.02.2024 put the day first.
    const bool is_dotted = separator == '.' && third.digits == 4;
    if (found && found != readings[order] && !is_dotted) traits |= kNeedsOrder;
    found = readings[order];
  }
  date.traits |= found ? traits : kIsInvalidDate;
  date.is_valid = chosen.has_value();
  date.days = chosen.value_or(0);
}

bool SkipSeparator(Cursor& cursor) {
  const bool has_mark =
      cursor.Skip('-') || cursor.Skip('/') || cursor.Skip(',') || cursor.Skip('.');
  return cursor.Skip(' ') || has_mark;
}

void SkipOrdinal(Cursor& cursor) {
  Cursor ahead = cursor;
  if (IsAnyOf(ahead.Letters(), {"st", "nd", "rd", "th"})) cursor = ahead;
}

// Reads 31 Jan 2024, 31-Jan-24, 2024-Jan-31 or January 31, 2024, perhaps after a weekday.
void ReadDateWithName(Cursor& cursor, const Notation& notation, DateTime& date) {
  if (ReadName(cursor, kWeekdays) != 0) SkipSeparator(cursor);
  int64_t month = ReadName(cursor, kMonths);
  if (month != 0) SkipSeparator(cursor);
  cursor.Skip(' ');
  Part day = ReadPart(cursor);
  SkipOrdinal(cursor);
  if (!SkipSeparator(cursor) && month != 0) return;
  if (month == 0) {
    month = ReadName(cursor, kMonths);
    SkipSeparator(cursor);
  }
  Part year = ReadPart(cursor);
  if (day.digits == 4 && year.digits == 2) std::swap(day, year);
  if (month == 0 || !IsShort(day) || !IsYear(year)) return;
  date.traits |= TraitsOfYear(year, notation);
  SetDays(DaysOf(FullYear(year, notation), month, day.value), date);
}

void ReadDate(Cursor& cursor, const Notation& notation, bool is_bc, DateTime& date) {
  const Cursor start = cursor;
  const Part first = ReadPart(cursor);
  const char separator = cursor.Peek();
  if (first.digits == 0 || !(cursor.Skip('-') || cursor.Skip('/') || cursor.Skip('.')) ||
      !IsDigit(cursor.Peek())) {
    cursor = start;
    if (!is_bc) ReadDateWithName(cursor, notation, date);
    return;
  }
  const Part second = ReadPart(cursor);
  if (!IsShort(second) || !cursor.Skip(separator)) return;
  const Part third = ReadPart(cursor);
  // Versions and part numbers are written in these ways too, but seldom with two digits a part.
  const bool is_padded = second.digits == 2 && third.digits == 2;
  if (first.digits >= 4) {
    if (!IsShort(third) || (first.digits > 4 && separator != '-')) return;
    if (!is_padded && (separator == '.' || first.digits > 4)) return;
    return SetDays(DaysOf(first, second.value, third.value, is_bc), date);
  }
  if (is_bc || !IsShort(first) || !IsYear(third)) return;
  const bool may_be_version = separator != '/' && !(is_padded && first.digits == 2);
  if (third.digits == 2 && may_be_version && !notation.is_order_given) return;
  SetDaysInOrder({first, second, third}, separator, notation, date);
}

int64_t MicrosecondsOf(std::string_view fraction) {
  constexpr size_t kDigits = 6;
  if (fraction.size() <= kDigits) {
    int64_t microseconds = 0;
    for (size_t i = 0; i < kDigits; ++i) {
      microseconds = microseconds * 10 + (i < fraction.size() ? fraction[i] - '0' : 0);
    }
    return microseconds;
  }
  // PostgreSQL rounds through a double.
  std::array<char, 32> text = {'.'};
  const size_t size = 1 + fraction.copy(text.data() + 1, text.size() - 1);
  double part = 0;
  std::from_chars(text.data(), text.data() + size, part);
  return std::llrint(part * kSecondMicroseconds);
}

bool ReadTime(Cursor& cursor, DateTime& date) {
  int64_t hour = 0;
  int64_t minute = 0;
  int64_t second = 0;
  int64_t fraction = 0;
  if (cursor.Number(2, hour) == 0 || !cursor.Skip(':') || cursor.Number(2, minute) != 2) {
    return false;
  }
  if (cursor.Skip(':')) {
    if (cursor.Number(2, second) != 2) return false;
    if (cursor.Skip('.') || cursor.Skip(',')) {
      const std::string_view digits = cursor.Digits();
      fraction = MicrosecondsOf(digits);
      date.has_nanoseconds = digits.find_first_not_of('0', 6) != std::string_view::npos;
    }
  }
  if (!cursor.AtEnd()) {
    if (!cursor.Skip(' ')) cursor.SkipWord("\u202f");
    const bool is_afternoon = cursor.SkipWord("pm") || cursor.SkipWord("p.m.");
    if (is_afternoon || cursor.SkipWord("am") || cursor.SkipWord("a.m.")) {
      if (hour > 12) return false;
      hour = hour % 12 + (is_afternoon ? 12 : 0);
      cursor.Skip(' ');
    }
  }
  date.traits |= kHasTime;
  date.time_microseconds = ((hour * 60 + minute) * 60 + second) * kSecondMicroseconds + fraction;
  return minute <= 59 && second <= 60 && date.time_microseconds <= kDayMicroseconds;
}

bool ReadZone(Cursor& cursor, DateTime& date) {
  date.traits |= kHasZone;
  // GMT+1 is east of Greenwich to most people and west of it to PostgreSQL, so it is not read.
  if (cursor.SkipWord("z") || cursor.SkipWord("utc") || cursor.SkipWord("gmt")) return true;
  const int sign = cursor.Sign();
  int64_t hours = 0;
  int64_t minutes = 0;
  int64_t seconds = 0;
  if (sign == 0 || cursor.Number(2, hours) == 0) return false;
  if ((cursor.Skip(':') || IsDigit(cursor.Peek())) && cursor.Number(2, minutes) != 2) return false;
  if (cursor.Skip(':') && cursor.Number(2, seconds) != 2) return false;
  date.zone_seconds = sign * ((hours * 60 + minutes) * 60 + seconds);
  return hours <= 15 && minutes <= 59 && seconds <= 59;
}

template <typename Integer>
Integer Infinity(int sign) {
  return sign < 0 ? std::numeric_limits<Integer>::min() : std::numeric_limits<Integer>::max();
}

}  // namespace

DateTime ScanDateTime(std::string_view text, const Notation& notation) {
  const bool is_bc = text.size() > 3 && EqualsIgnoringCase(text.substr(text.size() - 3), " bc");
  if (is_bc) text.remove_suffix(3);
  DateTime date;
  Cursor cursor(text);
  ReadDate(cursor, notation, is_bc, date);
  if ((date.traits & (kIsDate | kIsInvalidDate)) == 0) {
    cursor = Cursor(text);
    const int sign = cursor.Sign() < 0 ? -1 : 1;
    if (is_bc || !EqualsIgnoringCase(cursor.rest(), "infinity")) return {};
    return {.traits = kIsInfinite, .is_valid = true, .infinity = sign};
  }
  if (!cursor.AtEnd()) {
    cursor.Skip(',');
    if (!cursor.Skip(' ') && !cursor.Skip('T')) return {};
    cursor.Skip(' ');
    if (!IsDigit(cursor.Peek())) return {};
    if (!ReadTime(cursor, date) || (!cursor.AtEnd() && !ReadZone(cursor, date)) ||
        !cursor.AtEnd()) {
      return {.traits = kIsInvalidDate};
    }
  }
  if ((date.traits & kHasZone) == 0) date.traits |= kLacksZone;
  return (date.traits & kIsInvalidDate) != 0 ? DateTime{.traits = kIsInvalidDate} : date;
}

DateTime ScanCompactDate(std::string_view text) {
  Cursor cursor(text);
  Part year;
  int64_t month = 0;
  int64_t day = 0;
  year.digits = cursor.Number(4, year.value);
  cursor.Number(2, month);
  DateTime date;
  if (cursor.Number(2, day) == 2 && cursor.AtEnd()) SetDays(DaysOf(year, month, day), date);
  return date;
}

bool DateTime::FitsExactly(TypeId type) const {
  if (infinity != 0) return true;
  if (has_nanoseconds || (type == TypeId::kDate && time_microseconds != 0)) return false;
  return ((traits & kHasZone) != 0) == (type == TypeId::kTimestampTz);
}

std::optional<int32_t> DateTime::ToDate() const {
  if (!is_valid) return {};
  return infinity != 0 ? Infinity<int32_t>(infinity) : static_cast<int32_t>(days);
}

std::optional<int64_t> DateTime::ToTimestamp(bool in_utc) const {
  if (!is_valid) return {};
  if (infinity != 0) return Infinity<int64_t>(infinity);
  const int64_t time = time_microseconds - (in_utc ? zone_seconds : 0) * kSecondMicroseconds;
  int64_t timestamp = 0;
  if (__builtin_mul_overflow(days, kDayMicroseconds, &timestamp) ||
      __builtin_add_overflow(timestamp, time, &timestamp) || timestamp == Infinity<int64_t>(1) ||
      timestamp < kFirstDay * kDayMicroseconds) {
    return {};
  }
  return timestamp;
}

}  // namespace gpuagg::cli
