// Writes values as PostgreSQL does.

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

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

std::string TimestampText(int64_t microseconds, const char* zone) {
  if (microseconds == std::numeric_limits<int64_t>::min()) return "-infinity";
  if (microseconds == std::numeric_limits<int64_t>::max()) return "infinity";
  int64_t seconds = microseconds / kMicrosecondsPerSecond;
  int64_t fraction = microseconds % kMicrosecondsPerSecond;
  if (fraction < 0) {
    fraction += kMicrosecondsPerSecond;
    --seconds;
  }
  const absl::CivilSecond civil = absl::CivilSecond(1970, 1, 1) + seconds;
  std::string time =
      absl::StrFormat(" %02d:%02d:%02d", civil.hour(), civil.minute(), civil.second());
  if (fraction != 0) {
    absl::StrAppendFormat(&time, ".%06d", fraction);
    time.erase(time.find_last_not_of('0') + 1);
  }
  return WithDate(absl::CivilDay(civil), time + zone);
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
    case TypeId::kText:
      break;
  }
  return std::string(GetText(row));
}

}  // namespace gpuagg
