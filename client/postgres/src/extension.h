// The relations that the extension's script makes.
#pragma once

#include "foreign/foreign.h"

// InvalidOid in a database whose version of the extension does not have it.
Oid FindExtensionRelation(const ForeignServer* server, const char* name);
