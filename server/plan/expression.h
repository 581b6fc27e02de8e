#pragma once

#include <cstdint>
#include <vector>

#include "server/data/types.h"
#include "server/data/value.h"

namespace gpuagg::engine {

// Expressions are fully typed: the planner has put in every cast. Unless a comment says otherwise
// an operator gives NULL if any argument is NULL, and fails where PostgreSQL's would.
//
// A numeric result fails unless it fits its type. Where an argument or the result is an
// unconstrained numeric, the other arguments of a comparison or of arithmetic may be exact numbers
// of any scale.
//
// Every Op but a leaf has a row in server/scalar/functions.cc, where a function that no other code
// refers to has just a number. Stored partial states hold the numbers, so they never change.
enum class Op : uint8_t {
  // Leaves.
  kConstant,     // `value`
  kParameter,    // $(index + 1)
  kColumn,       // Plan::columns[index]; before aggregation only
  kRowPosition,  // int8, counted from 0; before aggregation only
  kKey,          // keys[index] of the first stage; after aggregation only
  kAggregate,    // Plan::aggregates[index]; after aggregation only

  // Three-valued logic. Arguments run left to right, and only for rows that are still undecided.
  kAnd,  // two or more arguments
  kOr,   // two or more arguments
  kNot,
  kIsNull,    // never NULL
  kCase,      // when, then, [when, then, ...] else; every result has the expression's type
  kCoalesce,  // every argument has the expression's type

  // Both sides are floats, or exact numbers of any types and scales, or have one type.
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIsDistinct,  // never NULL
  // Whether the first argument is among the rest, which have its type. They are all constants,
  // maybe NULL; or, unless the type is wide or unconstrained, all parameters that are never NULL.
  kIn,

  // Integers of any width, or floats of either, or numerics that have the result's scale; except
  // that a numeric product takes any exact numbers, whose scales add up to the result's.
  kAdd,
  kSubtract,
  kMultiply,
  // Integers give an integer, floats a float, and other numbers an unconstrained numeric.
  kDivide,
  kModulo,  // integers, or numerics that have the result's scale
  kNegate,
  kAbs,
  kFloor,  // float8 to float8, or numeric to scale 0
  kCeil,
  // To `index` decimal places. Numeric, for -38 to 38: to scale max(index, 0), halves away from
  // zero. Float8, for -18 to 18: as round(x::numeric, index), and unchanged if that drops none of
  // its 15 digits.
  kRound,
  kRoundToEven,  // round(float8)
  kSqrt,         // float8 or unconstrained; never reads a column
  kPower,        // float8 or unconstrained; never reads a column
  // To the expression's type, between any two types that PostgreSQL can cast. With an `index` of 1,
  // a date too late for a timestamp does not fail, but sorts between the last one and infinity.
  kCast,

  kAddDays,      // date, integer: gives a date
  kDaysBetween,  // date, date: the first minus the second, an int4
  kAddMonths,    // timestamp or timestamptz, integer: clamps to the end of the month
  kAddMicros,    // timestamp or timestamptz, int8
  kDateTrunc,    // timestamp or timestamptz; `index` is a DatePart
  // Date, timestamp or timestamptz; `index` is a DatePart. Gives numeric with scale 6 for seconds
  // and a timestamp's epoch, 3 for milliseconds, else 0; or the same digits as an int8.
  kExtract,

  // Text. All arguments together read at most one text column, or one value cast to text.
  kLike,   // text, pattern, escape
  kILike,  // text, pattern, escape
  kLength,
  kLower,
  kUpper,
  kTrim,       // text, characters; `index` is a TrimSide
  kSubstring,  // text, int4 start[, int4 count]
  kSplitPart,  // text, delimiter, int4 n

  // Word `index` of a wide or an unconstrained numeric, as an int8. It is how the host hands such a
  // value to a kernel, and is in no plan.
  kNumericWord,

  // Regular expressions. Their arguments are as limited as those of the other functions of text.
  kRegexMatch,      // text, pattern
  kRegexIMatch,     // text, pattern
  kRegexReplace,    // text, pattern, replacement[, flags]
  kRegexSubstring,  // text, pattern; NULL if it does not match

  // int8, then any number of texts: an array of those, written as PostgreSQL does. It is NULL
  // unless the first argument is positive. Only a whole output is one.
  kArrayText,
};

// Stored partial states hold these numbers, so they never change.
enum class DatePart : uint8_t {
  kMicroseconds,
  kMilliseconds,
  kSecond,
  kMinute,
  kHour,
  kDay,
  kWeek,
  kMonth,
  kQuarter,
  kYear,
  kDecade,
  kCentury,
  kMillennium,
  // kExtract only.
  kDayOfWeek,
  kIsoDayOfWeek,
  kDayOfYear,
  kIsoYear,
  kEpoch,
};

enum class TrimSide : uint8_t { kBoth, kLeading, kTrailing };

struct Expr {
  Op op = Op::kConstant;
  DataType type;
  std::vector<Expr> args;
  int index = 0;
  Value value;

  bool operator==(const Expr& other) const {
    return op == other.op && type == other.type && index == other.index &&
           IsSame(value, other.value) && args == other.args;
  }
};

}  // namespace gpuagg::engine
