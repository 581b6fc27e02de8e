#include "postgres.h"

#include "row_security.h"

#include "access/htup_details.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

// A setting, so that parallel workers inherit it and an error restores it.
#define SETTING "gpuagg_fdw.refuses_row_security"
static bool is_refusing = false;

// The last table refused, in case a function of the source query has caught the error.
static Oid refused_table = InvalidOid;

static ExecutorStart_hook_type next_hook = NULL;

static void pg_attribute_noreturn() RefuseTable(Oid table) {
  refused_table = table;
  ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
          errmsg("the source query reads table \"%s\", whose row security a copy would not have",
                 get_rel_name(table)),
          errdetail("Whoever may read the copy would see every row that is loaded."),
          errhint("To load it all the same, pass drop_row_security => true."));
}

static void CheckTable(Oid table) {
  HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
  if (row == NULL) return;
  const bool has_row_security = ((Form_pg_class)GETSTRUCT(row))->relrowsecurity;
  const bool is_partition = ((Form_pg_class)GETSTRUCT(row))->relispartition;
  ReleaseSysCache(row);
  if (has_row_security) RefuseTable(table);
  // A partition's rows are guarded by its parent's policies.
  if (is_partition) CheckTable(get_partition_parent(table, true));
}

static void StartExecutor(QueryDesc* query, int flags) {
  ListCell* cell;
  foreach (cell, is_refusing ? query->plannedstmt->rtable : NIL) {
    const RangeTblEntry* entry = lfirst(cell);
    if (entry->rtekind == RTE_RELATION) CheckTable(entry->relid);
  }
  (next_hook != NULL ? next_hook : standard_ExecutorStart)(query, flags);
}

void InstallRowSecurityCheck(void) {
  DefineCustomBoolVariable(
      SETTING, "Set by gpuagg_load while its source query runs.", NULL, &is_refusing, false,
      PGC_SUSET, GUC_NO_SHOW_ALL | GUC_NO_RESET_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE,
      NULL, NULL, NULL);
  next_hook = ExecutorStart_hook;
  ExecutorStart_hook = StartExecutor;
}

int StartRefusingRowSecurity(void) {
  if (!is_refusing) refused_table = InvalidOid;
  const int level = NewGUCNestLevel();
  set_config_option(SETTING, "on", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
  return level;
}

void EndRefusingRowSecurity(int level) {
  AtEOXact_GUC(true, level);
  if (OidIsValid(refused_table)) RefuseTable(refused_table);
}
