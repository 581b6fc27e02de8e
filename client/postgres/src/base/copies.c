#include "postgres.h"

#include "base/copies.h"

#include "base/loaded_names.h"
#include "base/options.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

enum { CACHED_ANSWERS = 32 };

#define NOTE_OTHER_SCALES "other_scales"

static char* NameFromUtf8(const char* name) { return FromUtf8(name, strlen(name)); }

static const char* MetadataKey(const char* key) { return ToUtf8(psprintf("postgres %s", key)); }

void SetNote(gpuagg_put* put, const char* key, const char* value) {
  gpuagg_put_set_metadata(put, MetadataKey(key), ToUtf8(value));
}

char* FindNote(const Copy* copy, const char* key) {
  const char* value = gpuagg_table_metadata(copy->table, MetadataKey(key));
  return value == NULL ? NULL : FromUtf8(value, strlen(value));
}

char* ColumnKey(const char* note, const char* column) { return psprintf("%s %s", note, column); }

void NoteOtherScales(gpuagg_put* put, const char* column) {
  SetNote(put, ColumnKey(NOTE_OTHER_SCALES, column), "true");
}

static List* ReadLabels(const gpuagg_table* table, size_t column) {
  List* labels = NIL;
  const char* label;
  while ((label = gpuagg_table_column_label(table, column, list_length(labels))) != NULL) {
    labels = lappend(labels, makeString(pstrdup(label)));
  }
  return labels;
}

static Copy* ReadCopy(const Remote* remote, const gpuagg_table* table) {
  Copy* copy = palloc(sizeof(Copy));
  copy->name = NameFromUtf8(gpuagg_table_name(table)) + strlen(remote->prefix);
  copy->row_count = gpuagg_table_row_count(table);
  copy->version = gpuagg_table_version(table);
  copy->load_time = gpuagg_table_put_time(table) - EPOCH_GAP_MICROSECONDS;
  copy->bytes = gpuagg_table_host_bytes(table);
  copy->is_private = gpuagg_table_is_private(table);
  copy->table = table;
  const size_t stored_count = gpuagg_table_column_count(table);
  copy->column_count = 0;
  copy->columns = palloc(stored_count * sizeof(CopyColumn));
  for (size_t i = 0; i < stored_count; ++i) {
    const CopyColumn column = {NameFromUtf8(gpuagg_table_column_name(table, i)),
                               gpuagg_table_column_type(table, i), .labels = ReadLabels(table, i)};
    CopyColumn* last = i > 0 ? &copy->columns[copy->column_count - 1] : NULL;
    if (last != NULL && GPUAGG_TYPE_ID(last->type) == GPUAGG_NUMERIC &&
        column.type == GPUAGG_INT2 && strcmp(column.name, ScaleColumnName(last->name)) == 0) {
      last->has_scale_column = true;
      last->has_scales = FindNote(copy, ColumnKey(NOTE_OTHER_SCALES, last->name)) != NULL;
    } else {
      copy->columns[copy->column_count++] = column;
    }
  }
  return copy;
}

char* PrefixedName(const Remote* remote, const char* name) {
  return psprintf("%s%s", remote->prefix, name);
}

List* ListCopies(const Remote* remote) {
  const char* prefix = ToUtf8(remote->prefix);
  Handles* handles = NewHandles();
  CheckRemote(remote, AWAIT(gpuagg_list_tables(ClientOf(remote), &handles->tables)));
  List* copies = NIL;
  for (size_t i = 0; i < gpuagg_tables_count(handles->tables); ++i) {
    const gpuagg_table* table = gpuagg_tables_at(handles->tables, i);
    if (strncmp(gpuagg_table_name(table), prefix, strlen(prefix)) == 0) {
      copies = lappend(copies, ReadCopy(remote, table));
    }
  }
  return copies;
}

Copy* FindCopy(const Remote* remote, const char* name) {
  const char* remote_name = ToUtf8(PrefixedName(remote, name));
  Handles* handles = NewHandles();
  CheckRemote(remote,
              AWAIT(gpuagg_list_tables_named(ClientOf(remote), remote_name, &handles->tables)));
  const gpuagg_table* table = gpuagg_tables_at(handles->tables, 0);
  return table == NULL ? NULL : ReadCopy(remote, table);
}

Copy* FetchCopy(const Remote* remote, const char* name) {
  Copy* copy = FindCopy(remote, name);
  if (copy != NULL) return copy;
  ereport(ERROR, errcode(ERRCODE_FDW_TABLE_NOT_FOUND),
          errmsg("gpuagg server \"%s\" has no table \"%s\"; load it again with gpuagg_load",
                 remote->server->servername, PrefixedName(remote, name)),
          errdetail("A server forgets its tables when it restarts, and shows a copy only to the "
                    "database that loaded it. A promoted standby counts as another database."));
}

