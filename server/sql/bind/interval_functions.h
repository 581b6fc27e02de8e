#pragma once

#include "absl/status/statusor.h"
#include "server/sql/bind/aggregation.h"
#include "server/sql/bind/functions.h"

// Binds the functions and aggregates of intervals and times of day, in the terms of interval.h.
namespace gpuagg::engine::sql {

// Binds date_trunc, extract or date_part. REQUIRES: the second of two arguments is an interval or a
// time of day.
absl::StatusOr<const Term*> BindIntervalField(Builder& b, Call& call);

absl::StatusOr<const Term*> BindAge(Builder& b, Call& call);

// Computes an aggregate of intervals from aggregates of their spans or parts. Returns null if the
// call needs no such rewriting.
absl::StatusOr<const Term*> BindIntervalAggregate(Builder& b, Aggregation& aggregation,
                                                  AggregateCall call);

// The value that a group has for an interval, given the group's term for its span. `origin` is as
// for Aggregation::Add().
const Term* IntervalOfGroup(Builder& b, Aggregation& aggregation, const Term* interval,
                            const Term* span, int origin);

}  // namespace gpuagg::engine::sql
