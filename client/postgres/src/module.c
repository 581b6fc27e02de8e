// The entry points of gpuagg_fdw. Each folder uses only those that are listed above it:
//
//   base/     connections, options, types and the list of copies; see base/remote.h
//   deparse/  PostgreSQL's expressions as the server's SQL; see deparse/translate.h
//   plan/     the planner's callbacks; see plan/planner.h
//   load/     gpuagg_load, and the other commands that manage copies; see load/source.h
//   exec/     foreign scans, ANALYZE and gpuagg_query; see exec/scan.h

#include "postgres.h"

#include "exec/scan.h"
#include "fmgr.h"
#include "load/import.h"
#include "load/row_security.h"
#include "plan/planner.h"

PG_MODULE_MAGIC;

void _PG_init(void);
void _PG_init(void) {
  InstallRowSecurityCheck();
  InstallSubqueryHook();
}

PG_FUNCTION_INFO_V1(gpuagg_fdw_handler);
Datum gpuagg_fdw_handler(PG_FUNCTION_ARGS) {
  FdwRoutine* routine = makeNode(FdwRoutine);
  routine->GetForeignRelSize = PlanConditions;
  routine->GetForeignPaths = AddScanPath;
  routine->GetForeignJoinPaths = AddJoinPath;
  routine->GetForeignUpperPaths = AddUpperPath;
  routine->GetForeignPlan = MakeScanPlan;
  routine->BeginForeignScan = BeginScan;
  routine->IterateForeignScan = NextScanRow;
  routine->ReScanForeignScan = RestartScan;
  routine->EndForeignScan = EndScan;
  routine->ExplainForeignScan = ExplainScan;
  routine->AnalyzeForeignTable = ChooseSampler;
  routine->ImportForeignSchema = ImportCopies;
  PG_RETURN_POINTER(routine);
}