// Once a restart has taken a database's copy, another client's table may have its name.
Copy* FetchCopyOf(const Remote* remote, Oid table) {
  Copy* copy = FetchCopy(remote, CopyNameOf(table));
  if (copy->is_private || remote->is_shared) return copy;
  const char* option = FindOption(GetForeignTable(table)->options, "private");
  const bool needs_private = option != NULL
                                 ? strcmp(option, "true") == 0
                                 : HasLoadedName(remote, PrefixedName(remote, copy->name));
  if (!needs_private) return copy;
  ereport(ERROR, errcode(ERRCODE_FDW_TABLE_NOT_FOUND),
          errmsg("gpuagg server \"%s\" has no copy \"%s\" of this database's; load it again with "
                 "gpuagg_load",
                 remote->server->servername, PrefixedName(remote, copy->name)),
          errhint("A shared table has that name. To read it, set the foreign table's option "
                  "\"private\" to false."));
}

Copy* DuplicateCopy(const Copy* copy) {
  Copy* duplicate = palloc(sizeof(Copy));
  *duplicate = *copy;
  duplicate->table = NULL;
  duplicate->name = pstrdup(copy->name);
  duplicate->columns = palloc(copy->column_count * sizeof(CopyColumn));
  for (int i = 0; i < copy->column_count; ++i) {
    duplicate->columns[i] = copy->columns[i];
    duplicate->columns[i].name = pstrdup(copy->columns[i].name);
    duplicate->columns[i].labels = copyObject(copy->columns[i].labels);
  }
  return duplicate;
}

// Version numbers start again when the server restarts, so the load time is compared too.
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
  CheckQuery(remote, AWAIT(gpuagg_aggregate(ClientOf(remote), handles->request, &handles->result)),
             NULL);
  List* values = NIL;
  for (size_t row = 0; row < gpuagg_result_row_count(handles->result); ++row) {
    values = lappend_int(values, gpuagg_result_int(handles->result, 0, row));
  }
  ClearHandles(handles);
  return values;
}

const char* ColumnSql(const char* alias, const char* column) {
  return psprintf("%s%s%s", alias, alias[0] == '\0' ? "" : ".", quote_identifier(column));
}

const char* WithAlias(const char* table, const char* alias) {
  return alias[0] == '\0' ? table : psprintf("%s %s", table, alias);
}

char* CastColumnSql(const char* alias, const CopyColumn* column, Kind kind) {
  const char* as_text = column->labels != NIL ? "::text" : "";
  if (GPUAGG_TYPE_ID(column->type) == StoredId(kind)) {
    return psprintf("%s%s", ColumnSql(alias, column->name), as_text);
  }
  return psprintf("%s%s::%s", ColumnSql(alias, column->name), as_text, KindName(kind));
}

List* DistinctIntegers(const Remote* remote, const Copy* copy, const char* alias,
                       const char* expression, const char* condition, List* parameters) {
  static struct {
    Oid server;
    Copy version;
    char* key;
    List* values;
  } cache[CACHED_ANSWERS];
  static int oldest = 0;

  char* sql =
      psprintf("SELECT %s FROM %s WHERE %s GROUP BY 1 ORDER BY 1", expression,
               WithAlias(quote_identifier(PrefixedName(remote, copy->name)), alias), condition);
  const char* key = sql;
  ListCell* cell;
  foreach (cell, parameters) {
    key = psprintf("%s;%s", key, lfirst(cell) == NULL ? "" : (char*)lfirst(cell));
  }
  for (int i = 0; i < CACHED_ANSWERS; ++i) {
    if (cache[i].server == remote->server->serverid && IsSameVersion(&cache[i].version, copy) &&
        strcmp(cache[i].key, key) == 0) {
      return list_copy(cache[i].values);
    }
  }
  List* values = FetchIntegers(remote, sql, parameters);
  MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
  List* kept_values = list_copy(values);
  char* kept_key = pstrdup(key);
  MemoryContextSwitchTo(caller);
  oldest = (oldest + 1) % CACHED_ANSWERS;
  if (cache[oldest].key != NULL) pfree(cache[oldest].key);
  list_free(cache[oldest].values);
  cache[oldest].server = remote->server->serverid;
  cache[oldest].version = (Copy){.version = copy->version, .load_time = copy->load_time};
  cache[oldest].key = kept_key;
  cache[oldest].values = kept_values;
  return values;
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
