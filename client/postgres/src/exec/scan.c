// Runs a planned scan, and explains it.

#include "postgres.h"

#include "exec/scan.h"

#include "base/options.h"
#include "deparse/remote_query.h"
#include "exec/prefetch.h"
#include "exec/query_digits.h"
#include "executor/executor.h"
#include "load/declared_types.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"

// The first page size that is tried for a selection that is too large for one result.
enum { FIRST_PAGE_ROWS = 1 << 20 };

void BeginScan(ForeignScanState* node, int flags) {
  const ForeignScan* plan = (ForeignScan*)node->ss.ps.plan;
  const Oid user = linitial_oid(list_nth(plan->fdw_private, PLAN_USER));
  RemoteScan* scan = palloc0(sizeof(RemoteScan));
  scan->plan = plan->fdw_private;
  scan->memory = CurrentMemoryContext;
  // The fallback is the node's child only once it has run, so that EXPLAIN shows it only then.
  scan->fallback = outerPlanState(node);
  outerPlanState(node) = NULL;
  scan->placeholders = (PlaceholderSource){
      .placeholders = list_nth(scan->plan, PLAN_HOLES),
      .expressions = ExecInitExprList(plan->fdw_exprs, &node->ss.ps),
      .context = node->ss.ps.ps_ExprContext,
      .remote = OpenRemote(plan->fs_server, OidIsValid(user) ? user : GetUserId()),
      .tables = list_nth(scan->plan, PLAN_TABLES),
      .uses_session_zone = boolVal(list_nth(scan->plan, PLAN_USES_SESSION_ZONE)),
      .has_fallback = scan->fallback != NULL};
  scan->reader = NewRowReader(node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
                              list_nth(scan->plan, PLAN_OUTPUTS));
  scan->run_memory =
      AllocSetContextCreate(CurrentMemoryContext, "gpuagg_fdw", ALLOCSET_SMALL_SIZES);
  scan->handles = NewHandles();
  scan->prefetch = NewPrefetch(scan);
  node->fdw_state = scan;
}

static void CheckColumns(const RemoteScan* scan, Oid table, const Copy* copy) {
  ListCell* cell;
  foreach (cell, (List*)list_nth(scan->plan, PLAN_COLUMNS)) {
    List* column = lfirst(cell);
    if (linitial_oid(column) != table) continue;
    CheckCopyColumn(scan->placeholders.remote, copy, table, lsecond_oid(column));
  }
}

bool RefreshCopies(RemoteScan* scan) {
  List* known = scan->placeholders.copies;
  List* copies = NIL;
  bool has_changed = false;
  ListCell* cell;
  foreach (cell, scan->placeholders.tables) {
    Copy* copy = FetchCopyOf(scan->placeholders.remote, lfirst_oid(cell));
    copies = lappend(copies, copy);
    if (known != NIL && IsSameVersion(copy, list_nth(known, foreach_current_index(cell)))) continue;
    CheckColumns(scan, lfirst_oid(cell), copy);
    has_changed = true;
  }
  if (!has_changed) return false;
  MemoryContext caller = MemoryContextSwitchTo(scan->memory);
  scan->placeholders.copies = NIL;
  foreach (cell, copies) {
    scan->placeholders.copies = lappend(scan->placeholders.copies, DuplicateCopy(lfirst(cell)));
  }
  MemoryContextSwitchTo(caller);
  return true;
}

// The only copy of a query that is read in pages.
static const Copy* PagedCopy(const RemoteScan* scan) { return linitial(scan->placeholders.copies); }

static void AddToStats(RemoteScan* scan, const gpuagg_result* result) {
  ScanStats* stats = &scan->stats;
  ++stats->requests;
  stats->launches += gpuagg_result_launches(result);
  stats->requests_in_launch =
      Max(stats->requests_in_launch, gpuagg_result_requests_in_launch(result));
  stats->queue_milliseconds += gpuagg_result_queue_nanoseconds(result) / 1e6;
  stats->kernel_milliseconds += gpuagg_result_kernel_nanoseconds(result) / 1e6;
  const char* device = gpuagg_result_device(result);
  if (device[0] != '\0' && (stats->device == NULL || strcmp(stats->device, device) != 0)) {
    stats->device = MemoryContextStrdup(scan->memory, device);
  }
}

