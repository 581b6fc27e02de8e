#include "postgres.h"

#include "base/remote.h"

#include "base/identity.h"
#include "base/options.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#define DEFAULT_ADDRESS "127.0.0.1:50051"

typedef struct Connection {
  Oid server;
  Oid user;
  // What `client` was made with. It is made again if these change, so that an ALTER or a promotion
  // takes effect at once.
  List* options;
  char* primary_id;
  gpuagg_client* client;
} Connection;

static List* connections = NIL;

// It goes by the handler's name, so that no other wrapper's library is loaded.
bool IsGpuaggWrapper(Oid wrapper) {
  const char* handler = get_func_name(GetForeignDataWrapper(wrapper)->fdwhandler);
  return handler != NULL && strcmp(handler, "gpuagg_fdw_handler") == 0;
}

Remote* OpenRemote(Oid server, Oid user) {
  Remote* remote = palloc(sizeof(Remote));
  remote->server = GetForeignServer(server);
  remote->user = user;
  remote->prefix = PrefixOf(remote->server);
  const char* shared = FindOption(remote->server->options, "shared");
  remote->is_shared = shared != NULL && strcmp(shared, "true") == 0;
  remote->address = FindOption(remote->server->options, "address");
  if (remote->address == NULL) remote->address = DEFAULT_ADDRESS;
  remote->primary_id = remote->is_shared ? "" : PrimaryId(remote->server);
  return remote;
}

Remote* OpenRemoteByName(const char* name) {
  const Oid server = get_foreign_server_oid(name, false);
  const AclResult access = pg_foreign_server_aclcheck(server, GetUserId(), ACL_USAGE);
  if (access != ACLCHECK_OK) aclcheck_error(access, OBJECT_FOREIGN_SERVER, name);
  if (!IsGpuaggWrapper(GetForeignServer(server)->fdwid)) {
    ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
            errmsg("server \"%s\" does not belong to gpuagg_fdw", name));
  }
  return OpenRemote(server, GetUserId());
}

// A server that wants no token needs no user mapping.
List* OptionsOf(const Remote* remote) {
  const Oid server = remote->server->serverid;
  if (!SearchSysCacheExists2(USERMAPPINGUSERSERVER, remote->user, server) &&
      !SearchSysCacheExists2(USERMAPPINGUSERSERVER, InvalidOid, server)) {
    return remote->server->options;
  }
  return list_concat_copy(remote->server->options, GetUserMapping(remote->user, server)->options);
}

static void Disconnect(Connection* connection) {
  gpuagg_client_free(connection->client);
  connection->client = NULL;
}

// Runs at exit, so that no thread of a client is running while the libraries are taken down.
static void DisconnectAll(int code, Datum argument) {
  ListCell* cell;
  foreach (cell, connections) Disconnect(lfirst(cell));
}

static Connection* ConnectionOf(const Remote* remote) {
  ListCell* cell;
  foreach (cell, connections) {
    Connection* known = lfirst(cell);
    if (known->server == remote->server->serverid && known->user == remote->user) return known;
  }
  if (connections == NIL) on_proc_exit(DisconnectAll, 0);
  MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
  Connection* connection = palloc(sizeof(Connection));
  *connection = (Connection){.server = remote->server->serverid, .user = remote->user};
  connections = lappend(connections, connection);
  MemoryContextSwitchTo(caller);
  return connection;
}

gpuagg_options* NewClientOptions(const Remote* remote, List* given) {
  const char* key = remote->is_shared ? "" : OwnerKey(remote->primary_id, remote->address);
  gpuagg_options* options = gpuagg_options_new();
  gpuagg_options_set(options, "owner_key", key);
  // Four attempts outlast a dropped connection, and do not keep a statement waiting for long.
  gpuagg_options_set(options, "max_attempts", "4");
  ListCell* cell;
  foreach (cell, given) {
    const char* name = lfirst_node(DefElem, cell)->defname;
    if (IsClientOption(name)) gpuagg_options_set(options, name, FindOption(given, name));
  }
  return options;
}

