#include "postgres.h"

#include "copies.h"

#include "funcapi.h"
#include "options.h"
#include "types.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

enum { REMEMBERED_ANSWERS = 32 };

static char* NameFromUtf8(const char* name) { return FromUtf8(name, strlen(name)); }

static Copy* ReadCopy(const Remote* remote, const gpuagg_table* table) {
  Copy* copy = palloc(sizeof(Copy));
  copy->name = NameFromUtf8(gpuagg_table_name(table)) + strlen(remote->prefix);
  copy->row_count = gpuagg_table_row_count(table);
  copy->version = gpuagg_table_version(table);
  copy->load_time = gpuagg_table_put_time(table) - EPOCH_GAP_MICROSECONDS;
  copy->bytes = gpuagg_table_host_bytes(table);
  const size_t stored_count = gpuagg_table_column_count(table);
  copy->column_count = 0;
  copy->columns = palloc(stored_count * sizeof(CopyColumn));
  for (size_t i = 0; i < stored_count; ++i) {
    const CopyColumn column = {NameFromUtf8(gpuagg_table_column_name(table, i)),
                               gpuagg_table_column_type(table, i)};
    CopyColumn* last = i > 0 ? &copy->columns[copy->column_count - 1] : NULL;
    if (last != NULL && GPUAGG_TYPE_ID(last->type) == GPUAGG_NUMERIC &&
        column.type == GPUAGG_INT2 && strcmp(column.name, ScaleColumnName(last->name)) == 0) {
      last->has_scales = true;
    } else {
      copy->columns[copy->column_count++] = column;
    }
  }
  return copy;
}

// Those whose name on the server is `start`, or only begins with it.
static List* MatchingCopies(const Remote* remote, const char* start, bool is_whole_name) {
  start = ToUtf8(start);
  Handles* handles = NewHandles();
  CheckRemote(remote, gpuagg_list_tables(ClientOf(remote), &handles->tables));
  List* copies = NIL;
  for (size_t i = 0; i < gpuagg_tables_count(handles->tables); ++i) {
    const gpuagg_table* table = gpuagg_tables_at(handles->tables, i);
    const char* name = gpuagg_table_name(table);
    if (strncmp(name, start, strlen(start) + is_whole_name) == 0 &&
        strcmp(name, TYPES_TABLE) != 0) {
      copies = lappend(copies, ReadCopy(remote, table));
    }
  }
  ClearHandles(handles);
  return copies;
}

char* PrefixedName(const Remote* remote, const char* name) {
  return psprintf("%s%s", remote->prefix, name);
}

List* ListCopies(const Remote* remote) { return MatchingCopies(remote, remote->prefix, false); }

Copy* FetchCopy(const Remote* remote, const char* name) {
  List* found = MatchingCopies(remote, PrefixedName(remote, name), true);
  if (found == NIL) {
    ereport(ERROR, errcode(ERRCODE_FDW_TABLE_NOT_FOUND),
            errmsg("gpuagg server \"%s\" has no table \"%s\"; load it again with gpuagg_load",
                   remote->server->servername, PrefixedName(remote, name)),
            errdetail("A server forgets its tables when it restarts."));
  }
  return linitial(found);
}

Copy* DuplicateCopy(const Copy* copy) {
  Copy* duplicate = palloc(sizeof(Copy));
  *duplicate = *copy;
  duplicate->name = pstrdup(copy->name);
  duplicate->columns = palloc(copy->column_count * sizeof(CopyColumn));
  for (int i = 0; i < copy->column_count; ++i) {
    duplicate->columns[i] = copy->columns[i];
    duplicate->columns[i].name = pstrdup(copy->columns[i].name);
  }
  return duplicate;
}

// Versions start again when the server does.
bool IsSameVersion(const Copy* one, const Copy* other) {
  return one->version == other->version && one->load_time == other->load_time;
}

