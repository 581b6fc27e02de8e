// The way to a gpuagg server, and what keeps its handles safe from PostgreSQL's jumps.
#pragma once

#include "datatype/timestamp.h"
#include "foreign/foreign.h"
#include "gpuagg/gpuagg.h"
#include "waiting.h"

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

Remote* OpenRemote(Oid server, Oid user);
// For the current user, who needs USAGE on it.
Remote* OpenRemoteByName(const char* name);

// Those of the foreign server and of the user's mapping.
List* OptionsOf(const Remote* remote);
// From the OptionsOf the remote. The caller frees them.
gpuagg_options* NewClientOptions(const Remote* remote, List* given);

// Made on first use in each backend. Good until the next call of this or of CheckRemote.
gpuagg_client* ClientOf(const Remote* remote);

// Frees an error, and raises it with the hint, if any. Does nothing for NULL.
void CheckRemoteWithHint(const Remote* remote, gpuagg_error* error, const char* hint);
void CheckRemote(const Remote* remote, gpuagg_error* error);

// Whatever is put here is freed with the memory context that was current when it was made.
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
// Frees them now. They may be filled again.
void ClearHandles(Handles* handles);
// Clears them, and makes their request. Each parameter is text, or NULL.
void SetRequest(Handles* handles, const char* sql, List* parameters);

// Between the database's encoding and UTF-8. The result may be the argument.
const char* ToUtf8(const char* text);
char* FromUtf8(const char* text, size_t size);
