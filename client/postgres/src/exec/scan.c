// Runs a planned scan, and explains it.

#include "postgres.h"

#include "declared_types.h"
#include "deparse/remote_query.h"
#include "exec/query_digits.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "wrapper.h"

// Of a selection that is too large for one result.
enum { FIRST_PAGE_ROWS = 1 << 20 };

typedef struct Figures {
  int64 requests;
  int64 launches;
  // The most, over its requests.
  int64 requests_in_launch;
  double queue_milliseconds;
  double kernel_milliseconds;
  const char* device;
} Figures;

typedef struct Scanning {
  List* plan;
  HoleSource holes;
  RowReader* reader;
  // For one run of the query.
  MemoryContext run_memory;
  Handles* handles;
  FilledSql filled;
  bool has_run;
  size_t next_row;
  // 0 while one result holds all the rows. These count the copy's rows if the plan is divisible,
  // and otherwise the result's.
  uint64 page_rows;
  uint64 next_page;
  uint64 end_of_pages;
  Figures figures;
} Scanning;

void BeginScan(ForeignScanState* node, int flags) {
  const ForeignScan* plan = (ForeignScan*)node->ss.ps.plan;
  const Index relid =
      plan->scan.scanrelid > 0 ? plan->scan.scanrelid : (Index)bms_next_member(plan->fs_relids, -1);
  const RangeTblEntry* table = exec_rt_fetch(relid, node->ss.ps.state);
  const Oid user = OidIsValid(table->checkAsUser) ? table->checkAsUser : GetUserId();

  Scanning* scan = palloc0(sizeof(Scanning));
  scan->plan = plan->fdw_private;
  scan->holes = (HoleSource){.holes = list_nth(scan->plan, PLAN_HOLES),
                             .expressions = ExecInitExprList(plan->fdw_exprs, &node->ss.ps),
                             .context = node->ss.ps.ps_ExprContext,
                             .remote = OpenRemote(plan->fs_server, user),
                             .table = table->relid};
  scan->reader = NewRowReader(node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
                              list_nth(scan->plan, PLAN_OUTPUTS));
  scan->run_memory =
      AllocSetContextCreate(CurrentMemoryContext, "gpuagg_fdw", ALLOCSET_SMALL_SIZES);
  scan->handles = NewHandles();
  node->fdw_state = scan;
}

// Returns whether it is another version than before. What a pushed expression means depends on the
// types of its columns, and a load may have changed those.
static bool RefreshCopy(Scanning* scan, const EState* state) {
  const Oid table = scan->holes.table;
  const Copy* copy = FetchCopyOf(scan->holes.remote, table);
  if (scan->holes.copy != NULL && IsSameVersion(copy, scan->holes.copy)) return false;
  ListCell* cell;
  foreach (cell, (List*)list_nth(scan->plan, PLAN_COLUMNS)) {
    CheckCopyColumn(scan->holes.remote, copy, table, lfirst_int(cell));
  }
  MemoryContext caller = MemoryContextSwitchTo(state->es_query_cxt);
  scan->holes.copy = DuplicateCopy(copy);
  MemoryContextSwitchTo(caller);
  return true;
}

static void Count(Figures* figures, const gpuagg_result* result, const EState* state) {
  ++figures->requests;
  figures->launches += gpuagg_result_launches(result);
  figures->requests_in_launch =
      Max(figures->requests_in_launch, gpuagg_result_requests_in_launch(result));
  figures->queue_milliseconds += gpuagg_result_queue_nanoseconds(result) / 1e6;
  figures->kernel_milliseconds += gpuagg_result_kernel_nanoseconds(result) / 1e6;
  const char* device = gpuagg_result_device(result);
  if (device[0] != '\0' && (figures->device == NULL || strcmp(figures->device, device) != 0)) {
    figures->device = MemoryContextStrdup(state->es_query_cxt, device);
  }
}

static bool IsDivisible(const Scanning* scan) {
  return boolVal(list_nth(scan->plan, PLAN_IS_DIVISIBLE));
}

