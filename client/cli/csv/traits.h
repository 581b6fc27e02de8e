#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "client/cli/base/ascii.h"
#include "client/cli/base/spelling.h"
#include "client/cli/csv/csv_options.h"

namespace gpuagg::cli {

// A set of `Trait`s: those of one field, or of all the fields of a column.
using Traits = uint64_t;

// What a field's text could be. A field has one kind, and perhaps some details of that kind.
enum Trait : Traits {
  kIsEmpty = 1U << 0,    // "": text in a text column, and NULL in any other
  kIsMissing = 1U << 1,  // NA, - and the like: the same
  kIsText = 1U << 2,
  kIsCode = 1U << 3,          // 007, or a telephone number
  kHasUnit = 1U << 4,         // 5 kg
  kIsFormatted = 1U << 5,     // $5, 5%, (5) or 5-
  kIsFormulaError = 1U << 6,  // a spreadsheet's #DIV/0!
  kIsInvalidDate = 1U << 7,   // 2023-02-29
  kIsZeroOrOne = 1U << 8,
  kIsInteger = 1U << 9,
  kIsHugeInteger = 1U << 10,  // past int8
  kIsFraction = 1U << 11,
  kIsNan = 1U << 12,
  kIsInfinite = 1U << 13,      // a float, a date or a timestamp
  kAmbiguousPoint = 1U << 14,  // 1.234, which is whole or not as the decimal mark has it
  kAmbiguousComma = 1U << 15,  // 1,234
  kIsDate = 1U << 16,
  kIsTrueOrFalse = 1U << 17,
  kIsYes = 1U << 18,  // or y, or on
  kIsNo = 1U << 19,
  kIsT = 1U << 20,
  kIsF = 1U << 21,

  // Details of a number.
  kShowsPoint = 1U << 22,  // only a decimal point explains it
  kShowsComma = 1U << 23,
  kExceedsFloat = 1U << 24,    // float8 would round its whole part
  kExceedsNumeric = 1U << 25,  // it has more than 38 digits
  // Details of a date.
  kHasTime = 1U << 26,
  kHasZone = 1U << 27,
  kLacksZone = 1U << 28,
  kNeedsOrder = 1U << 29,    // 01/02/2024
  kNeedsCentury = 1U << 30,  // 31-Jan-65
  kIsNotDayFirst = Traits{1} << 31,
  kIsNotMonthFirst = Traits{1} << 32,
  kIsNotYearFirst = Traits{1} << 33,
  // Details that matter if the column is read as text.
  kMayMeanNull = Traits{1} << 34,     // NA without quotes
  kMaySortWrongly = Traits{1} << 35,  // 9:05 beside 10:00
};

inline constexpr Traits kShowsMark = kShowsPoint | kShowsComma;
inline constexpr Traits kAmbiguousMark = kAmbiguousPoint | kAmbiguousComma;
inline constexpr Traits kNumberTraits = kIsZeroOrOne | kIsInteger | kIsHugeInteger | kIsFraction |
                                        kIsNan | kIsInfinite | kShowsMark | kAmbiguousMark |
                                        kExceedsFloat | kExceedsNumeric;
inline constexpr Traits kOrderTraits = kIsNotDayFirst | kIsNotMonthFirst | kIsNotYearFirst;
inline constexpr Traits kDateTraits =
    kIsDate | kHasTime | kHasZone | kLacksZone | kNeedsCentury | kNeedsOrder | kOrderTraits;
inline constexpr Traits kBoolTraits = kIsTrueOrFalse | kIsYes | kIsNo | kIsT | kIsF;
inline constexpr Traits kNullTraits = kIsEmpty | kIsMissing | kMayMeanNull;

// How numbers, dates and NULLs are written.
struct Notation {
  static Notation Of(const CsvOptions& options);
  friend bool operator==(const Notation&, const Notation&) = default;

  // These two decide the values that could be read in more than one way.
  char decimal_mark = '.';
  DateOrder date_order = DateOrder::kDayFirst;
  // If a flag gave the mark or the order, a value that is written otherwise is no number or date.
  bool is_mark_given = false;
  bool is_order_given = false;
  bool has_usual_nulls = true;  // NA and the like are NULL outside text columns
  std::optional<int> first_year;
};

// REQUIRES: `text` has no surrounding spaces.
Traits TraitsOf(std::string_view text, const Notation& notation);

// Like TraitsOf, for text that is neither a number nor a date.
Traits TraitsOfWord(std::string_view text);

inline bool IsDateType(Type type) {
  return type.id >= TypeId::kDate && type.id <= TypeId::kTimestampTz;
}

// Reads a boolean as PostgreSQL does.
std::optional<bool> ParseBool(std::string_view text);

}  // namespace gpuagg::cli
