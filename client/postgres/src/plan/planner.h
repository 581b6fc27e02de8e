// plan/ holds the wrapper's planner callbacks, which never reach the server.
//
// PostgreSQL plans the scan of a foreign table first, and then its upper relations: grouping,
// DISTINCT, ORDER BY and LIMIT. At each step the callbacks extend a RemoteQuery (see
// deparse/remote_query.h) with what can be pushed down, and offer it as a path. A refusal is the
// reason why a clause was not pushed down, which EXPLAIN shows.
#pragma once

#include "foreign/fdwapi.h"

// planner.c
void PlanConditions(PlannerInfo* root, RelOptInfo* rel, Oid table);
void AddScanPath(PlannerInfo* root, RelOptInfo* rel, Oid table);
ForeignScan* MakeScanPlan(PlannerInfo* root, RelOptInfo* rel, Oid table, ForeignPath* path,
                          List* tlist, List* scan_clauses, Plan* outer_plan);

// upper.c
void AddUpperPath(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input, RelOptInfo* output,
                  void* extra);