static gpuagg_error* SendOnce(Scanning* scan, const EState* state) {
  Handles* handles = scan->handles;
  const uint64 count = Min(scan->page_rows, scan->end_of_pages - scan->next_page);
  List* as_text = TextColumns(scan->reader);
  const char* sql = WithOutputsAsText(scan->filled.sql, NULL, &as_text);
  // Under a LIMIT the server's order never varies.
  if (scan->page_rows > 0 && !IsDivisible(scan)) {
    sql = psprintf("%s LIMIT " UINT64_FORMAT " OFFSET " UINT64_FORMAT, sql, count, scan->next_page);
  }
  SetRequest(handles, sql, scan->filled.parameters);
  if (scan->page_rows > 0 && IsDivisible(scan)) {
    gpuagg_request_set_ranges(handles->request, 1, &scan->next_page, &count);
  }
  scan->next_row = 0;
  gpuagg_error* error =
      AWAIT(gpuagg_aggregate(ClientOf(scan->holes.remote), handles->request, &handles->result));
  if (error == NULL) Count(&scan->figures, handles->result, state);
  return error;
}

static gpuagg_error* Send(Scanning* scan, const EState* state) {
  while (true) {
    gpuagg_error* error = SendOnce(scan, state);
    if (error != NULL || !AddTextColumns(scan->reader, scan->handles->result)) return error;
  }
}

static bool IsPastLimit(const gpuagg_error* error) {
  return gpuagg_error_code(error) == GPUAGG_RESOURCE_EXHAUSTED && !gpuagg_error_is_retryable(error);
}

static void Check(const Scanning* scan, gpuagg_error* error) {
  if (error == NULL) return;
  const int code = gpuagg_error_code(error);
  const char* message = gpuagg_error_message(error);
  const Oid table = scan->holes.table;
  if (code == GPUAGG_OUT_OF_RANGE && strstr(message, "numeric") != NULL &&
      boolVal(list_nth(scan->plan, PLAN_HAS_ARITHMETIC))) {
    gpuagg_error_free(error);
    RaiseNumericOverflow(table);
  }
  const char* hint = NULL;
  if (code == GPUAGG_NOT_FOUND) hint = "Load it again with gpuagg_load.";
  if (code == GPUAGG_UNIMPLEMENTED || IsPastLimit(error)) hint = TurnOffHint(table, "pushdown");
  CheckRemoteWithHint(scan->holes.remote, error, hint);
}

static bool NeedsSmallerPage(const Scanning* scan, const gpuagg_error* error) {
  return IsPastLimit(error) &&
         (IsDivisible(scan) || strstr(gpuagg_error_message(error), "max_result_bytes") != NULL);
}

static bool HasNextPage(const Scanning* scan) {
  return scan->page_rows > 0 && scan->next_page < scan->end_of_pages;
}

static uint64 CountOr(const Scanning* scan, ExprState* count, uint64 otherwise) {
  bool is_null;
  const Datum value = ExecEvalExpr(count, scan->holes.context, &is_null);
  return is_null ? otherwise : (uint64)DatumGetInt64(value);
}

static void StartPages(Scanning* scan) {
  const uint64 row_count = scan->holes.copy->row_count;
  scan->page_rows = FIRST_PAGE_ROWS;
  scan->end_of_pages = row_count;
  if (IsDivisible(scan)) return;
  List* expressions = scan->holes.expressions;
  const uint64 limit =
      CountOr(scan, list_nth(expressions, list_length(expressions) - 2), row_count + 1);
  const uint64 count = Min(limit, row_count + 1);
  scan->next_page = CountOr(scan, llast(expressions), 0);
  scan->end_of_pages = scan->next_page + count;
  // Each page is a whole pass, so they are as few as can be.
  scan->page_rows = count / 2 + 1;
  scan->filled = FillHoles(strVal(list_nth(scan->plan, PLAN_SQL_WITHOUT_LIMIT)), &scan->holes);
}

static void FetchPage(Scanning* scan, const EState* state) {
  gpuagg_error* error;
  while (NeedsSmallerPage(scan, error = Send(scan, state)) && scan->page_rows > 1) {
    gpuagg_error_free(error);
    scan->page_rows /= 2;
  }
  Check(scan, error);
  scan->next_page += scan->page_rows;
  if (!IsDivisible(scan) && gpuagg_result_row_count(scan->handles->result) < scan->page_rows) {
    scan->end_of_pages = scan->next_page;
  }
  if (RefreshCopy(scan, state)) {
    ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
            errmsg("the copy \"%s\" was loaded while its rows were being read",
                   scan->holes.copy->name));
  }
}

