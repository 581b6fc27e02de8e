// Has PostgreSQL resolve the names, types and collations of SQL that is written for the server.
#pragma once

#include "load/batch.h"
#include "nodes/parsenodes.h"

// Analyses a SELECT, or the SELECT of an EXPLAIN, whose FROM name stands for the batch's columns.
// Those that the server sees as text are varchar here, so that a cast to text shows. The result is
// only for inspection, and cannot be run.
Query* AnalyzeServerSql(const char* sql, const Batch* batch);
