// The state of a running scan, which scan.c shares with prefetch.c.
#pragma once

#include "deparse/placeholders.h"
#include "exec/outputs.h"

// What EXPLAIN ANALYZE shows.
typedef struct ScanStats {
  int64 requests;
  int64 launches;
  // The greatest number over the scan's requests.
  int64 requests_in_launch;
  double queue_milliseconds;
  double kernel_milliseconds;
  const char* device;
  // Why the fallback last ran, or NULL.
  const char* fallback_reason;
} ScanStats;

typedef enum RowSource { FROM_NOWHERE, FROM_REQUEST, FROM_PREFETCH, FROM_FALLBACK } RowSource;

typedef struct RemoteScan {
  List* plan;
  // Lasts as long as the statement.
  MemoryContext memory;
  PlaceholderSource placeholders;
  RowReader* reader;
  // Where the current run's rows come from. FROM_NOWHERE until it has started.
  RowSource source;
  // Each is NULL if the plan has none.
  struct Prefetch* prefetch;
  PlanState* fallback;
  // Set once the server has refused the query, so that later runs do not ask again.
  bool was_refused;

  // Reset for each run of the query.
  MemoryContext run_memory;
  Handles* handles;
  FilledSql filled;
  size_t next_row;
  // Paging, which is off while `page_rows` is 0. The plan's Paging says which rows are counted.
  uint64 page_rows;
  uint64 next_page;
  uint64 end_of_pages;
  ScanStats stats;
} RemoteScan;

// Fetches the copies' descriptions, and returns whether a version has changed. If so, it checks
// the columns again, since a load may have changed their types.
bool RefreshCopies(RemoteScan* scan);

// Sends SQL that has the scan's outputs, and leaves the result in the handles. `limit` is the SQL
// of a LIMIT to add, or the empty string. `range` is the first row to read and a count, or NULL.
gpuagg_error* SendQuery(RemoteScan* scan, Handles* handles, const FilledSql* filled,
                        const char* limit, const uint64* range);

// The values of the pushed LIMIT and OFFSET in the current run.
int64 LimitOr(const RemoteScan* scan, int64 otherwise);
int64 OffsetOf(const RemoteScan* scan);
