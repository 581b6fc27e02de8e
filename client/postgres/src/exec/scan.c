// Runs a planned scan, and explains it.

#include "postgres.h"

#include "exec/scan.h"

#include "base/options.h"
#include "deparse/remote_query.h"
#include "exec/outputs.h"
#include "exec/query_digits.h"
#include "executor/executor.h"
#include "load/declared_types.h"
#include "miscadmin.h"
#include "utils/memutils.h"

// The first page size that is tried for a selection that is too large for one result.
enum { FIRST_PAGE_ROWS = 1 << 20 };

// What EXPLAIN ANALYZE shows.
typedef struct ScanStats {
  int64 requests;
  int64 launches;
  // The greatest number over the scan's requests.
  int64 requests_in_launch;
  double queue_milliseconds;
  double kernel_milliseconds;
  const char* device;
} ScanStats;

typedef struct RemoteScan {
  List* plan;
  PlaceholderSource placeholders;
  RowReader* reader;
  // Reset for each run of the query.
  MemoryContext run_memory;
  Handles* handles;
  FilledSql filled;
  bool has_run;
  size_t next_row;
  // Paging, which is off while `page_rows` is 0. A page is a range of the copy's rows if
  // PLAN_PAGES_BY_RANGE is set, and otherwise a LIMIT and an OFFSET in the result's rows.
  uint64 page_rows;
  uint64 next_page;
  uint64 end_of_pages;
  ScanStats stats;
} RemoteScan;

