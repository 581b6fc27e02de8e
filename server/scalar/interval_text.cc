#include "server/scalar/interval_text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/scalar/date_parts.h"
#include "server/scalar/input_error.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

using enum DatePart;

// The length of one unit, or all zeros for a part such as `dow` that is no unit.
IntervalParts LengthOf(DatePart unit) {
  constexpr std::pair<DatePart, IntervalParts> kLengths[] = {
      {kMicroseconds, {.micros = 1}},
      {kMilliseconds, {.micros = 1'000}},
      {kSecond, {.micros = 1'000'000}},
      {kMinute, {.micros = 60'000'000}},
      {kHour, {.micros = 3'600'000'000}},
      {kDay, {.days = 1}},
      {kWeek, {.days = 7}},
      {kMonth, {.months = 1}},
      {kYear, {.months = 12}},
      {kDecade, {.months = 120}},
      {kCentury, {.months = 1'200}},
      {kMillennium, {.months = 12'000}},
  };
  for (const auto& [part, length] : kLengths) {
    if (part == unit) return length;
  }
  return {};
}

DatePart SmallestOf(IntervalFields fields) {
  if (fields.bits & IntervalFields::kSecond) return kSecond;
  if (fields.bits & IntervalFields::kMinute) return kMinute;
  if (fields.bits & IntervalFields::kHour) return kHour;
  if (fields.bits & IntervalFields::kDay) return kDay;
  return fields.bits & IntervalFields::kMonth ? kMonth : kYear;
}

bool IsDigitOrPoint(char c) { return absl::ascii_isdigit(c) || c == '.'; }

// Sums the fields of one interval. Its methods return false for bad syntax.
class IntervalReader {
 public:
  explicit IntervalReader(IntervalFields fields) : fields_(fields) {}

  bool Read(absl::string_view text) {
    text = absl::StripAsciiWhitespace(text);
    const bool is_valid =
        absl::ConsumePrefix(&text, "P") ? ReadIso(text) : ReadWords(absl::AsciiStrToLower(text));
    return is_valid && units_seen_ != 0;
  }

  // The months, days and microseconds.
  std::array<Int128, 3> Total() const {
    const IntervalParts unit = LengthOf(SmallestOf(fields_));
    if (unit.months != 0) return {months_ - months_ % unit.months, 0, 0};
    if (unit.days != 0) return {months_, days_, 0};
    const bool keeps_fraction = SmallestOf(fields_) == kSecond;
    return {months_, days_, micros_ - (keeps_fraction ? 0 : micros_ % unit.micros)};
  }

 private:
  bool ReadIso(absl::string_view text) {
    absl::string_view letters = "YMWD";  // of the units that may come next
    while (!text.empty()) {
      if (absl::ConsumePrefix(&text, "T")) {
        letters = "HMS";
        continue;
      }
      const int sign = ConsumeSign(text);
      const absl::string_view number = ConsumeWhile(text, IsDigitOrPoint);
      if (text.empty() || !absl::StrContains(letters, text[0])) return false;
      const bool is_month = text[0] == 'M' && letters != "HMS";
      const std::optional<DatePart> unit =
          is_month ? kMonth : DatePartNamed(absl::AsciiStrToLower(text.substr(0, 1)));
      if (!unit || !Add(sign, number, *unit)) return false;
      text.remove_prefix(1);
    }
    return true;
  }

  bool ReadWords(absl::string_view text) {
    absl::ConsumePrefix(&text, "@");
    const bool ago = absl::ConsumeSuffix(&text, " ago");
    const auto skip_spaces = [&] {
      ConsumeWhile(text, [](char c) { return absl::ascii_isspace(c) || c == ','; });
    };
    for (skip_spaces(); !text.empty(); skip_spaces()) {
      const int sign = ConsumeSign(text) * (ago ? -1 : 1);
      skip_spaces();
      const absl::string_view field =
          ConsumeWhile(text, [](char c) { return IsDigitOrPoint(c) || c == ':' || c == '-'; });
      skip_spaces();
      if (absl::StrContains(field, ':')) {
        if (!AddTime(sign, field)) return false;
      } else if (const size_t dash = field.find('-'); dash != absl::string_view::npos) {
        if (!IsBelow(field.substr(dash + 1), 12) || !Add(sign, field.substr(0, dash), kYear) ||
            !Add(sign, field.substr(dash + 1), kMonth)) {
          return false;
        }
      } else {
        const absl::string_view word = ConsumeWhile(text, absl::ascii_isalpha);
        // A bare number is of days if a time follows.
        const std::optional<DatePart> unit = !word.empty()  ? DatePartNamed(word)
                                             : text.empty() ? SmallestOf(fields_)
                                                            : kDay;
        if (!unit || !Add(sign, field, *unit)) return false;
      }
    }
    return true;
  }

  bool AddTime(int sign, absl::string_view field) {
    const std::vector<absl::string_view> parts = absl::StrSplit(field, absl::MaxSplits(':', 2));
    const bool is_minutes_and_seconds =
        parts.size() == 2 && (absl::StrContains(parts[1], '.') ||
                              fields_.bits == (IntervalFields::kMinute | IntervalFields::kSecond));
    DatePart unit = is_minutes_and_seconds ? kMinute : kHour;
    for (const absl::string_view part : parts) {
      if (unit != kHour && !IsBelow(part, unit == kSecond ? 61 : 60)) return false;
      if (!Add(sign, part, unit)) return false;
      unit = unit == kHour ? kMinute : kSecond;
    }
    return true;
  }

  static bool IsBelow(absl::string_view number, double bound) {
    double value = 0;
    return absl::SimpleAtod(number, &value) && value >= 0 && value < bound;
  }

  bool Add(int sign, absl::string_view number, DatePart part) {
    const IntervalParts unit = LengthOf(part);
    if (unit.months == 0 && unit.days == 0 && unit.micros == 0) return false;
    const int bit = 1 << static_cast<int>(part);
    if (number.empty() || number == "." || (units_seen_ & bit) != 0) return false;
    units_seen_ |= bit;
    Int128 whole = 0;
    for (const char digit : ConsumeWhile(number, absl::ascii_isdigit)) {
      whole = std::min(whole * 10 + (digit - '0'), PowerOfTen(20));  // out of any part's range
    }
    double fraction = 0;
    if (!number.empty() && !absl::SimpleAtod(absl::StrCat("0", number), &fraction)) return false;

    // A fraction of a year is whole months. Other fractions spill into days, and then the time.
    const double months = unit.months > 1 ? std::rint(fraction * unit.months) : 0;
    double days = 0;
    const double day_fraction =
        std::modf(fraction * (unit.months == 1 ? kDaysPerMonth : unit.days), &days);
    const double micros =
        day_fraction * kMicrosPerDay + fraction * static_cast<double>(unit.micros);
    months_ += sign * (whole * unit.months + static_cast<Int128>(months));
    days_ += sign * (whole * unit.days + static_cast<Int128>(days));
    micros_ += sign * (whole * unit.micros + static_cast<Int128>(std::rint(micros)));
    return true;
  }

  IntervalFields fields_;
  int units_seen_ = 0;
  Int128 months_ = 0;
  Int128 days_ = 0;
  Int128 micros_ = 0;
};

}  // namespace

absl::StatusOr<Value> ParseInterval(absl::string_view text, IntervalFields fields) {
  IntervalReader reader(fields);
  if (!reader.Read(text)) {
    return InputSyntaxError("interval", text, sql_state::kInvalidDatetimeFormat);
  }
  const auto [months, days, micros] = reader.Total();
  if (const std::optional<Int128> value = IntervalValue(months, days, micros)) return Value(*value);
  if (months == static_cast<int32_t>(months) && days == static_cast<int32_t>(days) &&
      micros == static_cast<int64_t>(micros)) {
    return WithSqlState(absl::OutOfRangeError("interval out of range"),
                        sql_state::kDatetimeFieldOverflow);
  }
  return WithSqlState(
      absl::OutOfRangeError("interval field value out of range: " + QuoteInput(text)),
      sql_state::kIntervalFieldOverflow);
}

std::string FormatInterval(IntervalParts parts) {
  std::string text;
  bool follows_negative = false;
  const auto start = [&](int64_t count) {
    absl::StrAppend(&text, text.empty() ? "" : " ", count < 0 ? "-" : follows_negative ? "+" : "");
    follows_negative = count < 0;
    return count < 0 ? -static_cast<uint64_t>(count) : count;
  };
  const std::pair<int, const char*> counts[] = {
      {parts.months / 12, " year"}, {parts.months % 12, " mon"}, {parts.days, " day"}};
  for (const auto& [count, unit] : counts) {
    if (count == 0) continue;
    const uint64_t magnitude = start(count);
    absl::StrAppend(&text, magnitude, unit, count == 1 ? "" : "s");
  }
  if (text.empty() || parts.micros != 0) text += FormatClock(start(parts.micros));
  return text;
}

}  // namespace gpuagg::engine