static void Run(Scanning* scan, const EState* state) {
  const char* sql = strVal(list_nth(scan->plan, PLAN_SQL));
  if (scan->holes.copy == NULL) RefreshCopy(scan, state);
  scan->page_rows = scan->next_page = 0;
  scan->filled = FillHoles(sql, &scan->holes);
  while (true) {
    gpuagg_error* error = Send(scan, state);
    // A load may have taken away a column of scales.
    if (gpuagg_error_code(error) == GPUAGG_INVALID_ARGUMENT) {
      scan->handles->error = error;
      if (RefreshCopy(scan, state)) {
        scan->filled = FillHoles(sql, &scan->holes);
        continue;
      }
      scan->handles->error = NULL;
    }
    if (NeedsSmallerPage(scan, error)) {
      gpuagg_error_free(error);
      StartPages(scan);
      FetchPage(scan, state);
      return;
    }
    Check(scan, error);
    // A load may meanwhile have brought years that the SQL does not cover.
    if (!scan->filled.depends_on_rows || !RefreshCopy(scan, state)) return;
    const char* sent = scan->filled.sql;
    scan->filled = FillHoles(sql, &scan->holes);
    if (strcmp(sent, scan->filled.sql) == 0) return;
  }
}

TupleTableSlot* NextScanRow(ForeignScanState* node) {
  Scanning* scan = node->fdw_state;
  const EState* state = node->ss.ps.state;
  TupleTableSlot* slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
  if (!scan->has_run) {
    MemoryContextReset(scan->run_memory);
    MemoryContext caller = MemoryContextSwitchTo(scan->run_memory);
    Run(scan, state);
    MemoryContextSwitchTo(caller);
    scan->has_run = true;
  }
  while (scan->next_row == gpuagg_result_row_count(scan->handles->result)) {
    if (!HasNextPage(scan)) return slot;
    FetchPage(scan, state);
  }
  ReadRow(scan->reader, scan->handles->result, scan->next_row++, slot->tts_values,
          slot->tts_isnull);
  return ExecStoreVirtualTuple(slot);
}

void RestartScan(ForeignScanState* node) {
  Scanning* scan = node->fdw_state;
  scan->next_row = 0;
  if (node->ss.ps.chgParam != NULL || scan->page_rows > 0) scan->has_run = false;
}

void EndScan(ForeignScanState* node) { ClearHandles(((Scanning*)node->fdw_state)->handles); }

void ExplainScan(ForeignScanState* node, ExplainState* explain) {
  const Scanning* scan = node->fdw_state;
  if (explain->verbose) {
    HoleSource unfilled = scan->holes;
    unfilled.copy = NULL;
    const char* sql = FillHoles(strVal(list_nth(scan->plan, PLAN_SQL)), &unfilled).sql;
    ExplainPropertyText("Remote SQL", sql, explain);
  }
  List* refusals = NIL;
  ListCell* cell;
  foreach (cell, (List*)list_nth(scan->plan, PLAN_REFUSALS)) {
    refusals = lappend(refusals, strVal(lfirst(cell)));
  }
  if (refusals != NIL) ExplainPropertyText("Not Pushed Down", JoinStrings(refusals, "; "), explain);

  const Figures* figures = &scan->figures;
  if (!explain->analyze || figures->requests == 0) return;
  if (figures->device != NULL) ExplainPropertyText("Device", figures->device, explain);
  ExplainPropertyInteger("Remote Requests", NULL, figures->requests, explain);
  ExplainPropertyInteger("Launches", NULL, figures->launches, explain);
  ExplainPropertyInteger("Requests in Launch", NULL, figures->requests_in_launch, explain);
  if (!explain->timing) return;
  ExplainPropertyFloat("Queue Time", "ms", figures->queue_milliseconds, 3, explain);
  ExplainPropertyFloat("Kernel Time", "ms", figures->kernel_milliseconds, 3, explain);
}
