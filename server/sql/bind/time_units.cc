#include "server/sql/bind/time_units.h"

#include <algorithm>
#include <array>

namespace gpuagg::engine::sql {
namespace {

struct UnitWords {
  DatePart part;
  std::array<absl::string_view, 7> words;
};

constexpr UnitWords kUnitWords[] = {
    {DatePart::kMicroseconds,
     {"microsecond", "microseconds", "us", "usec", "usecs", "usecond", "useconds"}},
    {DatePart::kMilliseconds,
     {"millisecond", "milliseconds", "ms", "msec", "msecs", "msecond", "mseconds"}},
    {DatePart::kSecond, {"second", "seconds", "s", "sec", "secs"}},
    {DatePart::kMinute, {"minute", "minutes", "m", "min", "mins"}},
    {DatePart::kHour, {"hour", "hours", "h", "hr", "hrs"}},
    {DatePart::kDay, {"day", "days", "d"}},
    {DatePart::kWeek, {"week", "weeks", "w"}},
    {DatePart::kMonth, {"month", "months", "mon", "mons"}},
    {DatePart::kQuarter, {"quarter", "qtr"}},
    {DatePart::kYear, {"year", "years", "y", "yr", "yrs"}},
    {DatePart::kDecade, {"decade", "decades", "dec", "decs"}},
    {DatePart::kCentury, {"century", "centuries", "c", "cent"}},
    {DatePart::kMillennium, {"millennium", "millenniums", "millennia", "mil", "mils"}},
    {DatePart::kDayOfWeek, {"dow"}},
    {DatePart::kIsoDayOfWeek, {"isodow"}},
    {DatePart::kDayOfYear, {"doy"}},
    {DatePart::kIsoYear, {"isoyear"}},
    {DatePart::kEpoch, {"epoch"}},
};

}  // namespace

std::optional<DatePart> DatePartNamed(absl::string_view word) {
  for (const UnitWords& unit : kUnitWords) {
    if (!word.empty() && std::ranges::count(unit.words, word) > 0) return unit.part;
  }
  return std::nullopt;
}

}  // namespace gpuagg::engine::sql
