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
// Every Op but a leaf has a row in server/scalar/functions.cc. Stored partial states hold the
// numbers, so they never change.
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
  // maybe NULL; or, unless it is a numeric of several words, all parameters that are never NULL.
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
  kSqrt,         // float8, or an unconstrained numeric that reads no column
  kPower,        // the same
  // To the expression's type, between any two types that PostgreSQL can cast. With an `index` of 1,
  // a date too late for a timestamp does not fail, but sorts between the last one and infinity.
  // Between text and an enum's int4, `value` is the EnumType::packed().
  kCast,

  kAddDays,      // date, integer: gives a date
  kDaysBetween,  // date, date: the first minus the second, an int4
  kAddMonths,    // timestamp or timestamptz, integer: clamps to the end of the month
  kAddMicros,    // timestamp or timestamptz, int8
  kDateTrunc,    // timestamp or timestamptz; `index` is a DatePart
  // Date, timestamp or timestamptz; `index` is a DatePart. Gives numeric with scale 6 for seconds
  // and a timestamp's epoch, 3 for milliseconds, else 0; or the same digits as an int8.
  kExtract,

  // Text. These are quick in a scan only if their arguments read nothing but one text column.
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

  // Regular expressions.
  kRegexMatch,      // text, pattern
  kRegexIMatch,     // text, pattern
  kRegexReplace,    // text, pattern, replacement[, flags]
  kRegexSubstring,  // text, pattern; NULL if it does not match

  // Text: its int4 code in the plan's text key number `index`, counted through the joins' keys in
  // order. NULL if no row of that side has the text.
  kKeyCode,

  // These three have a time zone and an option in `index`: see server/scalar/time_functions.h. So
  // has a kCast between text and timestamptz.
  kToLocal,         // timestamptz to timestamp
  kFromLocal,       // timestamp to timestamptz; with the option 1, it saturates as kCast can
  kTruncateInZone,  // timestamptz, to the start of its local hour or minute: a DatePart
  kFloorTime,       // timestamp or timestamptz, int8: down to a multiple of those microseconds
  kIfFinite,        // timestamp or timestamptz; NULL if it is infinite
  kToTimestamp,     // float8 seconds since 1970
  kToChar,          // timestamp or its format key (server/scalar/time_format.h), text

  // Intervals, uuids and times of day. The binder makes the rest from these: see bind/interval.h.
  kWordOf,          // an interval or a uuid; gives word `index` of its Int128, as an int8
  kJoinWords,       // int8 low word, int8 high word: gives an interval
  kMicrosBetween,   // two timestamps: the first minus the second, an int8
  kAge,             // two timestamps: age()'s months if `index` is 1, else its other microseconds
  kTimeOfDay,       // timestamp; NULL if it is infinite
  kTruncateToPart,  // float8: gives an int8 that is part of an interval

  // Two arguments of the expression's type, which takes one word and is not text. NULL only if both
  // are.
  kGreatest,
  kLeast,
  kSign,   // float8 to float8, or numeric to scale 0
  kTrunc,  // float8, or numeric to `index` places as in kRound
  // Two float8s: the whole part of their quotient plus one, as an int4. It ends width_bucket(), and
  // `index` is the number of buckets if that is known, or else 0.
  kBucket,
  kRaise,  // two constant texts: fails with that SQLSTATE and message wherever it is evaluated
  // These four take what kSqrt does.
  kExp,
  kLn,
  kLog,  // to base 10, or for two numerics to the base of the first
  kLog10,
  // Integers of any width.
  kBitwiseAnd,
  kBitwiseOr,
  kBitwiseXor,
  kShiftLeft,
  kShiftRight,
  // Text.
  kConcat,
  kLeft,      // text, int4 count
  kRight,     // text, int4 count
  kReplace,   // text, from, to
  kPosition,  // text, sought text

  // int8, then any number of texts: an array of those, written as PostgreSQL does. It is NULL
  // unless the first argument is positive. Only a whole output is one.
  kArrayText,
};

// The `index` of an int8 sum, difference, product or cast that gives part of an interval. Its
// overflow is then the interval's.
inline constexpr int kOfInterval = 7;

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