const CopyColumn* FindCopyColumn(const Copy* copy, const char* name) {
  for (int i = 0; i < copy->column_count; ++i) {
    if (strcmp(copy->columns[i].name, name) == 0) return &copy->columns[i];
  }
  ereport(ERROR, errcode(ERRCODE_FDW_COLUMN_NAME_NOT_FOUND),
          errmsg("the copy \"%s\" has no column \"%s\"", copy->name, name));
}

static List* FetchIntegers(const Remote* remote, const char* sql, List* parameters) {
  Handles* handles = NewHandles();
  SetRequest(handles, sql, parameters);
  CheckRemote(remote, gpuagg_aggregate(ClientOf(remote), handles->request, &handles->result));
  List* values = NIL;
  for (size_t row = 0; row < gpuagg_result_row_count(handles->result); ++row) {
    values = lappend_int(values, gpuagg_result_int(handles->result, 0, row));
  }
  ClearHandles(handles);
  return values;
}

List* DistinctIntegers(const Remote* remote, const Copy* copy, const char* expression,
                       const char* condition, List* parameters) {
  static struct {
    Oid server;
    Copy version;
    char* question;
    List* values;
  } known[REMEMBERED_ANSWERS];
  static int oldest = 0;

  char* sql = psprintf("SELECT %s FROM %s WHERE %s GROUP BY 1 ORDER BY 1", expression,
                       quote_identifier(PrefixedName(remote, copy->name)), condition);
  const char* question = sql;
  ListCell* cell;
  foreach (cell, parameters) {
    question = psprintf("%s;%s", question, lfirst(cell) == NULL ? "" : (char*)lfirst(cell));
  }
  for (int i = 0; i < REMEMBERED_ANSWERS; ++i) {
    if (known[i].server == remote->server->serverid && IsSameVersion(&known[i].version, copy) &&
        strcmp(known[i].question, question) == 0) {
      return list_copy(known[i].values);
    }
  }
  List* values = FetchIntegers(remote, sql, parameters);
  MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
  List* kept_values = list_copy(values);
  char* kept_question = pstrdup(question);
  MemoryContextSwitchTo(caller);
  oldest = (oldest + 1) % REMEMBERED_ANSWERS;
  if (known[oldest].question != NULL) pfree(known[oldest].question);
  list_free(known[oldest].values);
  known[oldest].server = remote->server->serverid;
  known[oldest].version = (Copy){.version = copy->version, .load_time = copy->load_time};
  known[oldest].question = kept_question;
  known[oldest].values = kept_values;
  return values;
}

void CheckCopyColumn(const Copy* copy, Oid table, AttrNumber column) {
  Oid type;
  int32 typmod;
  Oid collation;
  get_atttypetypmodcoll(table, column, &type, &typmod, &collation);
  const gpuagg_type stored = FindCopyColumn(copy, RemoteColumnName(table, column))->type;
  if (IsStoredAs(type, typmod, stored)) return;
  ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
          errmsg("column \"%s\" of foreign table \"%s\" is %s, but its copy holds %s",
                 get_attname(table, column, false), get_rel_name(table),
                 format_type_with_typemod(type, typmod), StoredTypeName(stored)),
          errhint("Drop the foreign table and run IMPORT FOREIGN SCHEMA again."));
}

PG_FUNCTION_INFO_V1(gpuagg_fdw_list);
Datum gpuagg_fdw_list(PG_FUNCTION_ARGS) {
  InitMaterializedSRF(fcinfo, 0);
  const ReturnSetInfo* rows = (ReturnSetInfo*)fcinfo->resultinfo;
  List* copies = ListCopies(OpenRemoteByName(text_to_cstring(PG_GETARG_TEXT_PP(0))));
  ListCell* cell;
  foreach (cell, copies) {
    const Copy* copy = lfirst(cell);
    Datum values[] = {CStringGetTextDatum(copy->name), Int64GetDatum(copy->row_count),
                      TimestampTzGetDatum(copy->load_time), Int64GetDatum(copy->bytes)};
    bool nulls[lengthof(values)] = {false};
    tuplestore_putvalues(rows->setResult, rows->setDesc, values, nulls);
  }
  return 0;
}
