// load/ sends PostgreSQL's rows to the server, and keeps track of the copies that they make.
//
// A Source is the user's source query, whose rows are gathered into a Batch of columns (batch.h)
// and sent, one batch at a time, in bounded memory. gpuagg_load (load.c) sends them to a put, which
// stores a copy; gpuagg_query sends them to a scan. A load records each column's declared type in
// the copy (declared_types.h), from which IMPORT FOREIGN SCHEMA (import.h) restores it.
#pragma once

#include "base/remote.h"
#include "executor/spi.h"
#include "load/batch.h"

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

// Reads an argument of type text. Fails, naming it, if it is NULL.
char* RequiredText(FunctionCallInfo fcinfo, int argument, const char* name);