gpuagg_client* ClientOf(const Remote* remote) {
  Connection* connection = ConnectionOf(remote);
  List* wanted = OptionsOf(remote);
  if (connection->primary_id == NULL || strcmp(remote->primary_id, connection->primary_id) != 0 ||
      !equal(wanted, connection->options)) {
    Disconnect(connection);
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    connection->options = copyObject(wanted);
    connection->primary_id = pstrdup(remote->primary_id);
    MemoryContextSwitchTo(caller);
  }
  if (connection->client != NULL) return connection->client;

  gpuagg_options* options = NewClientOptions(remote, wanted);
  SetWaitCallbacks(options);
  gpuagg_error* error = gpuagg_client_new(options, &connection->client);
  gpuagg_options_free(options);
  CheckRemote(remote, error);
  return connection->client;
}

static void Raise(const Remote* remote, gpuagg_error* error, bool is_of_query, const char* hint) {
  const int code = gpuagg_error_code(error);
  const int state = SqlStateOf(error);
  const char* given = pstrdup(gpuagg_error_message(error));
  gpuagg_error_free(error);
  CHECK_FOR_INTERRUPTS();
  // The next statement starts afresh, and reads the TLS files again.
  if (code == GPUAGG_UNAVAILABLE) Disconnect(ConnectionOf(remote));
  if (code == GPUAGG_UNAUTHENTICATED) {
    hint = psprintf("Set the option \"token\" of the user mapping for role \"%s\", or for PUBLIC.",
                    GetUserNameFromId(remote->user, false));
  }

  const char* message = FromUtf8(given, strlen(given));
  const bool is_as_if_local = is_of_query && ERRCODE_TO_CATEGORY(state) == ERRCODE_DATA_EXCEPTION;
  ereport(ERROR, errcode(state),
          is_as_if_local ? errmsg("%s", message)
                         : errmsg("gpuagg server \"%s\": %s", remote->server->servername, message),
          hint != NULL ? errhint("%s", hint) : 0);
}

int SqlStateOf(const gpuagg_error* error) {
  const char* state = gpuagg_error_sql_state(error);
  return MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
}

bool IsPastLimit(const gpuagg_error* error) {
  return gpuagg_error_code(error) == GPUAGG_RESOURCE_EXHAUSTED && !gpuagg_error_is_retryable(error);
}

bool IsAboutQuery(const gpuagg_error* error) {
  const int code = gpuagg_error_code(error);
  return code == GPUAGG_INVALID_ARGUMENT || code == GPUAGG_OUT_OF_RANGE ||
         code == GPUAGG_UNIMPLEMENTED || IsPastLimit(error);
}

void CheckRemote(const Remote* remote, gpuagg_error* error) {
  if (error != NULL) Raise(remote, error, false, NULL);
}

void CheckQuery(const Remote* remote, gpuagg_error* error, const char* hint) {
  if (error != NULL) Raise(remote, error, true, hint);
}

void ClearHandles(Handles* handles) {
  gpuagg_request_free(handles->request);
  gpuagg_batch_free(handles->batch);
  gpuagg_description_free(handles->description);
  gpuagg_error_free(handles->error);
  gpuagg_result_free(handles->result);
  gpuagg_tables_free(handles->tables);
  // Freeing a put or a scan makes system calls, even if it is NULL.
  if (handles->put != NULL) gpuagg_put_free(handles->put);
  if (handles->scan != NULL) gpuagg_scan_free(handles->scan);
  *handles = (Handles){.callback = handles->callback};
}

void SetRequest(Handles* handles, const char* sql, List* parameters) {
  ClearHandles(handles);
  handles->request = gpuagg_request_new(ToUtf8(sql));
  ListCell* cell;
  foreach (cell, parameters) {
    const char* text = lfirst(cell) == NULL ? NULL : ToUtf8(lfirst(cell));
    if (text == NULL) gpuagg_request_add_null(handles->request, GPUAGG_TEXT);
    if (text != NULL) gpuagg_request_add_text(handles->request, text, strlen(text));
  }
}

static void OnContextReset(void* handles) { ClearHandles(handles); }

Handles* NewHandles(void) {
  Handles* handles = palloc(sizeof(Handles));
  *handles = (Handles){.callback = {.func = OnContextReset, .arg = handles}};
  MemoryContextRegisterResetCallback(CurrentMemoryContext, &handles->callback);
  return handles;
}

const char* ToUtf8(const char* text) { return pg_server_to_any(text, strlen(text), PG_UTF8); }

char* FromUtf8(const char* text, size_t size) {
  char* converted = pg_any_to_server(text, size, PG_UTF8);
  return converted == text ? pnstrdup(text, size) : converted;
}
