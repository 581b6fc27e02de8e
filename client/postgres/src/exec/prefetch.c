#include "postgres.h"

#include "exec/prefetch.h"

#include "common/hashfn.h"
#include "deparse/remote_query.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

enum {
  // In the time of one small request, a CPU scans this many rows, or fetches and indexes this many.
  SCANNED_ROWS_PER_REQUEST = 100000,
  FETCHED_ROWS_PER_REQUEST = 4000,
  // Fewer runs than this are never worth a prefetch.
  MIN_RUNS = 8,
  // If there were too many rows, it tries again after this many times the runs.
  RETRY_FACTOR = 4,
  MAX_ROWS = 1 << 24,
  NO_ROW = -1,
};

typedef struct Key {
  ExprState* value;
  Oid collation;
  FmgrInfo hash_column;
  FmgrInfo hash_value;
  FmgrInfo equals;
} Key;

struct Prefetch {
  RemoteScan* scan;
  List* plan;
  int key_count;
  Key* keys;
  // Reads the keys of a row into the two arrays.
  RowReader* key_reader;
  Datum* columns;
  bool* nulls;

  // The runs that have sent their own request, and the number at which to try a prefetch.
  int64 runs;
  int64 due;
  // The parameters that changed before this run, and those on which the fetched rows depend.
  Bitmapset* changed;
  Bitmapset* parameters;

  // Holds the fields below, which are set if `rows` is.
  MemoryContext memory;
  const gpuagg_result* rows;
  // The one row that an aggregate gives for a key that no row has. NULL for other queries.
  const gpuagg_result* empty_group;
  // Chains of rows, in the result's order: the first of each bucket, and each row's next and hash.
  uint32 bucket_mask;
  int32* first;
  int32* next;
  uint32* hashes;

  // The current run: its key, its place in a chain, and what is left of its OFFSET and LIMIT.
  Datum* values;
  uint32 hash;
  int32 row;
  bool lacks_group;
  int64 offset;
  int64 limit;
};

Prefetch* NewPrefetch(RemoteScan* scan) {
  List* plan = list_nth(scan->plan, PLAN_PREFETCH);
  if (plan == NIL) return NULL;
  List* keys = list_nth(plan, PREFETCH_KEYS);
  const int count = list_length(keys);
  Prefetch* prefetch = palloc(sizeof(Prefetch));
  *prefetch = (Prefetch){
      .scan = scan,
      .plan = plan,
      .key_count = count,
      .keys = palloc(count * sizeof(Key)),
      .columns = palloc(count * sizeof(Datum)),
      .nulls = palloc(count * sizeof(bool)),
      .values = palloc(count * sizeof(Datum)),
      .due = MIN_RUNS,
      .memory = AllocSetContextCreate(scan->memory, "gpuagg_fdw prefetch", ALLOCSET_SMALL_SIZES)};
  List* expressions = scan->placeholders.expressions;
  TupleDesc descriptor = CreateTemplateTupleDesc(count);
  for (int i = 0; i < count; ++i) {
    List* planned = list_nth(keys, i);
    TupleDescInitEntry(descriptor, i + 1, NULL, linitial_oid(planned), -1, 0);
    Key* key = &prefetch->keys[i];
    key->value = list_nth(expressions, list_length(expressions) - COUNT_EXPRESSIONS - count + i);
    key->collation = lthird_oid(planned);
    Oid hash_column;
    Oid hash_value;
    if (!get_op_hash_functions(lsecond_oid(planned), &hash_column, &hash_value)) return NULL;
    fmgr_info(hash_column, &key->hash_column);
    fmgr_info(hash_value, &key->hash_value);
    fmgr_info(get_opcode(lsecond_oid(planned)), &key->equals);
  }
  prefetch->key_reader = NewRowReader(descriptor, list_nth(plan, PREFETCH_OUTPUTS));
  return prefetch;
}

static void Discard(Prefetch* prefetch) {
  MemoryContextReset(prefetch->memory);
  prefetch->rows = prefetch->empty_group = NULL;
  prefetch->parameters = NULL;
}

