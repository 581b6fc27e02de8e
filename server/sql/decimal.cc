#include "server/sql/decimal.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace gpuagg::engine::sql {

std::optional<Floor> FloorOfDecimal(absl::string_view text, int scale) {
  text = absl::StripAsciiWhitespace(text);
  const bool negative = absl::ConsumePrefix(&text, "-");
  if (!negative) absl::ConsumePrefix(&text, "+");

  int exponent = 0;
  if (const size_t e = text.find_first_of("eE"); e != absl::string_view::npos) {
    if (!absl::SimpleAtoi(text.substr(e + 1), &exponent)) return std::nullopt;
    text = text.substr(0, e);
  }
  const size_t point = std::min(text.find('.'), text.size());
  std::string digits(text);
  digits.erase(point, 1);
  if (digits.empty() || !std::ranges::all_of(digits, absl::ascii_isdigit)) return std::nullopt;

  const size_t first = digits.find_first_not_of('0');
  if (first == std::string::npos) return Floor{0, true};
  digits.erase(0, first);
  const int64_t whole_digits =
      static_cast<int64_t>(point) - static_cast<int64_t>(first) + exponent + scale;
  if (whole_digits > kMaxDigits) return Floor{(negative ? -1 : 1) * PowerOfTen(kMaxDigits), false};

  const auto kept = static_cast<size_t>(std::max<int64_t>(whole_digits, 0));
  Int128 magnitude = 0;
  for (size_t i = 0; i < kept; ++i) {
    magnitude = magnitude * 10 + (i < digits.size() ? digits[i] - '0' : 0);
  }
  const bool is_exact = digits.find_first_not_of('0', kept) == std::string::npos;
  return Floor{negative ? -magnitude - (is_exact ? 0 : 1) : magnitude, is_exact};
}

}  // namespace gpuagg::engine::sql
