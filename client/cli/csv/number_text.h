#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "absl/numeric/int128.h"
#include "client/cli/csv/traits.h"

namespace gpuagg::cli {

// A number as people write one: with either decimal mark, and perhaps marks between thousands.
struct WrittenNumber {
  // Each gives nothing if the number is not of that kind, or is out of range.
  std::optional<int64_t> ToInteger() const;
  std::optional<double> ToDouble() const;
  std::optional<float> ToFloat(bool may_round) const;
  // The value times 10^scale. Halves are rounded away from zero.
  std::optional<absl::int128> ToNumeric(Type type, bool may_round) const;

  Traits traits = 0;  // 0 if the text is no number
  bool is_negative = false;
  bool is_whole = false;  // it is written with no fraction and no exponent
  bool is_short = false;  // its magnitude is digits / 10^places
  char mark = 0;          // its decimal mark, if it has one
  int places = 0;
  uint64_t digits = 0;
  std::string_view body;  // without its sign or currency

 private:
  // Converts `body` with std::from_chars.
  template <typename Number>
  std::optional<Number> Parse() const;
};

// REQUIRES: `text` has no surrounding spaces.
WrittenNumber ScanAnyNumber(std::string_view text, const Notation& notation);

// Like ScanAnyNumber, but takes the commonest forms inline.
[[gnu::always_inline]] inline WrittenNumber ScanNumber(std::string_view text,
                                                       const Notation& notation) {
  constexpr size_t kMaxShortSize = 18;
  WrittenNumber number = {.is_negative = text.starts_with('-'), .is_whole = true, .is_short = true};
  const char* const begin = text.data() + (number.is_negative ? 1 : 0);
  const char* const end = text.data() + text.size();
  number.body = {begin, end};
  const char* at = begin;
  for (; at != end && IsDigit(*at); ++at) number.digits = number.digits * 10 + (*at - '0');
  const auto whole_digits = at - begin;
  if (whole_digits == 0 || number.body.size() > kMaxShortSize ||
      (*begin == '0' && whole_digits > 1)) {
    return ScanAnyNumber(text, notation);
  }
  if (at == end) {
    number.traits = number.digits <= 1 && !number.is_negative ? kIsZeroOrOne : kIsInteger;
    if (number.digits >> 53 != 0) number.traits |= kExceedsFloat;
    return number;
  }
  number.is_whole = false;
  number.mark = *at++;
  number.places = static_cast<int>(end - at);
  for (; at != end && IsDigit(*at); ++at) number.digits = number.digits * 10 + (*at - '0');
  if (at != end || number.places == 0 || whole_digits > 15) return ScanAnyNumber(text, notation);
  const bool is_ambiguous = number.places == 3 && whole_digits <= 3 && *begin != '0';
  const bool is_point = number.mark == '.';
  if (number.mark != notation.decimal_mark &&
      (is_ambiguous || notation.is_mark_given || (!is_point && number.mark != ','))) {
    return ScanAnyNumber(text, notation);
  }
  if (is_ambiguous) {
    number.traits = is_point ? kAmbiguousPoint : kAmbiguousComma;
  } else {
    number.traits = kIsFraction | (is_point ? kShowsPoint : kShowsComma);
  }
  return number;
}

inline std::optional<int64_t> WrittenNumber::ToInteger() const {
  if (!is_whole) return {};
  if (!is_short) return Parse<int64_t>();
  return is_negative ? -static_cast<int64_t>(digits) : static_cast<int64_t>(digits);
}

inline std::optional<double> WrittenNumber::ToDouble() const {
  static constexpr std::array kPowers = {1e0, 1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,
                                         1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17};
  if (!is_short || digits >> 53 != 0) return Parse<double>();
  // Both operands are exact, so this rounds once.
  const double magnitude = static_cast<double>(static_cast<int64_t>(digits)) / kPowers[places];
  return is_negative ? -magnitude : magnitude;
}

}  // namespace gpuagg::cli
