// Writes values for the server, whatever the session's styles are.
#pragma once

#include "base/types.h"

// The text of a value, for a quoted literal or a parameter; NULL if the server cannot hold it. A
// bound is a value that is only compared. If the server cannot hold a bound, it is replaced by one
// that compares the same way with every value that the server can hold.
char* ValueText(Oid type, Datum value, bool is_bound);

// Like ValueText, but returns an SQL literal.
char* Literal(Oid type, Datum value, bool is_null, bool is_bound);

// The text of a parameter that holds an array of bounds.
char* ArrayText(Datum array);

char* QuoteText(const char* text);
