#pragma once

#include "absl/status/statusor.h"
#include "server/data/time_zone.h"
#include "server/sql/bind/builder.h"
#include "server/sql/bind/operators.h"

// Binds what depends on a time zone (server/data/time_zone.h), be it the request's or a named one.
// Nearly all of it is a conversion to local time, an operator on timestamps, and a conversion back.

namespace gpuagg::engine::sql {

// These take a timestamptz to a timestamp, and back.
const Term* ToLocal(Builder& b, const Term* instant, TimeZone zone);
const Term* FromLocal(Builder& b, const Term* local, TimeZone zone);

// A timestamptz in the request's zone. Returns any other date or time as it is, and one in UTC too.
const Term* InRequestZone(Builder& b, const Term* time);

// The cast, if the request's zone changes it. Otherwise null.
const Term* CastInRequestZone(Builder& b, const Term* term, Type to);

// Converts a date or a timestamp that is compared with a timestamptz, unless the zone is UTC.
Operands ComparedInRequestZone(Builder& b, Operands operands);

// date_trunc of a timestamptz.
const Term* TruncateInZone(Builder& b, DatePart part, const Term* instant, TimeZone zone, int at);

// Adds months, or whole days as microseconds, to the local time of a timestamptz.
// REQUIRES: `op` is kAddMonths or kAddMicros, and `amount` is an int8.
const Term* AddInRequestZone(Builder& b, Op op, const Term* instant, const Term* amount, int at);

// The zone that a text names. None if the text is NULL.
absl::StatusOr<std::optional<TimeZone>> TimeZoneNamedBy(Builder& b, const Term* name);

}  // namespace gpuagg::engine::sql
