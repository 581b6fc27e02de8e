// Writes values for the server, whatever the session's styles are.
#pragma once

#include "types.h"

// What a quoted literal or a parameter holds; NULL if the server has no such value. A bound is only
// compared, so another that compares alike with all that the server holds may stand for it.
char* ValueText(Oid type, Datum value, bool is_bound);

// The same as SQL.
char* Literal(Oid type, Datum value, bool is_null, bool is_bound);

// A parameter that holds an array of bounds.
char* ArrayText(Datum array);

char* QuoteText(const char* text);
char* TimestampLiteral(Timestamp time);
char* IntervalLiteral(const Interval* interval);
