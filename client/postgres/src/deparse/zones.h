// The server has its own database of time zones, which may be older or newer than PostgreSQL's. So
// before a zone is used there, the server is tested on it.
#pragma once

#include "base/remote.h"
#include "pgtime.h"
#include "utils/date.h"

// With `direction` 1, the first date that starts at or after the instant in the session's zone.
// With -1, the last date that starts at or before it.
DateADT DateBeside(TimestampTz instant, int direction);

// Finds a zone as AT TIME ZONE does. Returns NULL if the name is unknown, or is an abbreviation
// that has had several meanings.
pg_tz* FindZone(const char* name);

// A name such as CET is a zone as a request's, and a fixed offset in SQL.
typedef enum ZoneUse { ZONE_OF_REQUEST, ZONE_IN_SQL } ZoneUse;

// The name that gives the server the same zone, or NULL if it has no such zone.
//
// The answer is kept until it is asked for with a later `load_time`, which is that of the newest
// copy that the query reads. A server changes its zones only when it restarts, and loses its
// copies. With DT_NOEND, for a query that reads no copy, nothing is kept.
const char* ServerZoneName(const Remote* remote, pg_tz* zone, ZoneUse use, TimestampTz load_time);
