#include "postgres.h"

#include "base/loaded_names.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "base/extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

// This table is read and written as a catalog is: without rights, and whatever the transaction's
// snapshot.
#define NAMES_TABLE "gpuagg_fdw_loaded_names"
enum { COLUMN_NAME = 1, COLUMN_SERVER, COLUMN_ADDRESS };

static bool HasText(HeapTuple row, int column, Relation table, const char* wanted) {
  bool is_null;
  const Datum value = heap_getattr(row, column, RelationGetDescr(table), &is_null);
  return !is_null && strcmp(TextDatumGetCString(value), wanted) == 0;
}

// With `needs_both`, a row must have the foreign server's name and its address, and else either.
// A NULL name matches any.
static bool HasRow(Relation table, const Remote* remote, const char* name, bool needs_both) {
  ScanKeyData key;
  if (name != NULL) {
    ScanKeyInit(&key, COLUMN_NAME, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
  }
  TableScanDesc scan =
      table_beginscan(table, SnapshotSelf, name != NULL ? 1 : 0, name != NULL ? &key : NULL);
  bool is_found = false;
  for (HeapTuple row; !is_found && (row = heap_getnext(scan, ForwardScanDirection)) != NULL;) {
    const bool has_server = HasText(row, COLUMN_SERVER, table, remote->server->servername);
    const bool has_address = HasText(row, COLUMN_ADDRESS, table, remote->address);
    is_found = needs_both ? has_server && has_address : has_server || has_address;
  }
  table_endscan(scan);
  return is_found;
}

bool HasLoadedName(const Remote* remote, const char* name) {
  const Oid id = FindExtensionRelation(remote->server, NAMES_TABLE);
  if (!OidIsValid(id)) return false;
  Relation table = table_open(id, AccessShareLock);
  const bool has_name = HasRow(table, remote, name, false);
  table_close(table, AccessShareLock);
  return has_name;
}

bool HasLoadedAnyName(const Remote* remote) { return HasLoadedName(remote, NULL); }

// Concurrent loads may each add a row, so that neither waits for the other's transaction.
void RecordLoadedName(const Remote* remote, const char* name) {
  Relation table = table_open(FindExtensionRelation(remote->server, NAMES_TABLE), RowExclusiveLock);
  if (!HasRow(table, remote, name, true)) {
    Datum values[] = {CStringGetTextDatum(name), CStringGetTextDatum(remote->server->servername),
                      CStringGetTextDatum(remote->address)};
    bool nulls[lengthof(values)] = {false};
    if (RelationGetDescr(table)->natts != lengthof(values)) {
      elog(ERROR, "the columns of table \"%s\" have been changed", NAMES_TABLE);
    }
    // A subscriber to all tables need not have the extension.
    heap_insert(table, heap_form_tuple(RelationGetDescr(table), values, nulls),
                GetCurrentCommandId(true), HEAP_INSERT_NO_LOGICAL, NULL);
  }
  table_close(table, NoLock);
}
