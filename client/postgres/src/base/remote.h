// base/ holds what all the other folders need.
//
// A Remote is a foreign server as one user reaches it; each backend keeps a client for each. A Copy
// (copies.h) is a resident table on that server, which a foreign table reads. A Kind (types.h) says
// how a PostgreSQL type is stored there. Handles are the client library's objects, tied to a memory
// context so that an error, which is a longjmp, does not leak them.
#pragma once

#include "base/waiting.h"
#include "datatype/timestamp.h"
#include "foreign/foreign.h"
#include "gpuagg/gpuagg.h"

// A foreign server as one user reaches it.
typedef struct Remote {
  ForeignServer* server;
  Oid user;
  // Comes before each copy's name on the server. May be empty.
  const char* prefix;
  // Whether its copies are everyone's, and not this database's own.
  bool is_shared;
  const char* address;
  // The PrimaryId, which changes when a standby is promoted. Empty if the copies are shared.
  const char* primary_id;
} Remote;

bool IsGpuaggWrapper(Oid wrapper);

Remote* OpenRemote(Oid server, Oid user);
// Opens the server for the current user. Fails unless that user has USAGE on it.
Remote* OpenRemoteByName(const char* name);

// The options of the foreign server and of the user's mapping.
List* OptionsOf(const Remote* remote);
// Turns what OptionsOf returned into options for the client library. The caller frees them.
gpuagg_options* NewClientOptions(const Remote* remote, List* given);

// The backend's client for this remote, which is made on first use. It is valid until the next
// call of ClientOf, CheckRemote or CheckQuery.
gpuagg_client* ClientOf(const Remote* remote);

// An error's SQLSTATE, as errcode() takes it.
int SqlStateOf(const gpuagg_error* error);

// Whether a query is past one of the server's limits, so that it would fail again.
bool IsPastLimit(const gpuagg_error* error);
// Whether an error is about the query or its data, and not about the connection or the server.
bool IsAboutQuery(const gpuagg_error* error);

// Frees an error and raises it, with its SQLSTATE and the server's name. Does nothing for NULL.
void CheckRemote(const Remote* remote, gpuagg_error* error);
// Like CheckRemote, for a call that evaluates SQL. A data exception, such as a division by zero,
// does not name the server, and so reads as it would for a local table. `hint` may be NULL.
void CheckQuery(const Remote* remote, gpuagg_error* error, const char* hint);

// Each handle that is stored here is freed with the memory context in which NewHandles was called.
typedef struct Handles {
  gpuagg_batch* batch;
  gpuagg_description* description;
  gpuagg_error* error;
  gpuagg_put* put;
  gpuagg_request* request;
  gpuagg_result* result;
  gpuagg_scan* scan;
  gpuagg_tables* tables;
  MemoryContextCallback callback;
} Handles;

Handles* NewHandles(void);
// Frees the handles now. They may be filled again.
void ClearHandles(Handles* handles);
// Clears the handles, and makes a new request. Each parameter is text, or NULL.
void SetRequest(Handles* handles, const char* sql, List* parameters);

// Convert between the database's encoding and UTF-8. ToUtf8 may return its argument.
const char* ToUtf8(const char* text);
char* FromUtf8(const char* text, size_t size);
