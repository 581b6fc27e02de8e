// exec/ sends queries to the server, and turns their results into PostgreSQL's rows.
//
// A scan runs the SQL of a planned ForeignScan: it fills in the placeholders, sends a request, and
// makes rows of the result with a RowReader (outputs.h). A result that is too large for the server
// is read in pages, each a request of its own. A scan that runs many times may prefetch its answers
// (prefetch.h), and one that the server turns down runs its fallback (plan/planner.h). The query*.c
// files are gpuagg_query, which checks the user's own SQL and then runs it over the rows of a
// source query.
#pragma once

#include "commands/explain.h"
#include "foreign/fdwapi.h"

// scan.c
void BeginScan(ForeignScanState* node, int flags);
TupleTableSlot* NextScanRow(ForeignScanState* node);
void RestartScan(ForeignScanState* node);
void EndScan(ForeignScanState* node);
void ExplainScan(ForeignScanState* node, ExplainState* explain);

// analyze.c
bool ChooseSampler(Relation relation, AcquireSampleRowsFunc* sampler, BlockNumber* pages);
