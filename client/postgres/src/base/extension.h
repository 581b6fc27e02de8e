// The relations that the extension's script makes.
#pragma once

#include "foreign/foreign.h"

// Returns InvalidOid if this database's version of the extension has no such relation.
Oid FindExtensionRelation(const ForeignServer* server, const char* name);
