#include "client/cli/csv/number_text.h"

#include <algorithm>
#include <charconv>
#include <string>

#include "client/cli/csv/cursor.h"

namespace gpuagg::cli {
namespace {

using std::string_view_literals::operator""sv;

// What may stand between thousands, including no-break, narrow and thin spaces.
constexpr std::array kGroupMarks = {","sv,      "."sv,      " "sv, "\u00a0"sv,
                                    "\u202f"sv, "\u2009"sv, "'"sv, "’"sv};
constexpr std::array kSymbols = {"$"sv, "€"sv, "£"sv, "¥"sv, "₹"sv, "%"sv, " "sv, "\u00a0"sv};

// Skips groups of thousands, and returns the mark between them, or "" if there are none. Returns
// nothing if the groups are not those of a number.
std::optional<std::string_view> SkipGroups(Cursor& cursor, char decimal_mark) {
  const auto* const mark = std::ranges::find_if(kGroupMarks, [&](std::string_view candidate) {
    return candidate[0] != decimal_mark && cursor.rest().starts_with(candidate);
  });
  if (mark == kGroupMarks.end()) return "";
  size_t digits = 0;
  while (cursor.SkipWord(*mark)) {
    digits = cursor.Digits().size();
    // India writes 12,34,567.
    if (digits != 3 && (digits != 2 || *mark != ",")) return {};
  }
  return digits == 3 ? std::optional(*mark) : std::nullopt;
}

// 192.168.100.200 could be taken for a number with points between its thousands.
bool IsNetworkAddress(std::string_view body) {
  Cursor cursor(body);
  int parts = 0;
  for (int64_t part = 0; cursor.Number(3, part) > 0 && part <= 255; cursor.Skip('.')) ++parts;
  return parts == 4 && std::ranges::count(body, '.') == 3 && cursor.AtEnd();
}

// Reads `number.body` on the assumption that this is the decimal mark. False if it cannot be.
bool ScanWithMark(char mark, WrittenNumber& number) {
  const Traits shows = mark == '.' ? kShowsPoint : kShowsComma;
  Cursor cursor(number.body);
  const std::string_view first = cursor.Digits();
  const std::optional<std::string_view> group = SkipGroups(cursor, mark);
  if (!group) return false;
  if (!group->empty() &&
      (first.empty() || first.size() > 3 || first[0] == '0' || IsNetworkAddress(number.body))) {
    return false;
  }
  const bool has_mark = cursor.Skip(mark);
  const std::string_view fraction = cursor.Digits();
  if (first.empty() && fraction.empty()) return false;
  if (has_mark && mark == ',' && fraction.empty()) return false;
  const bool has_exponent = group->empty() && cursor.SkipWord("e");
  if (has_exponent) {
    if (!cursor.Skip('-')) cursor.Skip('+');
    if (cursor.Digits().empty()) return false;
  }
  if (!cursor.AtEnd()) return false;

  number.mark = has_mark ? mark : '\0';
  number.is_whole = !has_mark && !has_exponent;
  number.traits = kIsFraction | (has_mark ? shows : 0);
  if (number.is_whole) {
    number.traits = number.ToInteger() ? kIsInteger : kIsHugeInteger;
    if (*group == "," || *group == ".") number.traits |= shows;
    // Telephone numbers are written so too.
    if (*group == " ") number.traits = kHasUnit;
  }
  if (!has_exponent && number.body.size() > 15) {
    double whole = 0;
    for (const char character : number.body.substr(0, number.body.find(mark))) {
      if (IsDigit(character)) whole = whole * 10 + (character - '0');
    }
    if (whole >= 0x1p53) number.traits |= kExceedsFloat;
    if (std::ranges::count_if(number.body, IsDigit) > Type::kMaxPrecision)
      number.traits |= kExceedsNumeric;
  }
  if (first.size() > 1 && first[0] == '0') number.traits = kIsCode;
  return true;
}

bool ScanBody(const Notation& notation, WrittenNumber& number) {
  const std::string_view body = number.body;
  if (IsAnyOf(body, {"nan", "inf", "infinity"})) {
    number.traits = body.size() > 3 ? kIsInfinite : kIsFraction;
    if (ToLower(body[0]) == 'n') number.traits = kIsNan;
    return true;
  }
  const char other_mark = notation.decimal_mark == '.' ? ',' : '.';
  if (!ScanWithMark(notation.decimal_mark, number)) {
    return !notation.is_mark_given && ScanWithMark(other_mark, number);
  }
  WrittenNumber other = {.body = body};
  if ((number.traits & (kShowsMark)) != 0 && ScanWithMark(other_mark, other)) {
    number.traits = body[body.size() - 4] == '.' ? kAmbiguousPoint : kAmbiguousComma;
  }
  return true;
}

// Takes off a currency, a percent sign, and an accountant's ways of writing a negative number.
bool StripFormatting(WrittenNumber& number) {
  std::string_view& body = number.body;
  const size_t size = body.size();
  const auto strip = [&] {
    for (size_t before = 0; before != body.size();) {
      before = body.size();
      for (const std::string_view symbol : kSymbols) {
        if (body.starts_with(symbol)) body.remove_prefix(symbol.size());
        if (body.ends_with(symbol)) body.remove_suffix(symbol.size());
      }
    }
  };
  strip();
  if (!number.is_negative) {
    const bool in_brackets = body.starts_with('(') && body.ends_with(')');
    const bool leads = in_brackets || (body.size() < size && body.starts_with('-'));
    const bool trails = in_brackets || (!leads && body.ends_with('-'));
    if (leads) body.remove_prefix(1);
    if (trails) body.remove_suffix(1);
    number.is_negative = leads || trails;
    strip();
  }
  return body.size() < size;
}

// Spells the number as C does, in a buffer that the next call reuses.
std::string_view Plain(const WrittenNumber& number) {
  thread_local std::string plain;
  plain.assign(number.is_negative ? 1 : 0, '-');
  for (const char character : number.body) {
    if (character == number.mark) {
      plain += '.';
    } else if (IsDigit(character) || IsLetter(character) || character == '-' || character == '+') {
      plain += character;
    }
  }
  return plain;
}

}  // namespace

WrittenNumber ScanAnyNumber(std::string_view text, const Notation& notation) {
  constexpr size_t kLeastTelephoneDigits = 10;
  // A table that was copied from a web page is padded with these.
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  while (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
  while (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  Cursor cursor(text);
  const int sign = cursor.Sign();
  WrittenNumber number = {.is_negative = sign < 0, .body = cursor.rest()};
  if (ScanBody(notation, number)) {
    if (sign > 0 && (number.traits & ~kExceedsFloat) == kIsInteger &&
        number.body.size() >= kLeastTelephoneDigits) {
      number.traits = kIsCode;
    }
    return number;
  }
  if (!StripFormatting(number) || !ScanBody(notation, number)) return {};
  number.traits = kIsFormatted | (number.traits & (kShowsMark | kAmbiguousMark));
  return number;
}

template <typename Number>
std::optional<Number> WrittenNumber::Parse() const {
  if (traits == 0) return {};
  const std::string_view text = Plain(*this);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}
template std::optional<int64_t> WrittenNumber::Parse() const;
template std::optional<double> WrittenNumber::Parse() const;

std::optional<float> WrittenNumber::ToFloat(bool may_round) const {
  const std::optional<float> value = Parse<float>();
  if (!value || may_round || traits == kIsNan || *value == ToDouble()) return value;
  // 0.1 loses nothing, since it is printed as 0.1 again.
  std::array<char, 32> shortest = {};
  double printed = 0;
  std::from_chars(shortest.data(), std::to_chars(shortest.begin(), shortest.end(), *value).ptr,
                  printed);
  return printed == ToDouble() ? value : std::nullopt;
}

std::optional<absl::int128> WrittenNumber::ToNumeric(Type type, bool may_round) const {
  static constexpr auto kPowers = [] {
    std::array<__uint128_t, Type::kMaxPrecision + 1> powers = {1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
    return powers;
  }();
  if (traits == 0) return {};
  const absl::uint128 limit = kPowers[type.precision];
  absl::uint128 unscaled = 0;
  if (is_short && places <= type.scale && type.scale <= Type::kMaxPrecision / 2) {
    unscaled = digits * kPowers[type.scale - places];
  } else {
    Cursor cursor(Plain(*this));
    cursor.Sign();
    const std::string_view whole = cursor.Digits();
    const std::string_view fraction = cursor.Skip('.') ? cursor.Digits() : "";
    int64_t exponent = 0;
    if (cursor.SkipWord("e")) {
      const int sign = cursor.Sign();
      cursor.Number(4, exponent);
      if (sign < 0) exponent = -exponent;
    }
    if (!cursor.AtEnd()) return {};
    const auto digit_at = [&](size_t i) {
      if (i < whole.size()) return whole[i] - '0';
      return i - whole.size() < fraction.size() ? fraction[i - whole.size()] - '0' : 0;
    };
    const int64_t kept_digits = std::ssize(whole) + exponent + type.scale;
    for (int64_t i = 0; i < kept_digits; ++i) {
      if (unscaled >= kPowers[type.precision - 1]) return {};
      unscaled = unscaled * 10 + digit_at(i);
    }
    const auto all_digits = std::ssize(whole) + std::ssize(fraction);
    for (int64_t i = std::max<int64_t>(kept_digits, 0); !may_round && i < all_digits; ++i) {
      if (digit_at(i) != 0) return {};
    }
    if (kept_digits >= 0 && digit_at(kept_digits) >= 5) ++unscaled;
  }
  if (unscaled >= limit) return {};
  return is_negative ? -absl::int128(unscaled) : absl::int128(unscaled);
}

}  // namespace gpuagg::cli
