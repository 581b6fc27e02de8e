// A scan in a correlated subquery, or inside a nested loop, runs once for each outer row, and looks
// up that row's key. Once its requests have cost about what fetching the answers for all keys
// would, it fetches those in one request. Later runs find their rows in a hash index of that
// result.
#pragma once

#include "exec/remote_scan.h"

typedef struct Prefetch Prefetch;

// Returns NULL if the scan's plan has no lookup keys.
Prefetch* NewPrefetch(RemoteScan* scan);

// Tells it which of the executor's parameters have changed since the last run.
void NoteChangedParameters(Prefetch* prefetch, const Bitmapset* changed);

// Starts a run from prefetched rows, which it fetches first if that is due. Returns false if the
// run needs a request of its own.
bool StartPrefetchedRun(Prefetch* prefetch);

// Gives the result that holds the run's next row, and sets the row's index. NULL after the last.
const gpuagg_result* NextPrefetchedRow(Prefetch* prefetch, size_t* row);

// The number of rows that it holds, or -1.
int64 PrefetchedRowCount(const Prefetch* prefetch);
