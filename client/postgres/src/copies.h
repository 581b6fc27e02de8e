// The tables on a server, as they are now.
#pragma once

#include "remote.h"

// Holds the PostgreSQL types that the server's own do not tell, for IMPORT FOREIGN SCHEMA.
#define TYPES_TABLE "gpuagg_fdw_types"

typedef struct CopyColumn {
  char* name;
  gpuagg_type type;
  // Whether the numeric has a ScaleColumnName beside it, which is not listed.
  bool has_scales;
} CopyColumn;

typedef struct Copy {
  // Without the server's prefix.
  char* name;
  uint64 row_count;
  uint64 version;
  TimestampTz load_time;
  uint64 bytes;
  int column_count;
  CopyColumn* columns;
} Copy;

// As the server knows it.
char* PrefixedName(const Remote* remote, const char* name);

// Those with the server's prefix.
List* ListCopies(const Remote* remote);

// Fails, and says to load it, if there is none.
Copy* FetchCopy(const Remote* remote, const char* name);

// In the current memory context.
Copy* DuplicateCopy(const Copy* copy);
bool IsSameVersion(const Copy* one, const Copy* other);

// Fails if it has no such column.
const CopyColumn* FindCopyColumn(const Copy* copy, const char* name);

// The values that an expression has in the rows that pass a condition, in order. Asks the server
// once for each version of a copy.
List* DistinctIntegers(const Remote* remote, const Copy* copy, const char* expression,
                       const char* condition, List* parameters);

// Fails unless the copy stores a column of the foreign table as its declared type is stored.
void CheckCopyColumn(const Copy* copy, Oid table, AttrNumber column);
