#include "server/scalar/date_parts.h"

#include <algorithm>
#include <array>

namespace gpuagg::engine {
namespace {

struct PartInfo {
  std::array<absl::string_view, 7> words;  // EXPLAIN shows the first
  int precision = 2;
  int scale = 0;
};

// In the order of DatePart.
constexpr PartInfo kParts[] = {
    {{"microseconds", "microsecond", "us", "usec", "usecs", "usecond", "useconds"}, 8},
    {{"milliseconds", "millisecond", "ms", "msec", "msecs", "msecond", "mseconds"}, 8, 3},
    {{"second", "seconds", "s", "sec", "secs"}, 8, 6},
    {{"minute", "minutes", "m", "min", "mins"}},
    {{"hour", "hours", "h", "hr", "hrs"}},
    {{"day", "days", "d"}},
    {{"week", "weeks", "w"}},
    {{"month", "months", "mon", "mons"}},
    {{"quarter", "qtr"}},
    {{"year", "years", "y", "yr", "yrs"}, 7},
    {{"decade", "decades", "dec", "decs"}, 7},
    {{"century", "centuries", "c", "cent"}, 7},
    {{"millennium", "millenniums", "millennia", "mil", "mils"}, 7},
    {{"dow"}},
    {{"isodow"}},
    {{"doy"}, 3},
    {{"isoyear"}, 7},
    {{"epoch"}, 19, 6},
};

}  // namespace

std::optional<DatePart> DatePartNamed(absl::string_view word) {
  for (const PartInfo& part : kParts) {
    if (!word.empty() && std::ranges::count(part.words, word) > 0)
      return static_cast<DatePart>(&part - kParts);
  }
  return std::nullopt;
}

absl::string_view DatePartName(DatePart part) { return kParts[static_cast<int>(part)].words[0]; }

DataType ExtractedType(DatePart part, DataType from) {
  if (part == DatePart::kEpoch && from.id == TypeId::kDate) return DataType::Numeric(15, 0);
  const PartInfo& info = kParts[static_cast<int>(part)];
  return DataType::Numeric(info.precision, info.scale);
}

}  // namespace gpuagg::engine