void NoteChangedParameters(Prefetch* prefetch, const Bitmapset* changed) {
  MemoryContext caller = MemoryContextSwitchTo(prefetch->scan->memory);
  bms_free(prefetch->changed);
  prefetch->changed = bms_copy(changed);
  MemoryContextSwitchTo(caller);
  if (!bms_overlap(changed, prefetch->parameters)) return;
  Discard(prefetch);
  prefetch->runs = 0;
}

static uint32 AddToHash(uint32 hash, FmgrInfo* function, Oid collation, Datum value) {
  return hash_combine(hash, DatumGetUInt32(FunctionCall1Coll(function, collation, value)));
}

// Returns false if a key is NULL, and so equals no value.
static bool HashRow(Prefetch* prefetch, int32 row) {
  ReadRow(prefetch->key_reader, prefetch->rows, row, prefetch->columns, prefetch->nulls);
  uint32 hash = 0;
  for (int i = 0; i < prefetch->key_count; ++i) {
    if (prefetch->nulls[i]) return false;
    Key* key = &prefetch->keys[i];
    hash = AddToHash(hash, &key->hash_column, key->collation, prefetch->columns[i]);
  }
  prefetch->hashes[row] = hash;
  return true;
}

static void IndexRows(Prefetch* prefetch) {
  const int32 count = gpuagg_result_row_count(prefetch->rows);
  const uint32 bucket_count = pg_nextpower2_32(count + 1);
  prefetch->bucket_mask = bucket_count - 1;
  prefetch->first = palloc(bucket_count * sizeof(int32));
  prefetch->next = palloc(count * sizeof(int32));
  prefetch->hashes = palloc(count * sizeof(uint32));
  for (uint32 i = 0; i < bucket_count; ++i) prefetch->first[i] = NO_ROW;
  MemoryContext row_memory =
      AllocSetContextCreate(CurrentMemoryContext, "gpuagg_fdw row", ALLOCSET_SMALL_SIZES);
  MemoryContext caller = MemoryContextSwitchTo(row_memory);
  for (int32 row = count - 1; row >= 0; --row) {
    CHECK_FOR_INTERRUPTS();
    MemoryContextReset(row_memory);
    if (!HashRow(prefetch, row)) continue;
    int32* first = &prefetch->first[prefetch->hashes[row] & prefetch->bucket_mask];
    prefetch->next[row] = *first;
    *first = row;
  }
  MemoryContextSwitchTo(caller);
}

// Returns NULL if the server cannot answer. The rows of keys that the statement never looks up may
// be too many, or may raise an error, and that must not fail it.
static const gpuagg_result* Fetch(Prefetch* prefetch, const FilledSql* filled, const char* limit) {
  Handles* handles = NewHandles();
  gpuagg_error* error = SendQuery(prefetch->scan, handles, filled, limit, NULL);
  if (IsAboutQuery(error)) {
    gpuagg_error_free(error);
    prefetch->due = PG_INT64_MAX;
    return NULL;
  }
  CheckRemote(prefetch->scan->placeholders.remote, error);
  return handles->result;
}

static bool FetchAllKeys(Prefetch* prefetch) {
  RemoteScan* scan = prefetch->scan;
  const FilledSql all =
      FillPlaceholders(strVal(list_nth(prefetch->plan, PREFETCH_SQL)), &scan->placeholders);
  // The rows would be out of date by the next run.
  if (all.refusal != NULL || bms_overlap(all.executor_parameters, prefetch->changed)) return false;
  prefetch->parameters = all.executor_parameters;

  const int64 wanted = Min(prefetch->runs * FETCHED_ROWS_PER_REQUEST, MAX_ROWS);
  prefetch->rows = Fetch(prefetch, &all, psprintf(" LIMIT " INT64_FORMAT, wanted + 1));
  if (prefetch->rows == NULL) return false;
  if ((int64)gpuagg_result_row_count(prefetch->rows) > wanted) {
    if (wanted == MAX_ROWS) prefetch->due = PG_INT64_MAX;
    return false;
  }
  const char* empty_sql = strVal(list_nth(prefetch->plan, PREFETCH_EMPTY_GROUP_SQL));
  if (empty_sql[0] != '\0') {
    const FilledSql empty = FillPlaceholders(empty_sql, &scan->placeholders);
    prefetch->empty_group = Fetch(prefetch, &empty, "");
    if (prefetch->empty_group == NULL) return false;
  }
  if (RefreshCopies(scan) && all.depends_on_rows) return false;
  IndexRows(prefetch);
  return true;
}

