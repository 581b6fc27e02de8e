// plan/ holds the wrapper's planner callbacks, which never reach the server.
//
// PostgreSQL plans the scans of foreign tables first, then their joins, and then the upper
// relations: grouping, DISTINCT, ORDER BY and LIMIT. At each step the callbacks extend a
// RemoteQuery (see deparse/remote_query.h) with what can be pushed down, and offer it as a path. A
// refusal is the reason why a clause was not pushed down, which EXPLAIN shows.
//
// Whether the server can run a query may depend on a parameter's value or on the data. Such a query
// has a fallback: a plan in which PostgreSQL does that work, and which the scan runs in its place.
#pragma once

#include "deparse/remote_query.h"
#include "foreign/fdwapi.h"

// planner.c
void PlanConditions(PlannerInfo* root, RelOptInfo* rel, Oid table);
void AddScanPath(PlannerInfo* root, RelOptInfo* rel, Oid table);
ForeignScan* MakeScanPlan(PlannerInfo* root, RelOptInfo* rel, Oid table, ForeignPath* path,
                          List* tlist, List* scan_clauses, Plan* outer_plan);
// Sets the query's rows, and the cost of fetching them.
void EstimateRequest(RemoteQuery* query, double rows);
// A path for the scan of one table. `rows` are those that pass the local conditions too.
Path* ScanPath(PlannerInfo* root, RemoteQuery* query, double rows, Relids outer);

// join.c
void AddJoinPath(PlannerInfo* root, RelOptInfo* rel, RelOptInfo* outer, RelOptInfo* inner,
                 JoinType type, JoinPathExtraData* extra);

// subqueries.c
void InstallSubqueryHook(void);

// upper.c
void AddUpperPath(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input, RelOptInfo* output,
                  void* extra);

// lookups.c

// Whether a condition is better left to PostgreSQL, so that the scan can be prefetched.
bool HindersPrefetch(PlannerInfo* root, const RelOptInfo* rel, Expr* condition);
// Adds a translated condition to WHERE, and notes it if it is a lookup key. `condition` is NULL
// for the test of a semi or anti join.
void AddCondition(PlannerInfo* root, RemoteQuery* query, Expr* condition, const char* sql);
// Offers paths for the inner side of a nested loop.
void AddLookupPaths(PlannerInfo* root, RelOptInfo* rel);
// Returns a plan's PLAN_PREFETCH.
List* PlanPrefetch(const RemoteQuery* query);

// fallback.c

// Sets the query's fallback. REQUIRES: the query's outputs can be computed from the path, which is
// in no relation's list.
void FallBackOn(PlannerInfo* root, RemoteQuery* query, Path* path);
// Takes PostgreSQL's cheapest way to form the groups out of their relation, or else refuses.
bool FallBackOnLocalGroups(PlannerInfo* root, RemoteQuery* query, RelOptInfo* groups);
// Each adds to the fallback the stage that has been pushed down.
void SortFallback(PlannerInfo* root, RemoteQuery* query);
void LimitFallback(PlannerInfo* root, RemoteQuery* query, const FinalPathExtraData* extra);
