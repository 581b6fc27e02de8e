#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "server/data/interval.h"
#include "server/scalar/interval_text.h"
#include "server/sql/bind/builder.h"

// Binds intervals and times of day. See server/data/interval.h for an interval's parts and span.
//
// Work on an interval is written out as int8 arithmetic on its parts, and so needs no device code
// of its own. A computed interval remembers those parts (Term::parts), and its two words are joined
// only where the whole value is needed. So `b - a > INTERVAL '1 day'` is a subtraction and a
// comparison of one word.

namespace gpuagg::engine::sql {

using Interval = IntervalParts;

// An int8 constant, and int8 arithmetic whose overflow is "interval out of range".
const Term* Int8(Builder& b, int64_t value, int at);
const Term* PartArithmetic(Builder& b, Op op, const Term* left, const Term* right);
const Term* PartArithmetic(Builder& b, Op op, const Term* left, int64_t right);

// Word 0 or 1 of an interval or a uuid, as an int8.
const Term* WordOf(Builder& b, const Term* term, int word);

// The term to compare, sort or count in place of this one: an interval's span, or else itself.
const Term* ComparedAs(Builder& b, const Term* term);

// REQUIRES: the term is an interval.
PartTerms PartsOf(Builder& b, const Term* interval);
const Term* IntervalOfParts(Builder& b, PartTerms parts);

// The interval of whole days and a time that has this span, as a difference of timestamps gives.
const Term* IntervalOfSpan(Builder& b, const Term* span);
// Whether the term is such an interval, so that its span can stand for it.
bool IsIntervalOfSpan(Builder& b, const Term* term);

// Whether a part is 0 in every row.
bool IsZeroPart(const Term* part);

// The value of an interval that shapes the plan, as for Builder::ValueNow(); nullopt if it is NULL.
absl::StatusOr<std::optional<Interval>> IntervalNow(Builder& b, const Term* interval,
                                                    absl::string_view what);

// Reads a text term as INTERVAL '90' DAY does. The text shapes the plan.
absl::StatusOr<const Term*> IntervalFromText(Builder& b, const Term* text, IntervalFields fields);

// Multiplies or divides. REQUIRES: `op` is kMultiply or kDivide, and `factor` is a number.
const Term* ScaleInterval(Builder& b, PartTerms parts, Op op, const Term* factor);
// REQUIRES: `op` is kAdd or kSubtract, here and below.
const Term* AddIntervals(Builder& b, Op op, const Term* left, const Term* right);
const Term* NegateInterval(Builder& b, const Term* interval);

// Moves a timestamp by an interval that may differ from row to row.
const Term* MoveTimestamp(Builder& b, Op op, const Term* timestamp, const Term* interval);
// Moves a time of day, around midnight.
const Term* MoveTime(Builder& b, Op op, const Term* time, const Term* interval);

// Casts a timestamp or an interval to a time of day, or a time of day to an interval.
const Term* CastWithTimeOfDay(Builder& b, const Term* term, SqlType to);

}  // namespace gpuagg::engine::sql