static Paging PagingOf(const RemoteScan* scan) { return intVal(list_nth(scan->plan, PLAN_PAGING)); }

gpuagg_error* SendQuery(RemoteScan* scan, Handles* handles, const FilledSql* filled,
                        const char* limit, const uint64* range) {
  // The query is sent again if its result shows that more columns are needed as text.
  do {
    List* as_text = TextColumns(scan->reader);
    const char* sql = WithOutputsAsText(filled->sql, NULL, &as_text);
    SetRequest(handles, psprintf("%s%s", sql, limit), filled->parameters);
    if (filled->zone != NULL) gpuagg_request_set_time_zone(handles->request, filled->zone);
    if (range != NULL) gpuagg_request_set_ranges(handles->request, 1, &range[0], &range[1]);
    gpuagg_error* error = AWAIT(
        gpuagg_aggregate(ClientOf(scan->placeholders.remote), handles->request, &handles->result));
    if (error != NULL) return error;
    AddToStats(scan, handles->result);
  } while (AddTextColumns(scan->reader, handles->result));
  return NULL;
}

// Sends the current run's query, or its next page.
static gpuagg_error* Send(RemoteScan* scan) {
  scan->next_row = 0;
  if (scan->page_rows == 0) return SendQuery(scan, scan->handles, &scan->filled, "", NULL);
  const uint64 page[] = {scan->next_page,
                         Min(scan->page_rows, scan->end_of_pages - scan->next_page)};
  if (PagingOf(scan) == PAGES_BY_RANGE)
    return SendQuery(scan, scan->handles, &scan->filled, "", page);
  // Under a LIMIT the server's order never varies, so pages neither overlap nor miss rows.
  const char* limit = psprintf(" LIMIT " UINT64_FORMAT " OFFSET " UINT64_FORMAT, page[1], page[0]);
  return SendQuery(scan, scan->handles, &scan->filled, limit, NULL);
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
  const Oid table = linitial_oid(scan->placeholders.tables);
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

static int64 CountOr(const RemoteScan* scan, int position, int64 otherwise) {
  List* expressions = scan->placeholders.expressions;
  ExprState* count = list_nth(expressions, list_length(expressions) - COUNT_EXPRESSIONS + position);
  bool is_null;
  const Datum value = ExecEvalExpr(count, scan->placeholders.context, &is_null);
  return is_null ? otherwise : DatumGetInt64(value);
}

int64 LimitOr(const RemoteScan* scan, int64 otherwise) { return CountOr(scan, 0, otherwise); }

int64 OffsetOf(const RemoteScan* scan) { return CountOr(scan, 1, 0); }

static gpuagg_error* FetchPage(RemoteScan* scan) {
  gpuagg_error* error;
  while (IsPastLimit(error = Send(scan)) && scan->page_rows > 1) {
    gpuagg_error_free(error);
    scan->page_rows /= 2;
  }
  if (error != NULL) return error;
  scan->next_page += scan->page_rows;
  if (PagingOf(scan) == PAGES_BY_OFFSET &&
      gpuagg_result_row_count(scan->handles->result) < scan->page_rows) {
    scan->end_of_pages = scan->next_page;
  }
  if (RefreshCopies(scan)) {
    ereport(
        ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
        errmsg("the copy \"%s\" was loaded while its rows were being read", PagedCopy(scan)->name));
  }
  return NULL;
}

// Switches to reading in pages, after the whole query has failed on one of the server's limits.
static gpuagg_error* FetchFirstPage(RemoteScan* scan) {
  const uint64 row_count = PagedCopy(scan)->row_count;
  scan->page_rows = FIRST_PAGE_ROWS;
  scan->end_of_pages = row_count;
  if (PagingOf(scan) == PAGES_BY_RANGE) return FetchPage(scan);
  const uint64 limit = LimitOr(scan, row_count + 1);
  const uint64 count = Min(limit, row_count + 1);
  const uint64 offset = OffsetOf(scan);
  scan->end_of_pages = offset + count;
  scan->filled =
      FillPlaceholders(strVal(list_nth(scan->plan, PLAN_SQL_WITHOUT_LIMIT)), &scan->placeholders);
  // Pages help only if the limit was on the size of the result. If even one row is past the limit,
  // as when the groups do not fit, the scan fails here and not after halving its pages many times.
  // It asks for the last row, since the server may find the first ones without keeping all groups.
  scan->page_rows = 1;
  scan->next_page = Min(scan->end_of_pages - 1, row_count);
  gpuagg_error* error = Send(scan);
  if (error != NULL) return error;
  scan->next_page = offset;
  // Each page is a whole pass over the copy, so pages start as large as they can be.
  scan->page_rows = count / 2 + 1;
  return FetchPage(scan);
}

// Fetches the run's result, or its first page. Does nothing more once `filled` has a refusal.
static gpuagg_error* FetchResult(RemoteScan* scan) {
  const char* sql = strVal(list_nth(scan->plan, PLAN_SQL));
  scan->filled = FillPlaceholders(sql, &scan->placeholders);
  while (scan->filled.refusal == NULL) {
    gpuagg_error* error = Send(scan);
    // A load may have taken away a column of scales.
    if (gpuagg_error_code(error) == GPUAGG_INVALID_ARGUMENT) {
      scan->handles->error = error;
      if (RefreshCopies(scan)) {
        scan->filled = FillPlaceholders(sql, &scan->placeholders);
        continue;
      }
      scan->handles->error = NULL;
    }
    if (IsPastLimit(error) && PagingOf(scan) != NO_PAGES) {
      gpuagg_error_free(error);
      return FetchFirstPage(scan);
    }
    // A load may meanwhile have brought scales that the SQL does not cover.
    if (error != NULL || !scan->filled.depends_on_rows || !RefreshCopies(scan)) return error;
    const char* sent = scan->filled.sql;
    scan->filled = FillPlaceholders(sql, &scan->placeholders);
    if (strcmp(sent, scan->filled.sql) == 0) break;
  }
  return NULL;
}

static RowSource FallBack(RemoteScan* scan, const char* reason) {
  if (scan->stats.fallback_reason == NULL) {
    scan->stats.fallback_reason = MemoryContextStrdup(scan->memory, reason);
  }
  return FROM_FALLBACK;
}

// The server's message may quote a row that a view hides. Whoever has USAGE can read every row.
static const char* ReasonToShow(const RemoteScan* scan, const gpuagg_error* error) {
  const Oid server = scan->placeholders.remote->server->serverid;
  if (pg_foreign_server_aclcheck(server, GetUserId(), ACL_USAGE) != ACLCHECK_OK) {
    return psprintf("the server answered with SQLSTATE %s", gpuagg_error_sql_state(error));
  }
  const char* message = gpuagg_error_message(error);
  return FromUtf8(message, strlen(message));
}

static RowSource StartRun(RemoteScan* scan) {
  if (scan->was_refused) return FROM_FALLBACK;
  if (scan->placeholders.copies == NIL) RefreshCopies(scan);
  scan->page_rows = scan->next_page = 0;
  if (scan->prefetch != NULL && StartPrefetchedRun(scan->prefetch)) return FROM_PREFETCH;
  gpuagg_error* error = FetchResult(scan);
  if (scan->filled.refusal != NULL) return FallBack(scan, scan->filled.refusal);
  // If PostgreSQL would fail too, the fallback raises that error.
  if (scan->fallback != NULL && IsAboutQuery(error)) {
    scan->handles->error = error;
    scan->was_refused = true;
    return FallBack(scan, ReasonToShow(scan, error));
  }
  Check(scan, error);
  return FROM_REQUEST;
}

static TupleTableSlot* NextFallbackRow(ForeignScanState* node, TupleTableSlot* slot) {
  const RemoteScan* scan = node->fdw_state;
  outerPlanState(node) = scan->fallback;
  MemoryContext caller = MemoryContextSwitchTo(scan->memory);
  TupleTableSlot* row = ExecProcNode(scan->fallback);
  MemoryContextSwitchTo(caller);
  if (TupIsNull(row)) return slot;
  CopyOutputs(scan->reader, row, slot);
  return ExecStoreVirtualTuple(slot);
}

static const gpuagg_result* NextRequestedRow(RemoteScan* scan, size_t* row) {
  while (scan->next_row == gpuagg_result_row_count(scan->handles->result)) {
    if (!HasNextPage(scan)) return NULL;
    Check(scan, FetchPage(scan));
  }
  *row = scan->next_row++;
  return scan->handles->result;
}

TupleTableSlot* NextScanRow(ForeignScanState* node) {
  RemoteScan* scan = node->fdw_state;
  TupleTableSlot* slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
  if (scan->source == FROM_NOWHERE) {
    MemoryContextReset(scan->run_memory);
    MemoryContext caller = MemoryContextSwitchTo(scan->run_memory);
    scan->source = StartRun(scan);
    MemoryContextSwitchTo(caller);
  }
  if (scan->source == FROM_FALLBACK) return NextFallbackRow(node, slot);
  size_t row;
  const gpuagg_result* result = scan->source == FROM_PREFETCH
                                    ? NextPrefetchedRow(scan->prefetch, &row)
                                    : NextRequestedRow(scan, &row);
  if (result == NULL) return slot;
  ReadRow(scan->reader, result, row, slot->tts_values, slot->tts_isnull);
  return ExecStoreVirtualTuple(slot);
}

void RestartScan(ForeignScanState* node) {
  RemoteScan* scan = node->fdw_state;
  const Bitmapset* changed = node->ss.ps.chgParam;
  if (scan->prefetch != NULL) NoteChangedParameters(scan->prefetch, changed);
  scan->next_row = 0;
  if (changed != NULL || scan->page_rows > 0 || scan->source == FROM_PREFETCH) {
    scan->source = FROM_NOWHERE;
  }
}

void EndScan(ForeignScanState* node) {
  const RemoteScan* scan = node->fdw_state;
  ClearHandles(scan->handles);
  // The executor ends it next.
  outerPlanState(node) = scan->fallback;
}

void ExplainScan(ForeignScanState* node, ExplainState* explain) {
  const RemoteScan* scan = node->fdw_state;
  if (explain->verbose) {
    PlaceholderSource unfilled = scan->placeholders;
    unfilled.copies = NIL;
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
  if (!explain->analyze) return;
  if (stats->fallback_reason != NULL) {
    ExplainPropertyText("Ran Locally", stats->fallback_reason, explain);
  }
  if (stats->requests == 0) return;
  if (stats->device != NULL) ExplainPropertyText("Device", stats->device, explain);
  ExplainPropertyInteger("Remote Requests", NULL, stats->requests, explain);
  if (scan->prefetch != NULL && PrefetchedRowCount(scan->prefetch) >= 0) {
    ExplainPropertyInteger("Prefetched Rows", NULL, PrefetchedRowCount(scan->prefetch), explain);
  }
  ExplainPropertyInteger("Launches", NULL, stats->launches, explain);
  ExplainPropertyInteger("Requests in Launch", NULL, stats->requests_in_launch, explain);
  if (!explain->timing) return;
  ExplainPropertyFloat("Queue Time", "ms", stats->queue_milliseconds, 3, explain);
  ExplainPropertyFloat("Kernel Time", "ms", stats->kernel_milliseconds, 3, explain);
}
