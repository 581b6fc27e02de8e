// Writes values as PostgreSQL does.

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/civil_time.h"
#include "gpuagg/column.h"

namespace gpuagg {
namespace {

constexpr int64_t kMicrosecondsPerSecond = 1'000'000;

// Writes the fewest digits that read back as the same value.
template <typename Float>
std::string FloatText(Float value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  const Float magnitude = std::abs(value);
  constexpr auto kLeastPlain = static_cast<Float>(1e-4);
  constexpr auto kPastPlain = static_cast<Float>(sizeof(Float) == sizeof(double) ? 1e15 : 1e6);
  const bool plain = magnitude == 0 || (magnitude >= kLeastPlain && magnitude < kPastPlain);
  std::array<char, 32> text;
  const auto written =
      std::to_chars(text.begin(), text.end(), value,
                    plain ? std::chars_format::fixed : std::chars_format::scientific);
  return {text.begin(), written.ptr};
}

std::string NumericText(absl::int128 unscaled, int scale) {
  const auto bits = static_cast<absl::uint128>(unscaled);
  std::string text = absl::StrFormat("%0*d", scale + 1, unscaled < 0 ? -bits : bits);
  if (scale > 0) text.insert(text.size() - scale, 1, '.');
  return unscaled < 0 ? "-" + text : text;
}

std::string WithDate(absl::CivilDay day, const std::string& time) {
  const bool before_christ = day.year() <= 0;
  return absl::StrFormat("%04d-%02d-%02d%s%s", before_christ ? 1 - day.year() : day.year(),
                         day.month(), day.day(), time, before_christ ? " BC" : "");
}

std::string DateText(int64_t days) {
  if (days == std::numeric_limits<int32_t>::min()) return "-infinity";
  if (days == std::numeric_limits<int32_t>::max()) return "infinity";
  return WithDate(absl::CivilDay(1970, 1, 1) + days, "");
}

std::string ClockText(uint64_t microseconds) {
  const uint64_t seconds = microseconds / kMicrosecondsPerSecond;
  std::string text =
      absl::StrFormat("%02d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
  if (microseconds % kMicrosecondsPerSecond != 0) {
    absl::StrAppendFormat(&text, ".%06d", microseconds % kMicrosecondsPerSecond);
    text.erase(text.find_last_not_of('0') + 1);
  }
  return text;
}

std::string IntervalText(Interval interval) {
  std::string text;
  bool follows_negative = false;
  // Writes what comes before a count, and returns its magnitude.
  const auto start = [&](int64_t count) {
    if (!text.empty()) text += ' ';
    text += count < 0 ? "-" : follows_negative ? "+" : "";
    follows_negative = count < 0;
    return count < 0 ? -static_cast<uint64_t>(count) : count;
  };
  const std::pair<int, const char*> counts[] = {
      {interval.months / 12, "year"}, {interval.months % 12, "mon"}, {interval.days, "day"}};
  for (const auto& [count, unit] : counts) {
    if (count == 0) continue;
    const uint64_t magnitude = start(count);
    absl::StrAppendFormat(&text, "%d %s%s", magnitude, unit, count == 1 ? "" : "s");
  }
  if (text.empty() || interval.microseconds != 0) text += ClockText(start(interval.microseconds));
  return text;
}

std::string UuidText(const Uuid& uuid) {
  std::string text;
  for (const uint8_t byte : uuid) absl::StrAppendFormat(&text, "%02x", byte);
  for (const size_t place : {8, 13, 18, 23}) text.insert(place, 1, '-');
  return text;
}

std::string TimestampText(int64_t microseconds, const char* zone) {
  if (microseconds == std::numeric_limits<int64_t>::min()) return "-infinity";
  if (microseconds == std::numeric_limits<int64_t>::max()) return "infinity";
  constexpr int64_t kDay = 86'400 * kMicrosecondsPerSecond;
  const int64_t rest = microseconds % kDay;
  return WithDate(absl::CivilDay(1970, 1, 1) + microseconds / kDay - (rest < 0 ? 1 : 0),
                  " " + ClockText(rest < 0 ? rest + kDay : rest) + zone);
}

}  // namespace

std::string ColumnView::ToString(size_t row) const {
  if (IsNull(row)) return "NULL";
  switch (type_.id) {
    case TypeId::kBool:
      return GetBool(row) ? "true" : "false";
    case TypeId::kInt2:
    case TypeId::kInt4:
    case TypeId::kInt8:
      return std::to_string(GetInt(row));
    case TypeId::kFloat4:
      return FloatText(static_cast<float>(GetFloat(row)));
    case TypeId::kFloat8:
      return FloatText(GetFloat(row));
    case TypeId::kNumeric:
      return NumericText(GetNumeric(row), type_.scale);
    case TypeId::kDate:
      return DateText(GetInt(row));
    case TypeId::kTimestamp:
      return TimestampText(GetInt(row), "");
    case TypeId::kTimestampTz:
      return TimestampText(GetInt(row), "+00");
    case TypeId::kTime:
      return ClockText(GetInt(row));
    case TypeId::kInterval:
      return IntervalText(GetInterval(row));
    case TypeId::kUuid:
      return UuidText(GetUuid(row));
    case TypeId::kText:
      break;
  }
  return std::string(GetText(row));
}

}  // namespace gpuagg
