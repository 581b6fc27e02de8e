// The callbacks of the foreign data wrapper.
#pragma once

#include "commands/explain.h"
#include "foreign/fdwapi.h"

// planner.c
void PlanConditions(PlannerInfo* root, RelOptInfo* rel, Oid table);
void AddScanPath(PlannerInfo* root, RelOptInfo* rel, Oid table);
ForeignScan* MakeScanPlan(PlannerInfo* root, RelOptInfo* rel, Oid table, ForeignPath* path,
                          List* tlist, List* scan_clauses, Plan* outer_plan);

// upper.c
void AddUpperPath(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input, RelOptInfo* output,
                  void* extra);

// scan.c
void BeginScan(ForeignScanState* node, int flags);
TupleTableSlot* NextScanRow(ForeignScanState* node);
void RestartScan(ForeignScanState* node);
void EndScan(ForeignScanState* node);
void ExplainScan(ForeignScanState* node, ExplainState* explain);

// sample.c
bool ChooseSampler(Relation relation, AcquireSampleRowsFunc* sampler, BlockNumber* pages);

// import.c
List* ImportCopies(ImportForeignSchemaStmt* statement, Oid server);
