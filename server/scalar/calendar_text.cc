#include <algorithm>
#include <charconv>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/time/civil_time.h"
#include "kernels/functions/calendar.h"
#include "server/scalar/input_error.h"
#include "server/scalar/time_zone_names.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

using kernels::kMicrosPerDay;
using kernels::kMicrosPerSecond;

constexpr absl::CivilDay kEpoch(1970, 1, 1);
constexpr int kMaxZoneHours = 15;

struct Clock {
  int64_t hours = 0;
  int64_t minutes = 0;
  int64_t seconds = 0;

  int64_t micros() const { return ((hours * 60 + minutes) * 60 + seconds) * kMicrosPerSecond; }
};

// The fields of a date or a time as they were written, before their ranges are checked.
struct Fields {
  int64_t year = 0;
  int64_t month = 0;
  int64_t day = 0;
  bool before_christ = false;
  Clock time;
  int64_t fraction_micros = 0;
  absl::string_view zone_name;
  bool has_offset = false;
  Clock zone;
  bool zone_is_west = false;
};

class FieldReader {
 public:
  explicit FieldReader(absl::string_view text) : rest_(text) {}

  std::optional<Fields> Read() {
    if (!ReadDate()) return std::nullopt;
    const bool read_era = ReadEra();
    if ((Take("T") || CountDigits() > 0) && !ReadTime()) return std::nullopt;
    if (!ReadZone()) return std::nullopt;
    if (!read_era) ReadEra();
    return rest_.empty() ? std::optional(fields_) : std::nullopt;
  }

  // A date before the time and a zone after it are allowed, as in PostgreSQL.
  std::optional<Fields> ReadTimeOfDay() {
    const absl::string_view text = rest_;
    if (!ReadDate()) rest_ = text;
    SkipSpace();
    Take("T");
    if (!ReadTime()) return std::nullopt;
    SkipSpace();
    if (const bool is_pm = Take("PM"); is_pm || Take("AM")) {
      int64_t& hours = fields_.time.hours;
      hours = hours > 12 ? 25 : hours % 12 + (is_pm ? 12 : 0);  // 25 is out of range
    }
    return ReadZone() && rest_.empty() ? std::optional(fields_) : std::nullopt;
  }

