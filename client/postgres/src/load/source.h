// Runs a user's query, and hands on its rows in batches, in bounded memory.
#pragma once

#include "executor/spi.h"
#include "load/batch.h"
#include "remote.h"

typedef struct Source {
  SPIPlanPtr plan;
  // Has the query's columns.
  Batch* batch;
  Handles* handles;
  // The rows, if they had to be seen before any could be sent.
  Tuplestorestate* spool;
  TupleDesc descriptor;
} Source;

// Starts a memory context, which CloseSource deletes. Takes only one SELECT that changes nothing.
Source* OpenSource(const char* query);

// Gives a scale to each column that awaits one, which takes running the query. For a copy it leaves
// room for longer values, and keeps each row's scale where values would read back with other
// digits. It sets `has_other_scales` for those, and for any column that already keeps its scales.
void FindScales(Source* source, bool is_for_copy);

// Writes all rows to the handles' put, or else their scan, and gives their number.
uint64 SendRows(Source* source, const Remote* remote);

void CloseSource(Source* source);

// Fails for NULL.
char* RequiredText(FunctionCallInfo fcinfo, int argument, const char* name);
