#include "postgres.h"

#include "fmgr.h"
#include "load/row_security.h"
#include "wrapper.h"

PG_MODULE_MAGIC;

void _PG_init(void);
void _PG_init(void) { InstallRowSecurityCheck(); }

PG_FUNCTION_INFO_V1(gpuagg_fdw_handler);
Datum gpuagg_fdw_handler(PG_FUNCTION_ARGS) {
  FdwRoutine* routine = makeNode(FdwRoutine);
  routine->GetForeignRelSize = PlanConditions;
  routine->GetForeignPaths = AddScanPath;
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