void BeginScan(ForeignScanState* node, int flags) {
  const ForeignScan* plan = (ForeignScan*)node->ss.ps.plan;
  const Index relid =
      plan->scan.scanrelid > 0 ? plan->scan.scanrelid : (Index)bms_next_member(plan->fs_relids, -1);
  const RangeTblEntry* table = exec_rt_fetch(relid, node->ss.ps.state);
  const Oid user = OidIsValid(table->checkAsUser) ? table->checkAsUser : GetUserId();

  RemoteScan* scan = palloc0(sizeof(RemoteScan));
  scan->plan = plan->fdw_private;
  scan->placeholders =
      (PlaceholderSource){.placeholders = list_nth(scan->plan, PLAN_HOLES),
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

// Fetches the copy's description, and returns whether its version has changed. If so, it checks
// the columns again, since a load may have changed their types.
static bool RefreshCopy(RemoteScan* scan, const EState* state) {
  const Oid table = scan->placeholders.table;
  const Copy* copy = FetchCopyOf(scan->placeholders.remote, table);
  if (scan->placeholders.copy != NULL && IsSameVersion(copy, scan->placeholders.copy)) return false;
  ListCell* cell;
  foreach (cell, (List*)list_nth(scan->plan, PLAN_COLUMNS)) {
    CheckCopyColumn(scan->placeholders.remote, copy, table, lfirst_int(cell));
  }
  MemoryContext caller = MemoryContextSwitchTo(state->es_query_cxt);
  scan->placeholders.copy = DuplicateCopy(copy);
  MemoryContextSwitchTo(caller);
  return true;
}

static void AddToStats(ScanStats* stats, const gpuagg_result* result, const EState* state) {
  ++stats->requests;
  stats->launches += gpuagg_result_launches(result);
  stats->requests_in_launch =
      Max(stats->requests_in_launch, gpuagg_result_requests_in_launch(result));
  stats->queue_milliseconds += gpuagg_result_queue_nanoseconds(result) / 1e6;
  stats->kernel_milliseconds += gpuagg_result_kernel_nanoseconds(result) / 1e6;
  const char* device = gpuagg_result_device(result);
  if (device[0] != '\0' && (stats->device == NULL || strcmp(stats->device, device) != 0)) {
    stats->device = MemoryContextStrdup(state->es_query_cxt, device);
  }
}

static bool PagesByRange(const RemoteScan* scan) {
  return boolVal(list_nth(scan->plan, PLAN_PAGES_BY_RANGE));
}

static gpuagg_error* SendOnce(RemoteScan* scan, const EState* state) {
  Handles* handles = scan->handles;
  const uint64 count = Min(scan->page_rows, scan->end_of_pages - scan->next_page);
  List* as_text = TextColumns(scan->reader);
  const char* sql = WithOutputsAsText(scan->filled.sql, NULL, &as_text);
  // Under a LIMIT the server's order never varies, so pages neither overlap nor miss rows.
  if (scan->page_rows > 0 && !PagesByRange(scan)) {
    sql = psprintf("%s LIMIT " UINT64_FORMAT " OFFSET " UINT64_FORMAT, sql, count, scan->next_page);
  }
  SetRequest(handles, sql, scan->filled.parameters);
  if (scan->page_rows > 0 && PagesByRange(scan)) {
    gpuagg_request_set_ranges(handles->request, 1, &scan->next_page, &count);
  }
  scan->next_row = 0;
  gpuagg_error* error = AWAIT(
      gpuagg_aggregate(ClientOf(scan->placeholders.remote), handles->request, &handles->result));
  if (error == NULL) AddToStats(&scan->stats, handles->result, state);
  return error;
}

// Sends the query, and sends it again if the result shows that more columns are needed as text.
static gpuagg_error* Send(RemoteScan* scan, const EState* state) {
  while (true) {
    gpuagg_error* error = SendOnce(scan, state);
    if (error != NULL || !AddTextColumns(scan->reader, scan->handles->result)) return error;
  }
}

static bool IsPastLimit(const gpuagg_error* error) {
  return gpuagg_error_code(error) == GPUAGG_RESOURCE_EXHAUSTED && !gpuagg_error_is_retryable(error);
}

// Whether the error may be about a numeric that PostgreSQL would hold and the server cannot: one
// that is too long, NaN or infinite. An integer's overflow has the same SQLSTATE.
static bool MayBeNumericLimit(const RemoteScan* scan, const gpuagg_error* error) {
  return SqlStateOf(error) == ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE &&
         boolVal(list_nth(scan->plan, PLAN_HAS_ARITHMETIC));
}

// Raises the error, if any, with a hint on how to avoid it.
static void Check(const RemoteScan* scan, gpuagg_error* error) {
  if (error == NULL) return;
  const int code = gpuagg_error_code(error);
  const Oid table = scan->placeholders.table;
  const char* hint = NULL;
  if (code == GPUAGG_NOT_FOUND) {
    hint = "Load it again with gpuagg_load.";
  } else if (code == GPUAGG_UNIMPLEMENTED || IsPastLimit(error)) {
    hint = TurnOffHint(table, "pushdown");
  } else if (MayBeNumericLimit(scan, error)) {
    hint = psprintf(
        "If the value is a numeric, gpuagg needs it to be finite and to have at most %d "
        "digits, or %d for a quotient. %s",
        MAX_NUMERIC_DIGITS, MAX_UNCONSTRAINED_DIGITS, TurnOffHint(table, "numeric_arithmetic"));
  }
  CheckQuery(scan->placeholders.remote, error, hint);
}

static bool HasNextPage(const RemoteScan* scan) {
  return scan->page_rows > 0 && scan->next_page < scan->end_of_pages;
}

static uint64 CountOr(const RemoteScan* scan, ExprState* count, uint64 otherwise) {
  bool is_null;
  const Datum value = ExecEvalExpr(count, scan->placeholders.context, &is_null);
  return is_null ? otherwise : (uint64)DatumGetInt64(value);
}

// Switches to reading in pages, after the whole query has failed on one of the server's limits.
static void StartPages(RemoteScan* scan, const EState* state) {
  const uint64 row_count = scan->placeholders.copy->row_count;
  scan->page_rows = FIRST_PAGE_ROWS;
  scan->end_of_pages = row_count;
  if (PagesByRange(scan)) return;
  List* expressions = scan->placeholders.expressions;
  const uint64 limit =
      CountOr(scan, list_nth(expressions, list_length(expressions) - 2), row_count + 1);
  const uint64 count = Min(limit, row_count + 1);
  const uint64 offset = CountOr(scan, llast(expressions), 0);
  scan->end_of_pages = offset + count;
  scan->filled =
      FillPlaceholders(strVal(list_nth(scan->plan, PLAN_SQL_WITHOUT_LIMIT)), &scan->placeholders);
  // Pages help only if the limit was on the size of the result. If even one row is past the limit,
  // as when the groups do not fit, the scan fails here and not after halving its pages many times.
  // It asks for the last row, since the server may find the first ones without keeping all groups.
  scan->page_rows = 1;
  scan->next_page = Min(scan->end_of_pages - 1, row_count);
  Check(scan, Send(scan, state));
  scan->next_page = offset;
  // Each page is a whole pass over the copy, so pages start as large as they can be.
  scan->page_rows = count / 2 + 1;
}

static void FetchPage(RemoteScan* scan, const EState* state) {
  gpuagg_error* error;
  while (IsPastLimit(error = Send(scan, state)) && scan->page_rows > 1) {
    gpuagg_error_free(error);
    scan->page_rows /= 2;
  }
  Check(scan, error);
  scan->next_page += scan->page_rows;
  if (!PagesByRange(scan) && gpuagg_result_row_count(scan->handles->result) < scan->page_rows) {
    scan->end_of_pages = scan->next_page;
  }
  if (RefreshCopy(scan, state)) {
    ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
            errmsg("the copy \"%s\" was loaded while its rows were being read",
                   scan->placeholders.copy->name));
  }
}

static void Run(RemoteScan* scan, const EState* state) {
  const char* sql = strVal(list_nth(scan->plan, PLAN_SQL));
  if (scan->placeholders.copy == NULL) RefreshCopy(scan, state);
  scan->page_rows = scan->next_page = 0;
  scan->filled = FillPlaceholders(sql, &scan->placeholders);
  while (true) {
    gpuagg_error* error = Send(scan, state);
    // A load may have taken away a column of scales.
    if (gpuagg_error_code(error) == GPUAGG_INVALID_ARGUMENT) {
      scan->handles->error = error;
      if (RefreshCopy(scan, state)) {
        scan->filled = FillPlaceholders(sql, &scan->placeholders);
        continue;
      }
      scan->handles->error = NULL;
    }
    if (IsPastLimit(error)) {
      gpuagg_error_free(error);
      StartPages(scan, state);
      FetchPage(scan, state);
      return;
    }
    Check(scan, error);
    // A load may meanwhile have brought years that the SQL does not cover.
    if (!scan->filled.depends_on_rows || !RefreshCopy(scan, state)) return;
    const char* sent = scan->filled.sql;
    scan->filled = FillPlaceholders(sql, &scan->placeholders);
    if (strcmp(sent, scan->filled.sql) == 0) return;
  }
}

TupleTableSlot* NextScanRow(ForeignScanState* node) {
  RemoteScan* scan = node->fdw_state;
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
  RemoteScan* scan = node->fdw_state;
  scan->next_row = 0;
  if (node->ss.ps.chgParam != NULL || scan->page_rows > 0) scan->has_run = false;
}

void EndScan(ForeignScanState* node) { ClearHandles(((RemoteScan*)node->fdw_state)->handles); }

void ExplainScan(ForeignScanState* node, ExplainState* explain) {
  const RemoteScan* scan = node->fdw_state;
  if (explain->verbose) {
    PlaceholderSource unfilled = scan->placeholders;
    unfilled.copy = NULL;
    const char* sql = FillPlaceholders(strVal(list_nth(scan->plan, PLAN_SQL)), &unfilled).sql;
    ExplainPropertyText("Remote SQL", sql, explain);
  }
  List* refusals = NIL;
  ListCell* cell;
  foreach (cell, (List*)list_nth(scan->plan, PLAN_REFUSALS)) {
    refusals = lappend(refusals, strVal(lfirst(cell)));
  }
  if (refusals != NIL) ExplainPropertyText("Not Pushed Down", JoinStrings(refusals, "; "), explain);

  const ScanStats* stats = &scan->stats;
  if (!explain->analyze || stats->requests == 0) return;
  if (stats->device != NULL) ExplainPropertyText("Device", stats->device, explain);
  ExplainPropertyInteger("Remote Requests", NULL, stats->requests, explain);
  ExplainPropertyInteger("Launches", NULL, stats->launches, explain);
  ExplainPropertyInteger("Requests in Launch", NULL, stats->requests_in_launch, explain);
  if (!explain->timing) return;
  ExplainPropertyFloat("Queue Time", "ms", stats->queue_milliseconds, 3, explain);
  ExplainPropertyFloat("Kernel Time", "ms", stats->kernel_milliseconds, 3, explain);
}
