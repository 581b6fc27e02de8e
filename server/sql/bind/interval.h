#pragma once

#include "absl/status/statusor.h"
#include "server/sql/bind/builder.h"
#include "server/sql/bind/interval_text.h"

// Intervals exist only while planning, as constants to add to dates and times. A parameter in one
// is structural.
namespace gpuagg::engine::sql {

// REQUIRES: the term is an interval, and is not NULL.
Interval IntervalOf(const Term* term);

// Reads an interval from a text or unknown term.
absl::StatusOr<const Term*> IntervalFromText(Builder& b, const Term* text, IntervalFields fields);

// Multiplies or divides. REQUIRES: `op` is kMultiply or kDivide, and `factor` is a float8.
absl::StatusOr<const Term*> ScaleInterval(Builder& b, const Term* interval, Op op,
                                          const Term* factor, int at);

// left + sign * right
absl::StatusOr<const Term*> AddIntervals(Builder& b, const Term* left, const Term* right, int sign,
                                         int at);

}  // namespace gpuagg::engine::sql
