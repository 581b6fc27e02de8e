// The server knows only UTC. But between two changes of the clocks a zone is a fixed offset, so an
// expression in a zone is a CASE over ranges of its column. PostgreSQL's own rules give the ranges,
// for the years that the column has.
#pragma once

#include "base/copies.h"
#include "base/types.h"
#include "pgtime.h"
#include "utils/date.h"

// Each comment gives the argument. An empty zone is the session's.
typedef enum ZoneStep {
  // A zone.
  STEP_TO_LOCAL,
  STEP_TO_UTC,
  // None: takes back the latest STEP_TO_LOCAL's offset.
  STEP_UNDO_OFFSET,
  // A field for date_trunc.
  STEP_TRUNCATE,
  // Microseconds.
  STEP_ADD,
} ZoneStep;

static inline List* MakeZoneStep(ZoneStep step, const char* argument) {
  return list_make2(makeInteger(step), makeString(pstrdup(argument)));
}

// Steps from a column's value, as a plan holds them.
static inline List* MakeZonedExpression(const char* column, Kind from, Kind to, List* steps) {
  return list_make4(makeString(pstrdup(column)), makeInteger(from), makeInteger(to), steps);
}

// With `direction` 1, the first date that starts at or after the instant in the session's zone.
// With -1, the last date that starts at or before it.
DateADT DateBeside(TimestampTz instant, int direction);

// Returns NULL if the name is unknown, or is an abbreviation that has had several meanings.
pg_tz* FindZone(const char* name);

// Without a copy it gives an outline, for EXPLAIN. Sets the flag if it has read the copy's years.
char* ZonedSql(List* expression, const Remote* remote, const Copy* copy, bool* depends_on_rows);
