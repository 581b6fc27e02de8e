#include "postgres.h"

#include "load/row_security.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

// `is_refusing` is a setting, so that parallel workers inherit it and an error restores it.
#define SETTING "gpuagg_fdw.refuses_row_security"
static bool is_refusing = false;

// The last table refused, in case a function of the source query has caught the error.
static Oid refused_table = InvalidOid;

static ExecutorRun_hook_type next_hook = NULL;

static void pg_attribute_noreturn() RefuseTable(Oid table) {
  refused_table = table;
  ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
          errmsg("the source query reads table \"%s\", whose row security a copy would not have",
                 get_rel_name(table)),
          errdetail("Whoever may read the copy would see every row that is loaded."),
          errhint("To load it all the same, pass drop_row_security => true."));
}

static List* ParentsOf(Oid table) {
  Relation inherits = table_open(InheritsRelationId, AccessShareLock);
  ScanKeyData key;
  ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ, table);
  SysScanDesc scan = systable_beginscan(inherits, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
  List* parents = NIL;
  for (HeapTuple row; (row = systable_getnext(scan)) != NULL;) {
    parents = lappend_oid(parents, ((Form_pg_inherits)GETSTRUCT(row))->inhparent);
  }
  systable_endscan(scan);
  table_close(inherits, AccessShareLock);
  return parents;
}

static bool HasRowSecurity(Oid table) {
  HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
  if (row == NULL) return false;
  const bool has_row_security = ((Form_pg_class)GETSTRUCT(row))->relrowsecurity;
  ReleaseSysCache(row);
  return has_row_security;
}

// The table, or else an ancestor, whose policies guard its rows. InvalidOid if there is none.
static Oid FindSecuredTable(Oid table) {
  check_stack_depth();
  if (HasRowSecurity(table)) return table;
  List* parents = ParentsOf(table);
  Oid secured = InvalidOid;
  for (int i = 0; i < list_length(parents) && !OidIsValid(secured); ++i) {
    secured = FindSecuredTable(list_nth_oid(parents, i));
  }
  list_free(parents);
  return secured;
}

static Oid FindSecuredTableInPlan(const PlannedStmt* plan) {
  ListCell* cell;
  foreach (cell, plan->rtable) {
    const RangeTblEntry* entry = lfirst(cell);
    const Oid secured =
        entry->rtekind == RTE_RELATION ? FindSecuredTable(entry->relid) : InvalidOid;
    if (OidIsValid(secured)) return secured;
  }
  return InvalidOid;
}

static void RunExecutor(QueryDesc* query, ScanDirection direction, uint64 count, bool is_once) {
  const Oid secured = is_refusing ? FindSecuredTableInPlan(query->plannedstmt) : InvalidOid;
  if (OidIsValid(secured)) RefuseTable(secured);
  (next_hook != NULL ? next_hook : standard_ExecutorRun)(query, direction, count, is_once);
}

// A cursor that has stored its rows, as one WITH HOLD does, gives them without running a plan. No
// hook sees that, so a load is refused while such a cursor is open.
static void CheckStoredCursors(void) {
  SPI_connect();
  SPI_execute("SELECT name FROM pg_catalog.pg_cursors", true, 0);
  for (uint64 i = 0; i < SPI_processed; ++i) {
    Portal cursor = SPI_cursor_find(SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
    if (cursor == NULL || cursor->holdStore == NULL || cursor->status != PORTAL_READY) continue;
    ListCell* cell;
    foreach (cell, cursor->stmts) {
      const Oid secured = FindSecuredTableInPlan(lfirst(cell));
      if (!OidIsValid(secured)) continue;
      ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
              errmsg("the source query could fetch from cursor \"%s\", which holds rows of table "
                     "\"%s\", whose row security a copy would not have",
                     cursor->name, get_rel_name(secured)),
              errhint("Close the cursor, or pass drop_row_security => true."));
    }
  }
  SPI_finish();
}

void InstallRowSecurityCheck(void) {
  DefineCustomBoolVariable(
      SETTING, "Set by gpuagg_load while its source query runs.", NULL, &is_refusing, false,
      PGC_SUSET, GUC_NO_SHOW_ALL | GUC_NO_RESET_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE,
      NULL, NULL, NULL);
  next_hook = ExecutorRun_hook;
  ExecutorRun_hook = RunExecutor;
}

int StartRefusingRowSecurity(void) {
  CheckStoredCursors();
  if (!is_refusing) refused_table = InvalidOid;
  const int level = NewGUCNestLevel();
  set_config_option(SETTING, "on", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
  return level;
}

void EndRefusingRowSecurity(int level) {
  AtEOXact_GUC(true, level);
  if (OidIsValid(refused_table)) RefuseTable(refused_table);
}
