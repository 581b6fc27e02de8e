// ANALYZE, which gives the planner a copy's size and statistics.

#include "postgres.h"

#include "access/htup_details.h"
#include "common/pg_prng.h"
#include "deparse/remote_query.h"
#include "exec/outputs.h"
#include "exec/scan.h"
#include "load/declared_types.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

enum { ROWS_PER_REQUEST = 4096 };

static Remote* RemoteOf(Relation relation) {
  return OpenRemote(GetForeignTable(RelationGetRelid(relation))->serverid,
                    relation->rd_rel->relowner);
}

// Takes one row at random from each of `wanted` equal ranges of the copy.
static int Sample(Relation relation, int log_level, HeapTuple* rows, int wanted, double* row_count,
                  double* dead_row_count) {
  const Oid table = RelationGetRelid(relation);
  TupleDesc descriptor = RelationGetDescr(relation);
  const Remote* remote = RemoteOf(relation);
  const Copy* copy = FetchCopyOf(remote, table);
  RemoteQuery query = {0};
  query.from = AddTable(&query.translator, 1, table, false);
  for (int column = 1; column <= descriptor->natts; ++column) {
    if (TupleDescAttr(descriptor, column - 1)->attisdropped) continue;
    CheckCopyColumn(remote, copy, table, column);
    SelectOutput(&query, column, TranslateColumn(&query.translator, TableColumn(1, table, column)));
  }
  RowReader* reader = NewRowReader(descriptor, query.outputs);
  const PlaceholderSource placeholders = {.placeholders = query.translator.placeholders,
                                          .remote = remote,
                                          .tables = query.translator.tables,
                                          .copies = list_make1((Copy*)copy)};
  const char* sql = ToUtf8(FillPlaceholders(RemoteQuerySql(&query), &placeholders).sql);
  Datum* values = palloc(descriptor->natts * sizeof(Datum));
  bool* nulls = palloc(descriptor->natts * sizeof(bool));
  uint64* starts = palloc(ROWS_PER_REQUEST * sizeof(uint64));
  uint64* counts = palloc(ROWS_PER_REQUEST * sizeof(uint64));
  Handles* handles = NewHandles();
  MemoryContext row_memory =
      AllocSetContextCreate(CurrentMemoryContext, "gpuagg_fdw sample", ALLOCSET_DEFAULT_SIZES);

  const uint64 total = Min((uint64)wanted, copy->row_count);
  for (uint64 first = 0; first < total; first += ROWS_PER_REQUEST) {
    const uint64 count = Min(ROWS_PER_REQUEST, total - first);
    for (uint64 i = 0; i < count; ++i) {
      starts[i] = pg_prng_uint64_range(&pg_global_prng_state, (first + i) * copy->row_count / total,
                                       (first + i + 1) * copy->row_count / total - 1);
      counts[i] = 1;
    }
    handles->request = gpuagg_request_new(sql);
    gpuagg_request_set_ranges(handles->request, count, starts, counts);
    CheckRemote(remote,
                AWAIT(gpuagg_aggregate(ClientOf(remote), handles->request, &handles->result)));
    if (gpuagg_result_row_count(handles->result) != count) {
      ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
              errmsg("the copy \"%s\" was loaded while its rows were being read", copy->name));
    }
    for (uint64 i = 0; i < count; ++i) {
      MemoryContext caller = MemoryContextSwitchTo(row_memory);
      ReadRow(reader, handles->result, i, values, nulls);
      MemoryContextSwitchTo(caller);
      rows[first + i] = heap_form_tuple(descriptor, values, nulls);
      MemoryContextReset(row_memory);
    }
    ClearHandles(handles);
  }
  *row_count = copy->row_count;
  *dead_row_count = 0;
  return total;
}

bool ChooseSampler(Relation relation, AcquireSampleRowsFunc* sampler, BlockNumber* pages) {
  const Copy* copy = FetchCopyOf(RemoteOf(relation), RelationGetRelid(relation));
  *sampler = Sample;
  *pages = copy->bytes / BLCKSZ + 1;
  return true;
}
