#pragma once

#include "foreign/foreign.h"

// An option's value, or NULL if it is not in the list. A flag's value is "true" or "false".
const char* FindOption(List* options, const char* name);

// Whether the C interface takes this option of a server or a user mapping.
bool IsClientOption(const char* name);

// Reads a flag that is on unless the table, or else its server, turns it off.
bool IsTurnedOn(Oid table, const char* name);

// A hint that gives the ALTER statement which turns off such an option for the table.
char* TurnOffHint(Oid table, const char* option);

// The server's option "prefix", or the empty string.
const char* PrefixOf(const ForeignServer* server);
// The name of the copy that a foreign table reads, without the server's prefix.
const char* CopyNameOf(Oid table);
const char* RemoteColumnName(Oid table, AttrNumber column);
