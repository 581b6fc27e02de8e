#pragma once

#include "foreign/foreign.h"

// NULL if it is not in the list.
const char* FindOption(List* options, const char* name);

// Whether the C interface takes this option of a server or a user mapping.
bool IsClientOption(const char* name);

// An option that is on unless the table, or else its server, turns it off.
bool IsTurnedOn(Oid table, const char* name);

// Empty if the server has none.
const char* PrefixOf(const ForeignServer* server);
// Without the server's prefix.
const char* CopyNameOf(Oid table);
const char* RemoteColumnName(Oid table, AttrNumber column);
