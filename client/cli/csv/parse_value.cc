#include "client/cli/csv/parse_value.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "absl/strings/match.h"
#include "absl/time/civil_time.h"

namespace gpuagg::cli {
namespace {

constexpr int64_t kSecondMicroseconds = 1'000'000;
constexpr int64_t kDayMicroseconds = 86'400 * kSecondMicroseconds;
constexpr absl::CivilDay kEpoch(1970, 1, 1);
// PostgreSQL's range. Year 0 is 1 BC.
constexpr absl::CivilDay kFirstDay(-4713, 11, 24);
constexpr absl::CivilDay kLastDay(5874897, 12, 31);

class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  bool AtEnd() const { return rest_.empty(); }
  bool AtDigit() const { return !AtEnd() && IsDigit(rest_[0]); }

  bool Skip(char character) {
    if (!rest_.starts_with(character)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool SkipWord(std::string_view word) {
    if (!EqualsIgnoringCase(rest_.substr(0, word.size()), word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  // -1, 1, or 0 if there is none.
  int Sign() {
    if (Skip('-')) return -1;
    return Skip('+') ? 1 : 0;
  }

  std::string_view Digits(size_t most = std::string_view::npos) {
    size_t count = 0;
    while (count < std::min(most, rest_.size()) && IsDigit(rest_[count])) ++count;
    const std::string_view digits = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return digits;
  }

  bool Number(size_t fewest_digits, size_t most_digits, int64_t& number) {
    const std::string_view digits = Digits(most_digits);
    number = 0;
    for (const char digit : digits) number = number * 10 + (digit - '0');
    return digits.size() >= fewest_digits;
  }

 private:
  std::string_view rest_;
};

std::optional<int64_t> ReadTime(Cursor& cursor) {
  int64_t hour = 0;
  int64_t minute = 0;
  int64_t second = 0;
  int64_t fraction = 0;
  if (!cursor.Number(1, 2, hour) || !cursor.Skip(':') || !cursor.Number(2, 2, minute)) return {};
  if (cursor.Skip(':')) {
    if (!cursor.Number(2, 2, second)) return {};
    if (cursor.Skip('.')) {
      const auto part = ParseNumber<double>("." + std::string(cursor.Digits()));
      if (!part) return {};
      fraction = std::llrint(*part * kSecondMicroseconds);
    }
  }
  const int64_t time = ((hour * 60 + minute) * 60 + second) * kSecondMicroseconds + fraction;
  if (minute > 59 || second > 60 || time > kDayMicroseconds) return {};
  return time;
}

// False if there is a zone and it is malformed.
bool ReadZone(Cursor& cursor, Moment& moment) {
  if (cursor.SkipWord("z") || cursor.SkipWord("utc") || cursor.SkipWord("gmt")) {
    moment.zone_seconds = 0;
    return true;
  }
  const int sign = cursor.Sign();
  if (sign == 0) return true;
  int64_t hours = 0;
  int64_t minutes = 0;
  int64_t seconds = 0;
  if (!cursor.Number(1, 2, hours)) return false;
  if ((cursor.Skip(':') || cursor.AtDigit()) && !cursor.Number(2, 2, minutes)) return false;
  if (cursor.Skip(':') && !cursor.Number(2, 2, seconds)) return false;
  moment.zone_seconds = sign * ((hours * 60 + minutes) * 60 + seconds);
  return hours <= 15 && minutes <= 59 && seconds <= 59;
}

template <typename Integer>
Integer Infinity(int sign) {
  return sign < 0 ? std::numeric_limits<Integer>::min() : std::numeric_limits<Integer>::max();
}

}  // namespace

bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  return a.size() == b.size() && absl::EqualsIgnoreCase({a.data(), a.size()}, {b.data(), b.size()});
}

std::optional<bool> ParseBool(std::string_view text) {
  const auto abbreviates = [&](std::string_view word) {
    return !text.empty() && EqualsIgnoringCase(text, word.substr(0, text.size()));
  };
  if (EqualsIgnoringCase(text, "o")) return {};
  if (std::ranges::any_of(std::array{"true", "yes", "on", "1"}, abbreviates)) return true;
  if (std::ranges::any_of(std::array{"false", "no", "off", "0"}, abbreviates)) return false;
  return {};
}

template <typename Number>
std::optional<Number> ParseNumber(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  // from_chars takes "nan(anything)" too.
  if (error != std::errc() || end != text.end() || text.back() == ')') return {};
  return number;
}

template std::optional<int16_t> ParseNumber(std::string_view);
template std::optional<int32_t> ParseNumber(std::string_view);
template std::optional<int64_t> ParseNumber(std::string_view);
template std::optional<float> ParseNumber(std::string_view);
template std::optional<double> ParseNumber(std::string_view);

std::optional<int64_t> ParseNumeric(std::string_view text, Type type) {
  Cursor cursor(text);
  const int sign = cursor.Sign();
  const std::string_view whole = cursor.Digits();
  const std::string_view fraction = cursor.Skip('.') ? cursor.Digits() : "";
  int64_t exponent = 0;
  if (cursor.Skip('e') || cursor.Skip('E')) {
    const int exponent_sign = cursor.Sign();
    if (!cursor.Number(1, 4, exponent)) return {};
    if (exponent_sign < 0) exponent = -exponent;
  }
  if (!cursor.AtEnd() || (whole.empty() && fraction.empty())) return {};

  const auto digit_at = [&](size_t i) {
    if (i < whole.size()) return whole[i] - '0';
    return i - whole.size() < fraction.size() ? fraction[i - whole.size()] - '0' : 0;
  };
  uint64_t limit = 1;
  for (int i = 0; i < type.precision; ++i) limit *= 10;
  const int64_t kept_digits = std::ssize(whole) + exponent + type.scale;
  uint64_t unscaled = 0;
  for (int64_t i = 0; i < kept_digits && unscaled < limit; ++i) {
    unscaled = unscaled * 10 + digit_at(i);
  }
  if (kept_digits >= 0 && digit_at(kept_digits) >= 5) ++unscaled;
  if (unscaled >= limit) return {};
  return (sign < 0 ? -1 : 1) * static_cast<int64_t>(unscaled);
}

bool IsWrittenAs(std::string_view text, Type type) {
  if (type.id < TypeId::kInt2 || type.id > TypeId::kNumeric) return false;
  Cursor cursor(text);
  cursor.Sign();
  if (type.id <= TypeId::kInt8) return !cursor.Digits().empty() && cursor.AtEnd();
  const bool has_whole = !cursor.Digits().empty();
  const bool has_fraction = cursor.Skip('.') && !cursor.Digits().empty();
  if (cursor.SkipWord("e")) {
    cursor.Sign();
    if (cursor.Digits().empty()) return false;
  }
  return (has_whole || has_fraction) && cursor.AtEnd();
}

std::optional<Moment> ParseMoment(std::string_view text) {
  Moment moment;
  Cursor cursor(text);
  if (!cursor.AtDigit()) {
    moment.infinity = cursor.Sign() < 0 ? -1 : 1;
    return cursor.SkipWord("infinity") && cursor.AtEnd() ? std::optional(moment) : std::nullopt;
  }
  int64_t year = 0;
  int64_t month = 0;
  int64_t day = 0;
  if (!cursor.Number(4, 7, year) || !cursor.Skip('-') || !cursor.Number(1, 2, month) ||
      !cursor.Skip('-') || !cursor.Number(1, 2, day) || cursor.AtDigit() || year == 0) {
    return {};
  }
  if (cursor.Skip('T') || (cursor.Skip(' ') && cursor.AtDigit())) {
    moment.time_microseconds = ReadTime(cursor);
    cursor.Skip(' ');
    if (!moment.time_microseconds || !ReadZone(cursor, moment)) return {};
    cursor.Skip(' ');
  }
  if (cursor.SkipWord("bc")) year = 1 - year;
  const absl::CivilDay date(year, month, day);
  if (!cursor.AtEnd() || date.month() != month || date.day() != day || date < kFirstDay ||
      date > kLastDay) {
    return {};
  }
  moment.days = date - kEpoch;
  return moment;
}

int32_t Moment::ToDate() const {
  return infinity != 0 ? Infinity<int32_t>(infinity) : static_cast<int32_t>(days);
}

std::optional<int64_t> Moment::ToTimestamp(bool in_utc) const {
  if (infinity != 0) return Infinity<int64_t>(infinity);
  const int64_t time =
      time_microseconds.value_or(0) - (in_utc ? zone_seconds.value_or(0) : 0) * kSecondMicroseconds;
  int64_t timestamp = 0;
  if (__builtin_mul_overflow(days, kDayMicroseconds, &timestamp) ||
      __builtin_add_overflow(timestamp, time, &timestamp) || timestamp == Infinity<int64_t>(1) ||
      timestamp < (kFirstDay - kEpoch) * kDayMicroseconds) {
    return {};
  }
  return timestamp;
}

}  // namespace gpuagg::cli
