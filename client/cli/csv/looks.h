#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "client/cli/csv/ascii.h"
#include "client/cli/csv/csv_options.h"

namespace gpuagg::cli {

// A set of `Look`s: those of one field, or of all the fields of a column.
using Looks = uint64_t;

// What a field's text could be.
enum Look : Looks {
  kLooksEmpty = 1U << 0,    // "": text in a text column, and NULL in any other
  kLooksMissing = 1U << 1,  // NA and the like: the same
  kLooksText = 1U << 2,
  kLooksCode = 1U << 3,       // 007, or a telephone number
  kLooksMeasured = 1U << 4,   // 5 kg
  kLooksDressed = 1U << 5,    // $5, 5%, (5) or 5-
  kLooksFailed = 1U << 6,     // a spreadsheet's #DIV/0!
  kLooksWrongDate = 1U << 7,  // 2023-02-29

  kLooksBit = 1U << 8,  // 0 or 1
  kLooksInteger = 1U << 9,
  kLooksHugeInteger = 1U << 10,  // past int8
  kLooksFraction = 1U << 11,
  kLooksNan = 1U << 12,
  kLooksInfinite = 1U << 13,  // a float, a date or a timestamp
  // Beside one of those, what the number shows the decimal mark to be.
  kShowsPoint = 1U << 14,
  kShowsComma = 1U << 15,
  // In place of them: 1.234 and 1,234, which are whole or not as the decimal mark has it.
  kLooksEitherWithPoint = 1U << 16,
  kLooksEitherWithComma = 1U << 17,

  kLooksDate = 1U << 18,
  // Beside it.
  kHasTime = 1U << 19,
  kHasZone = 1U << 20,
  kLacksZone = 1U << 21,
  kNeedsOrder = 1U << 22,  // 01/02/2024
  kIsNotDayFirst = 1U << 23,
  kIsNotMonthFirst = 1U << 24,
  kIsNotYearFirst = 1U << 25,

  kLooksTrueOrFalse = 1U << 26,
  kLooksYes = 1U << 27,  // or y, or on
  kLooksNo = 1U << 28,
  kLooksT = 1U << 29,
  kLooksF = 1U << 30,

  kNeedsCentury = Looks{1} << 31,    // beside a date: 31-Jan-65
  kExceedsFloat = Looks{1} << 32,    // beside a number: float8 would round its whole part
  kExceedsNumeric = Looks{1} << 33,  // beside a whole number: it has more than 38 digits
};

inline constexpr Looks kEitherLooks = kLooksEitherWithPoint | kLooksEitherWithComma;
inline constexpr Looks kNumberLooks = kLooksBit | kLooksInteger | kLooksHugeInteger |
                                      kLooksFraction | kLooksNan | kLooksInfinite | kShowsPoint |
                                      kShowsComma | kEitherLooks | kExceedsFloat | kExceedsNumeric;
inline constexpr Looks kOrderLooks = kIsNotDayFirst | kIsNotMonthFirst | kIsNotYearFirst;
inline constexpr Looks kDateLooks =
    kLooksDate | kHasTime | kHasZone | kLacksZone | kNeedsCentury | kNeedsOrder | kOrderLooks;
inline constexpr Looks kBoolLooks = kLooksTrueOrFalse | kLooksYes | kLooksNo | kLooksT | kLooksF;
inline constexpr Looks kNullLooks = kLooksEmpty | kLooksMissing;

// How numbers and dates are written.
struct Notation {
  friend bool operator==(const Notation&, const Notation&) = default;

  // For the values that could be read in more than one way.
  char decimal_mark = '.';
  DateOrder date_order = DateOrder::kDayFirst;
  // The user has said so, and a value that is written otherwise is no number, or no date.
  bool is_mark_given = false;
  bool is_order_given = false;
  // NA and the like are NULL outside text columns.
  bool has_usual_nulls = true;
  std::optional<int> first_year;
};

Notation NotationOf(const CsvOptions& options);

// `text` has no surrounding spaces.
Looks LooksOf(std::string_view text, const Notation& notation);

// The same, for text that is neither a number nor a date.
Looks LooksOfWord(std::string_view text);

// What programs write for NULL. None, - and ? are not here, since people use them as labels.
inline bool MayMeanNull(std::string_view text) {
  static constexpr std::array<std::string_view, 11> kWords = {
      "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "(null)", "NaN", "nan", "NaT"};
  // A quick look at the first byte rules out most text.
  const bool may_be = !text.empty() && (ToLower(text[0]) == 'n' || text[0] < 'A');
  return may_be && text.size() <= 6 && std::ranges::find(kWords, text) != kWords.end();
}

// As PostgreSQL reads one.
std::optional<bool> ParseBool(std::string_view text);

}  // namespace gpuagg::cli
