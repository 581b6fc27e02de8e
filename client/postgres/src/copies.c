#include "postgres.h"

#include "copies.h"

#include "funcapi.h"
#include "options.h"
#include "types.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

static char* NameFromUtf8(const char* name) { return FromUtf8(name, strlen(name)); }

static Copy* ReadCopy(const Remote* remote, const gpuagg_table* table) {
  Copy* copy = palloc(sizeof(Copy));
  copy->name = NameFromUtf8(gpuagg_table_name(table)) + strlen(remote->prefix);
  copy->row_count = gpuagg_table_row_count(table);
  copy->version = gpuagg_table_version(table);
  copy->load_time = gpuagg_table_put_time(table) - EPOCH_GAP_MICROSECONDS;
  copy->bytes = gpuagg_table_host_bytes(table);
  copy->column_count = gpuagg_table_column_count(table);
  copy->columns = palloc(copy->column_count * sizeof(CopyColumn));
  for (int i = 0; i < copy->column_count; ++i) {
    copy->columns[i].name = NameFromUtf8(gpuagg_table_column_name(table, i));
    copy->columns[i].type = gpuagg_table_column_type(table, i);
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
    duplicate->columns[i] = (CopyColumn){pstrdup(copy->columns[i].name), copy->columns[i].type};
  }
  return duplicate;
}

// Versions start again when the server does.
bool IsSameVersion(const Copy* one, const Copy* other) {
  return one->version == other->version && one->load_time == other->load_time;
}

gpuagg_type CopyColumnType(const Copy* copy, const char* column) {
  for (int i = 0; i < copy->column_count; ++i) {
    if (strcmp(copy->columns[i].name, column) == 0) return copy->columns[i].type;
  }
  ereport(ERROR, errcode(ERRCODE_FDW_COLUMN_NAME_NOT_FOUND),
          errmsg("the copy \"%s\" has no column \"%s\"", copy->name, column));
}

void CheckCopyColumn(const Copy* copy, Oid table, AttrNumber column) {
  Oid type;
  int32 typmod;
  Oid collation;
  get_atttypetypmodcoll(table, column, &type, &typmod, &collation);
  const gpuagg_type stored = CopyColumnType(copy, RemoteColumnName(table, column));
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
