// The tables that a database sees on a server: its own, and those that are shared.
#pragma once

#include "remote.h"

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
  bool is_private;
  // For its metadata. Lasts as long as the memory context in which the copy was fetched.
  const gpuagg_table* table;
} Copy;

// As the server knows it.
char* PrefixedName(const Remote* remote, const char* name);

// Those with the server's prefix.
List* ListCopies(const Remote* remote);

// NULL if there is none.
Copy* FindCopy(const Remote* remote, const char* name);
// Fails, and says to load it, if there is none.
Copy* FetchCopy(const Remote* remote, const char* name);

// The one that a foreign table reads.
Copy* FetchCopyOf(const Remote* remote, Oid table);

// In the current memory context, and without its metadata.
Copy* DuplicateCopy(const Copy* copy);
bool IsSameVersion(const Copy* one, const Copy* other);

// Fails if it has no such column.
const CopyColumn* FindCopyColumn(const Copy* copy, const char* name);

// The values that an expression has in the rows that pass a condition, in order. Asks the server
// once for each version of a copy.
List* DistinctIntegers(const Remote* remote, const Copy* copy, const char* expression,
                       const char* condition, List* parameters);
