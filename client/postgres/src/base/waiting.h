// How a backend waits for the server. The client library calls back while it waits, and nothing may
// jump out of those calls, so they only end the wait; the error is raised once the library returns.
#pragma once

#include "gpuagg/gpuagg.h"

// Makes a client sleep on the backend's latch, serve barriers, and stop when the query must.
void SetWaitCallbacks(gpuagg_options* options);

// Wraps every call of the library that reaches the server, and gives that call's error.
#define AWAIT(call) (StartWait(), EndWait(call))

void StartWait(void);
gpuagg_error* EndWait(gpuagg_error* error);
