// The names under which this database has loaded private copies. They are kept in the database,
// because a gpuagg server that has lost a copy cannot tell whose its name was.
#pragma once

#include "base/remote.h"

// A name is as the server knows it. It counts if it was loaded through this foreign server, or
// through one with the same address.
bool HasLoadedName(const Remote* remote, const char* name);
bool HasLoadedAnyName(const Remote* remote);
void RecordLoadedName(const Remote* remote, const char* name);
