// IMPORT FOREIGN SCHEMA.
#pragma once

#include "foreign/fdwapi.h"

// Returns a CREATE FOREIGN TABLE statement for each copy that the import asks for.
List* ImportCopies(ImportForeignSchemaStmt* statement, Oid server);
