// Frees the private copies that DROP SERVER leaves with no foreign server to reach them.
//
// An event trigger notes the foreign servers while their options and user mappings are still in the
// catalog. Just before the commit, the catalog shows which are gone. The copies are dropped after
// it, so that a rollback loses none. No error may be raised then, so a failure is a warning.

#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "base/loaded_names.h"
#include "catalog/pg_foreign_server.h"
#include "common/string.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

// The longest that one call may hold up the commit.
enum { TIMEOUT_MILLISECONDS = 5000 };

typedef struct NotedServer {
  const Remote* remote;
  List* options;
  // The other fields are set if the server has been dropped. The prefixes are in UTF-8.
  gpuagg_options* client_options;
  const char* prefix;
  // The prefixes of the remaining foreign servers with the same address.
  List* kept_prefixes;
} NotedServer;

// A list of NotedServer, in the transaction's memory.
static List* noted_servers = NIL;

// A Remote for each of this wrapper's foreign servers.
static List* AllRemotes(void) {
  Relation servers = table_open(ForeignServerRelationId, AccessShareLock);
  TableScanDesc scan = table_beginscan_catalog(servers, 0, NULL);
  List* remotes = NIL;
  for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection)) != NULL;) {
    const FormData_pg_foreign_server* server = (Form_pg_foreign_server)GETSTRUCT(row);
    if (IsGpuaggWrapper(server->srvfdw)) {
      remotes = lappend(remotes, OpenRemote(server->oid, GetUserId()));
    }
  }
  table_endscan(scan);
  table_close(servers, AccessShareLock);
  return remotes;
}

static void FindDroppedServers(void) {
  CommandCounterIncrement();
  List* remaining = AllRemotes();
  ListCell* cell;
  foreach (cell, noted_servers) {
    NotedServer* noted = lfirst(cell);
    if (SearchSysCacheExists1(FOREIGNSERVEROID, noted->remote->server->serverid)) continue;
    noted->prefix = ToUtf8(noted->remote->prefix);
    ListCell* other;
    foreach (other, remaining) {
      const Remote* remote = lfirst(other);
      if (strcmp(remote->address, noted->remote->address) != 0) continue;
      noted->kept_prefixes = lappend(noted->kept_prefixes, (char*)ToUtf8(remote->prefix));
    }
    noted->client_options = NewClientOptions(noted->remote, noted->options);
  }
}

static bool StartsWith(const char* text, const char* start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static bool IsStillReached(const NotedServer* noted, const char* name) {
  ListCell* cell;
  foreach (cell, noted->kept_prefixes) {
    if (StartsWith(name, lfirst(cell))) return true;
  }
  return false;
}

static TimestampTz NewDeadline(void) {
  return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TIMEOUT_MILLISECONDS);
}

static bool IsPast(void* deadline) { return GetCurrentTimestamp() > *(TimestampTz*)deadline; }

static gpuagg_error* DropCopies(const NotedServer* noted) {
  TimestampTz deadline = NewDeadline();
  gpuagg_options_set_interrupt(noted->client_options, IsPast, &deadline);
  gpuagg_client* client = NULL;
  gpuagg_tables* tables = NULL;
  gpuagg_error* error = gpuagg_client_new(noted->client_options, &client);
  if (error == NULL) error = AWAIT(gpuagg_list_tables(client, &tables));
  for (size_t i = 0; error == NULL && i < gpuagg_tables_count(tables); ++i) {
    const gpuagg_table* table = gpuagg_tables_at(tables, i);
    const char* name = gpuagg_table_name(table);
    if (gpuagg_table_is_private(table) && StartsWith(name, noted->prefix) &&
        !IsStillReached(noted, name)) {
      deadline = NewDeadline();
      error = AWAIT(gpuagg_drop_table(client, name));
    }
  }
  gpuagg_tables_free(tables);
  gpuagg_client_free(client);
  return error;
}

static void DropCopiesOrWarn(const NotedServer* noted) {
  if (IsStillReached(noted, noted->prefix)) return;
  gpuagg_error* error = DropCopies(noted);
  if (error == NULL) return;
  // Converting the text to the database's encoding could fail.
  char* cause = pstrdup(gpuagg_error_code(error) == GPUAGG_CANCELLED ? "no answer in time"
                                                                     : gpuagg_error_message(error));
  pg_clean_ascii(cause);
  gpuagg_error_free(error);
  ereport(WARNING,
          errmsg("the copies of gpuagg server \"%s\" were not dropped: %s",
                 noted->remote->server->servername, cause),
          errhint("To free them, create the server again with the same address and call "
                  "gpuagg_drop, or restart the gpuagg server."));
}

static void OnTransactionEvent(XactEvent event, void* argument) {
  if (noted_servers == NIL) return;
  if (event == XACT_EVENT_PRE_COMMIT) {
    FindDroppedServers();
    return;
  }
  List* servers = noted_servers;
  noted_servers = NIL;
  ListCell* cell;
  foreach (cell, servers) {
    const NotedServer* noted = lfirst(cell);
    if (noted->client_options == NULL) continue;
    if (event == XACT_EVENT_COMMIT) DropCopiesOrWarn(noted);
    gpuagg_options_free(noted->client_options);
  }
}

static void Forget(Oid server) {
  ListCell* cell;
  foreach (cell, noted_servers) {
    if (((NotedServer*)lfirst(cell))->remote->server->serverid == server) {
      noted_servers = foreach_delete_current(noted_servers, cell);
    }
  }
}

PG_FUNCTION_INFO_V1(gpuagg_fdw_note_servers);
Datum gpuagg_fdw_note_servers(PG_FUNCTION_ARGS) {
  static bool is_registered = false;
  if (!is_registered) RegisterXactCallback(OnTransactionEvent, NULL);
  is_registered = true;
  MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
  List* remotes = AllRemotes();
  ListCell* cell;
  foreach (cell, remotes) {
    const Remote* remote = lfirst(cell);
    Forget(remote->server->serverid);
    if (remote->is_shared || !HasLoadedAnyName(remote)) continue;
    NotedServer* noted = palloc(sizeof(NotedServer));
    *noted = (NotedServer){.remote = remote, .options = OptionsOf(remote)};
    noted_servers = lappend(noted_servers, noted);
  }
  MemoryContextSwitchTo(caller);
  PG_RETURN_VOID();
}
