// The server runs gpuagg_query's SQL in the C collation, and sees an enum or an opaque type
// as plain text. PostgreSQL's own analysis of that SQL shows whether this could change the answer.
#pragma once

#include "load/batch.h"

// Fails, and says what to write, if the answer could differ. An EXPLAIN is checked as its SELECT
// is. REQUIRES: the server has accepted the SQL for these columns, and those that it uses are
// marked as sent. Returns whether the request needs the session's time zone.
bool CheckSameMeaning(const char* sql, const Batch* batch);