static void FetchIfDue(Prefetch* prefetch) {
  int64 scan_cost = 0;
  ListCell* cell;
  foreach (cell, prefetch->scan->placeholders.copies) {
    scan_cost += ((Copy*)lfirst(cell))->row_count / SCANNED_ROWS_PER_REQUEST;
  }
  if (++prefetch->runs <= Max(prefetch->due, scan_cost)) return;
  MemoryContext caller = MemoryContextSwitchTo(prefetch->memory);
  const bool has_rows = FetchAllKeys(prefetch);
  MemoryContextSwitchTo(caller);
  if (has_rows) return;
  Discard(prefetch);
  prefetch->due = Max(prefetch->due, prefetch->runs * RETRY_FACTOR);
}

// The first row in the bucket of the current run's key.
static int32 FindChain(Prefetch* prefetch) {
  // The conditions that guard a value may have failed.
  if (gpuagg_result_row_count(prefetch->rows) == 0) return NO_ROW;
  prefetch->hash = 0;
  for (int i = 0; i < prefetch->key_count; ++i) {
    Key* key = &prefetch->keys[i];
    bool is_null;
    prefetch->values[i] = ExecEvalExpr(key->value, prefetch->scan->placeholders.context, &is_null);
    if (is_null) return NO_ROW;
    prefetch->hash =
        AddToHash(prefetch->hash, &key->hash_value, key->collation, prefetch->values[i]);
  }
  return prefetch->first[prefetch->hash & prefetch->bucket_mask];
}

bool StartPrefetchedRun(Prefetch* prefetch) {
  if (prefetch->rows == NULL) FetchIfDue(prefetch);
  if (prefetch->rows == NULL) return false;
  prefetch->limit = LimitOr(prefetch->scan, PG_INT64_MAX);
  prefetch->offset = OffsetOf(prefetch->scan);
  // The server raises the error.
  if (prefetch->limit < 0 || prefetch->offset < 0) return false;
  prefetch->row = FindChain(prefetch);
  prefetch->lacks_group = prefetch->empty_group != NULL;
  return true;
}

static bool HasCurrentKey(Prefetch* prefetch, int32 row) {
  if (prefetch->hashes[row] != prefetch->hash) return false;
  ReadRow(prefetch->key_reader, prefetch->rows, row, prefetch->columns, prefetch->nulls);
  for (int i = 0; i < prefetch->key_count; ++i) {
    Key* key = &prefetch->keys[i];
    if (!DatumGetBool(FunctionCall2Coll(&key->equals, key->collation, prefetch->columns[i],
                                        prefetch->values[i]))) {
      return false;
    }
  }
  return true;
}

static const gpuagg_result* NextMatch(Prefetch* prefetch, size_t* row) {
  while (prefetch->row != NO_ROW) {
    *row = prefetch->row;
    prefetch->row = prefetch->next[*row];
    if (!HasCurrentKey(prefetch, *row)) continue;
    prefetch->lacks_group = false;
    return prefetch->rows;
  }
  if (!prefetch->lacks_group) return NULL;
  prefetch->lacks_group = false;
  *row = 0;
  return prefetch->empty_group;
}

const gpuagg_result* NextPrefetchedRow(Prefetch* prefetch, size_t* row) {
  if (prefetch->limit == 0) return NULL;
  --prefetch->limit;
  for (; prefetch->offset > 0; --prefetch->offset) {
    if (NextMatch(prefetch, row) == NULL) return NULL;
  }
  return NextMatch(prefetch, row);
}

int64 PrefetchedRowCount(const Prefetch* prefetch) {
  return prefetch->rows == NULL ? -1 : (int64)gpuagg_result_row_count(prefetch->rows);
}