 private:
  bool Take(absl::string_view word) {
    if (!absl::StartsWithIgnoreCase(rest_, word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void SkipSpace() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  size_t CountDigits() const {
    return std::find_if_not(rest_.begin(), rest_.end(), absl::ascii_isdigit) - rest_.begin();
  }

  bool TakeNumber(size_t min_digits, size_t max_digits, int64_t& number) {
    const size_t digits = std::min(CountDigits(), max_digits);
    if (digits < min_digits) return false;
    std::from_chars(rest_.data(), rest_.data() + digits, number);
    rest_.remove_prefix(digits);
    return true;
  }

  bool ReadDate() {
    const absl::string_view after_digits = rest_.substr(CountDigits(), 1);
    const absl::string_view separator =
        after_digits == "-" || after_digits == "/" ? after_digits : "";
    const size_t min_digits = separator.empty() ? 2 : 1;
    return TakeNumber(3, separator.empty() ? 4 : 9, fields_.year) && Take(separator) &&
           TakeNumber(min_digits, 2, fields_.month) && Take(separator) &&
           TakeNumber(min_digits, 2, fields_.day) && CountDigits() == 0;
  }

  bool ReadEra() {
    SkipSpace();
    fields_.before_christ = Take("BC");
    const bool found = fields_.before_christ || Take("AD");
    SkipSpace();
    return found;
  }

  // Reads H[H][:M[M][:S[S]]], HHMM or HHMMSS. Returns how many of the three fields there were.
  int ReadClock(Clock& clock) {
    const size_t digits = CountDigits();
    if (digits > 2 && digits != 4 && digits != 6) return 0;
    int count = 0;
    for (int64_t* field : {&clock.hours, &clock.minutes, &clock.seconds}) {
      if (count > 0 && (digits > 2 ? CountDigits() == 0 : !Take(":"))) break;
      if (!TakeNumber(1, 2, *field)) return 0;
      ++count;
    }
    return count;
  }

  bool ReadTime() {
    const int count = ReadClock(fields_.time);
    if (count == 3 && absl::StartsWith(rest_, ".")) {
      const char* point = rest_.data();
      rest_.remove_prefix(1);
      ConsumeWhile(rest_, absl::ascii_isdigit);
      // PostgreSQL reads the fraction as a double too, so half a microsecond rounds the same way.
      double fraction = 0;
      std::from_chars(point, rest_.data(), fraction);
      fields_.fraction_micros = std::llrint(fraction * kMicrosPerSecond);
    }
    return count >= 2;
  }

  bool ReadZone() {
    SkipSpace();
    absl::string_view after = rest_;
    const absl::string_view word = ConsumeWhile(
        after, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/_+-:", c); });
    if (!word.empty() && absl::ascii_isalpha(word[0])) {
      if (absl::EqualsIgnoreCase(word, "BC") || absl::EqualsIgnoreCase(word, "AD")) return true;
      fields_.zone_name = word;
      rest_ = after;
      return true;
    }
    fields_.zone_is_west = Take("-");
    fields_.has_offset = fields_.zone_is_west || Take("+");
    return !fields_.has_offset || ReadClock(fields_.zone) > 0;
  }

  absl::string_view rest_;
  Fields fields_;
};

absl::Status RangeError(absl::string_view what, absl::string_view text,
                        absl::string_view state = sql_state::kDatetimeFieldOverflow) {
  return WithSqlState(
      absl::OutOfRangeError(absl::StrCat(what, " out of range: ", QuoteInput(text))), state);
}

Int128 InfinityOf(TypeId type) {
  return type == TypeId::kDate ? kernels::kInfiniteDate : kernels::kInfiniteTimestamp;
}

}  // namespace

absl::StatusOr<Value> ParseCalendarValue(absl::string_view text, TypeId type, TimeZone time_zone) {
  const absl::string_view trimmed = absl::StripAsciiWhitespace(text);
  if (absl::EqualsIgnoreCase(trimmed, "infinity")) return InfinityOf(type);
  if (absl::EqualsIgnoreCase(trimmed, "-infinity")) return ~InfinityOf(type);
  if (absl::EqualsIgnoreCase(trimmed, "epoch")) return Int128{0};
  const std::optional<Fields> fields = FieldReader(trimmed).Read();
  const auto syntax_error = [&] {
    return InputSyntaxError(type == TypeId::kTimestamp ? "timestamp" : TypeName({type}), text,
                            sql_state::kInvalidDatetimeFormat);
  };
  if (!fields) return syntax_error();
  if (!fields->zone_name.empty()) {
    const absl::StatusOr<TimeZone> named = ParseTimeZone(fields->zone_name);
    // To PostgreSQL, an unknown word of letters alone may be anything.
    const bool is_word = std::ranges::all_of(fields->zone_name, absl::ascii_isalpha);
    if (!named.ok()) return is_word ? syntax_error() : named.status();
    time_zone = *named;
  }

  const absl::CivilDay day(fields->before_christ ? 1 - fields->year : fields->year, fields->month,
                           fields->day);
  int64_t micros = fields->time.micros() + fields->fraction_micros;
  if (fields->year == 0 || day.month() != fields->month || day.day() != fields->day ||
      fields->time.minutes > 59 || fields->time.seconds > 60 || micros > kMicrosPerDay) {
    return RangeError("date/time field value", text);
  }
  const Clock& zone = fields->zone;
  if (zone.hours > kMaxZoneHours || zone.minutes > 59 || zone.seconds > 59) {
    return RangeError("time zone displacement", text, sql_state::kInvalidTimeZoneDisplacementValue);
  }

  const Int128 date = day - kEpoch;
  if (type == TypeId::kDate) {
    if (date < kernels::kFirstDate || date > kernels::kLastDate) return RangeError("date", text);
    return date;
  }
  if (type == TypeId::kTimestampTz) micros += fields->zone_is_west ? zone.micros() : -zone.micros();
  Int128 timestamp = date * kMicrosPerDay + micros;
  if (type == TypeId::kTimestampTz && !fields->has_offset) {
    timestamp +=
        time_zone.ShiftAt(TimeZone::Direction::kFromLocal, static_cast<int64_t>(timestamp));
  }
  if (timestamp < kernels::kFirstTimestamp || timestamp > kernels::kLastTimestamp) {
    return RangeError("timestamp", text);
  }
  return timestamp;
}

absl::StatusOr<Value> ParseTimeOfDay(absl::string_view text) {
  const std::optional<Fields> fields =
      FieldReader(absl::StripAsciiWhitespace(text)).ReadTimeOfDay();
  if (!fields) return InputSyntaxError("time", text, sql_state::kInvalidDatetimeFormat);
  const int64_t micros = fields->time.micros() + fields->fraction_micros;
  if (fields->time.minutes > 59 || fields->time.seconds > 60 || micros > kMicrosPerDay) {
    return RangeError("date/time field value", text);
  }
  return Int128{micros};
}

std::string FormatClock(uint64_t micros) {
  const uint64_t seconds = micros / kMicrosPerSecond;
  std::string text =
      absl::StrFormat("%02d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
  if (micros % kMicrosPerSecond != 0) {
    absl::StrAppendFormat(&text, ".%06d", micros % kMicrosPerSecond);
    text.erase(text.find_last_not_of('0') + 1);
  }
  return text;
}

std::string FormatCalendarValue(int64_t value, TypeId type, TimeZone zone) {
  if (value == InfinityOf(type)) return "infinity";
  if (value == ~InfinityOf(type)) return "-infinity";
  const int64_t offset =
      type == TypeId::kTimestampTz ? zone.ShiftAt(TimeZone::Direction::kToLocal, value) : 0;
  // The local time may not fit an int64.
  const int64_t from_midnight = kernels::floor_modulo(value, kMicrosPerDay) + offset;
  const absl::CivilDay day =
      kEpoch + (type == TypeId::kDate ? value
                                      : kernels::date_from_timestamp(value) +
                                            kernels::floor_divide(from_midnight, kMicrosPerDay));
  const bool before_christ = day.year() <= 0;
  std::string text = absl::StrFormat("%04d-%02d-%02d", before_christ ? 1 - day.year() : day.year(),
                                     day.month(), day.day());
  if (type != TypeId::kDate) {
    text += " " + FormatClock(kernels::floor_modulo(from_midnight, kMicrosPerDay));
  }
  if (type == TypeId::kTimestampTz) text += FormatOffset(offset / kMicrosPerSecond);
  if (before_christ) text += " BC";
  return text;
}

}  // namespace gpuagg::engine
