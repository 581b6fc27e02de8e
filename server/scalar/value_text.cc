#include "server/scalar/value_text.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "kernels/abi/row_error.h"
#include "server/base/status.h"
#include "server/scalar/input_error.h"
#include "server/scalar/interval_text.h"
#include "server/scalar/row_function.h"
#include "server/scalar/unconstrained.h"

namespace gpuagg::engine {
namespace {

// A decimal number as written, of any length.
struct DecimalText {
  bool negative = false;
  absl::string_view whole;     // without leading zeros
  absl::string_view fraction;  // without leading zeros, if `whole` is empty
  int64_t exponent = 0;        // the power of ten of the last digit

  int64_t digit_count() const { return static_cast<int64_t>(whole.size() + fraction.size()); }

  // Digits before the first and after the last are 0.
  int DigitAt(int64_t index) const {
    if (index < 0 || index >= digit_count()) return 0;
    const auto at = static_cast<size_t>(index);
    return (at < whole.size() ? whole[at] : fraction[at - whole.size()]) - '0';
  }

  Int128 FirstDigits(int64_t count) const {
    Int128 digits = 0;
    for (int64_t i = 0; i < count; ++i) digits = digits * 10 + DigitAt(i);
    return digits;
  }
};

absl::string_view WithoutLeadingZeros(absl::string_view digits) {
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

std::optional<DecimalText> ReadDecimal(absl::string_view text) {
  DecimalText number;
  number.negative = ConsumeSign(text) < 0;
  number.whole = ConsumeWhile(text, absl::ascii_isdigit);
  if (absl::ConsumePrefix(&text, ".")) number.fraction = ConsumeWhile(text, absl::ascii_isdigit);
  if (number.digit_count() == 0) return std::nullopt;
  if (absl::ConsumePrefix(&text, "e") || absl::ConsumePrefix(&text, "E")) {
    const int sign = ConsumeSign(text);
    const absl::string_view digits = ConsumeWhile(text, absl::ascii_isdigit);
    if (digits.empty()) return std::nullopt;
    int32_t exponent = std::numeric_limits<int32_t>::max();  // kept if there are too many digits
    std::from_chars(digits.begin(), digits.end(), exponent);
    number.exponent = int64_t{sign} * exponent;
  }
  if (!text.empty()) return std::nullopt;
  number.exponent -= static_cast<int64_t>(number.fraction.size());
  number.whole = WithoutLeadingZeros(number.whole);
  if (number.whole.empty()) number.fraction = WithoutLeadingZeros(number.fraction);
  return number;
}

absl::StatusOr<DecimalText> ReadNumeric(absl::string_view text) {
  absl::string_view trimmed = absl::StripAsciiWhitespace(text);
  if (const std::optional<DecimalText> number = ReadDecimal(trimmed)) return *number;
  ConsumeSign(trimmed);
  for (const absl::string_view word : {"nan", "inf", "infinity"}) {
    if (absl::EqualsIgnoreCase(trimmed, word)) return RowErrorStatus(kernels::kNumericNotFinite);
  }
  return InputSyntaxError("numeric", text);
}

absl::StatusOr<Value> ParseNumeric(absl::string_view text, DataType type) {
  ASSIGN_OR_RETURN(const DecimalText number, ReadNumeric(text));
  if (number.digit_count() == 0) return Value(Int128{0});
  const int64_t kept = number.digit_count() + number.exponent + type.scale;
  if (kept <= type.precision) {
    const Int128 magnitude = number.FirstDigits(kept) + (number.DigitAt(kept) >= 5 ? 1 : 0);
    if (magnitude < PowerOfTen(type.precision)) {
      return Value(number.negative ? -magnitude : magnitude);
    }
  }
  return absl::OutOfRangeError(absl::StrCat("numeric field overflow: ", QuoteInput(text),
                                            " is out of range for type ", TypeName(type)));
}

absl::StatusOr<Value> ParseUnconstrained(absl::string_view text) {
  ASSIGN_OR_RETURN(const DecimalText number, ReadNumeric(text));
  int64_t count = number.digit_count();
  while (count > 0 && number.DigitAt(count - 1) == 0) --count;
  // Clamping a scale hides no error: Pack() refuses the clamped one too.
  const auto limited = [](int64_t scale) {
    constexpr int64_t kLimit = 2 * int64_t{kernels::kMaxDisplayScale};
    return static_cast<int32_t>(std::clamp(scale, -kLimit, kLimit));
  };
  Decimal decimal{.negative = number.negative,
                  .scale = limited(count - number.digit_count() - number.exponent),
                  .display_scale = limited(std::max<int64_t>(-number.exponent, 0))};
  for (int64_t i = 0; i < count && !decimal.magnitude.overflowed; ++i) {
    kernels::natural_multiply_add(&decimal.magnitude, 10, number.DigitAt(i));
  }
  return Pack(decimal);
}

absl::StatusOr<Value> ParseBool(absl::string_view text) {
  const absl::string_view word = absl::StripAsciiWhitespace(text);
  const auto abbreviates = [&](absl::string_view full) {
    return absl::StartsWithIgnoreCase(full, word);
  };
  const bool is_true = std::ranges::any_of(std::array{"true", "yes", "on", "1"}, abbreviates);
  const bool is_false = std::ranges::any_of(std::array{"false", "no", "off", "0"}, abbreviates);
  if (is_true == is_false) return InputSyntaxError("boolean", text);
  return BoolValue(is_true);
}

template <typename Number>
absl::StatusOr<Value> ParseNumber(absl::string_view text, DataType type) {
  absl::string_view trimmed = absl::StripAsciiWhitespace(text);
  if (!absl::StartsWith(trimmed, "+-")) absl::ConsumePrefix(&trimmed, "+");
  Number number = 0;
  const auto [end, error] = std::from_chars(trimmed.begin(), trimmed.end(), number);
  if (error == std::errc::result_out_of_range) {
    return absl::OutOfRangeError(absl::StrCat(type.is_float() ? "" : "value ", QuoteInput(text),
                                              " is out of range for type ", TypeName(type)));
  }
  if (error != std::errc() || end != trimmed.end()) return InputSyntaxError(TypeName(type), text);
  if constexpr (std::is_floating_point_v<Number>) {
    return Value(FromOrdered(ToOrdered(number)));
  } else {
    return Value(Int128{number});
  }
}

// Writes digits * 10^-scale without an exponent. A negative scale appends zeros.
std::string FormatFixed(Int128 digits, int scale) {
  std::string text(std::max(-scale, 0), '0');
  UInt128 rest = digits < 0 ? -static_cast<UInt128>(digits) : digits;
  for (int place = 0; rest != 0 || place <= scale; ++place, rest /= 10) {
    if (place == scale && scale > 0) text += '.';
    text += static_cast<char>('0' + static_cast<int>(rest % 10));
  }
  if (digits < 0) text += '-';
  std::reverse(text.begin(), text.end());
  return text;
}

std::string FormatUnconstrained(const Numeric& numeric) {
  Decimal decimal;
  Unpack(numeric, decimal);
  const bool is_negative = kernels::decimal_sign(&decimal) < 0;
  const auto places = static_cast<size_t>(decimal.display_scale);
  // The text is built backwards, from its last digit.
  std::string text(decimal.magnitude.size > 0 ? places - decimal.scale : 0, '0');
  while (decimal.magnitude.size > 0) {
    text += static_cast<char>('0' + kernels::natural_divide_by_limb(&decimal.magnitude, 10));
  }
  text.resize(std::max(text.size(), places + 1), '0');
  if (places > 0) text.insert(places, 1, '.');
  if (is_negative) text += '-';
  std::ranges::reverse(text);
  return text;
}

// Whether a decimal that reads as `value` lies exactly halfway to a neighbouring float: that is,
// whether it has just one significant bit more than the type.
template <typename Float>
bool IsHalfway(const DecimalText& number) {
  constexpr int kBits = std::numeric_limits<Float>::digits;
  if (number.exponent < 0 || number.exponent > kBits / 2) return false;
  Int128 odd_part = number.FirstDigits(number.digit_count());
  while (odd_part % 2 == 0) odd_part /= 2;
  for (int i = 0; i < number.exponent; ++i) odd_part *= 5;
  return odd_part >> kBits == 1;
}

// PostgreSQL writes the fewest digits that are strictly nearer to the value than to any other.
template <typename Float>
std::string FormatFloat(Float value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  if (value == 0) return "0";
  std::array<char, 32> buffer;
  absl::string_view text;
  const auto write = [&](auto... precision) {
    const auto written = std::to_chars(buffer.begin(), buffer.end(), value,
                                       std::chars_format::scientific, precision...);
    text = absl::string_view(buffer.data(), written.ptr - buffer.data());
    return ReadDecimal(text).value_or(DecimalText());
  };
  DecimalText number = write();
  while (IsHalfway<Float>(number)) number = write(static_cast<int>(number.digit_count()));
  const int64_t first_exponent = number.exponent + number.digit_count() - 1;
  if (first_exponent < -4 || first_exponent >= std::numeric_limits<Float>::digits10) {
    return std::string(text);
  }
  const Int128 digits = number.FirstDigits(number.digit_count());
  return FormatFixed(number.negative ? -digits : digits, static_cast<int>(-number.exponent));
}

}  // namespace

int ConsumeSign(absl::string_view& text) {
  return !absl::ConsumePrefix(&text, "+") && absl::ConsumePrefix(&text, "-") ? -1 : 1;
}

absl::StatusOr<Value> ParseValue(absl::string_view text, DataType type, TimeZone zone) {
  switch (type.id) {
    case TypeId::kBool:
      return ParseBool(text);
    case TypeId::kInt2:
      return ParseNumber<int16_t>(text, type);
    case TypeId::kInt4:
      return ParseNumber<int32_t>(text, type);
    case TypeId::kInt8:
      return ParseNumber<int64_t>(text, type);
    case TypeId::kFloat4:
      return ParseNumber<float>(text, type);
    case TypeId::kFloat8:
      return ParseNumber<double>(text, type);
    case TypeId::kNumeric:
      return ParseNumeric(text, type);
    case TypeId::kUnconstrained:
      return ParseUnconstrained(text);
    case TypeId::kText:
      return Value(std::string(text));
    case TypeId::kTime:
      return ParseTimeOfDay(text);
    case TypeId::kInterval:
      return ParseInterval(text);
    case TypeId::kUuid:
      return ParseUuid(text);
    default:
      return ParseCalendarValue(text, type.id, zone);
  }
}

absl::StatusOr<DataType> NumericTypeOf(absl::string_view text) {
  ASSIGN_OR_RETURN(const DecimalText number, ReadNumeric(text));
  const int64_t scale = std::max<int64_t>(-number.exponent, 0);
  const int64_t precision =
      number.digit_count() == 0 ? 1 : number.digit_count() + number.exponent + scale;
  if (precision > kMaxDigits || scale > kMaxDigits) {
    return absl::OutOfRangeError(absl::StrCat("numeric field overflow: ", QuoteInput(text),
                                              " needs more than ", kMaxDigits, " digits"));
  }
  return DataType::Numeric(static_cast<int>(precision), static_cast<int>(scale));
}

std::optional<Floored> FloorOfDecimal(absl::string_view text, int scale) {
  const std::optional<DecimalText> number = ReadDecimal(absl::StripAsciiWhitespace(text));
  if (!number) return std::nullopt;
  if (number->digit_count() == 0) return Floored{0, true};
  const int64_t kept = number->digit_count() + number->exponent + scale;
  if (kept > kMaxDigits)
    return Floored{(number->negative ? -1 : 1) * PowerOfTen(kMaxDigits), false};
  bool is_exact = true;
  for (int64_t i = std::max<int64_t>(kept, 0); i < number->digit_count(); ++i) {
    is_exact &= number->DigitAt(i) == 0;
  }
  const Int128 magnitude = number->FirstDigits(kept);
  return Floored{number->negative ? -magnitude - (is_exact ? 0 : 1) : magnitude, is_exact};
}

std::string FormatValue(const Value& value, DataType type, TimeZone zone) {
  switch (type.id) {
    case TypeId::kBool:
      return std::get<Int128>(value) != 0 ? "true" : "false";
    case TypeId::kFloat4:
      return FormatFloat(static_cast<float>(std::get<double>(value)));
    case TypeId::kFloat8:
      return FormatFloat(std::get<double>(value));
    case TypeId::kDate:
    case TypeId::kTimestamp:
    case TypeId::kTimestampTz:
      return FormatCalendarValue(static_cast<int64_t>(std::get<Int128>(value)), type.id, zone);
    case TypeId::kText:
      return std::get<std::string>(value);
    case TypeId::kUnconstrained:
      return FormatUnconstrained(std::get<Numeric>(value));
    case TypeId::kTime:
      return FormatClock(static_cast<uint64_t>(std::get<Int128>(value)));
    case TypeId::kInterval:
      return FormatInterval(PartsOfInterval(std::get<Int128>(value)));
    case TypeId::kUuid:
      return FormatUuid(std::get<Int128>(value));
    default:
      return FormatFixed(std::get<Int128>(value), type.scale);
  }
}

}  // namespace gpuagg::engine
