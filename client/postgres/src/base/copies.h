// The tables that a database sees on a server: its own, and those that are shared.
#pragma once

#include "base/remote.h"
#include "base/types.h"

typedef struct CopyColumn {
  char* name;
  gpuagg_type type;
  // Whether the numeric has a ScaleColumnName beside it, which is not listed.
  bool has_scale_column;
  // Whether a row may show another scale than the stored one, so that queries need that column.
  bool has_scales;
  // If another client has stored the text as an enum: its labels, in UTF-8.
  List* labels;
} CopyColumn;

typedef struct Copy {
  // The name, without the server's prefix.
  char* name;
  uint64 row_count;
  uint64 version;
  TimestampTz load_time;
  uint64 bytes;
  int column_count;
  CopyColumn* columns;
  bool is_private;
  // Holds the metadata. It lasts as long as the memory context in which the copy was fetched.
  const gpuagg_table* table;
} Copy;

// A note is an entry of a copy's metadata. A put that adds to a copy can add notes, and fails if it
// would change one. FindNote gives NULL if there is none.
void SetNote(gpuagg_put* put, const char* key, const char* value);
char* FindNote(const Copy* copy, const char* key);
// The key of a note on a column.
char* ColumnKey(const char* note, const char* column);

// Adds the note that sets the column's `has_scales`, until the copy is replaced.
void NoteOtherScales(gpuagg_put* put, const char* column);

// A copy's name as the server knows it.
char* PrefixedName(const Remote* remote, const char* name);

// Lists the copies whose names start with the server's prefix.
List* ListCopies(const Remote* remote);

// Returns NULL if there is no such copy.
Copy* FindCopy(const Remote* remote, const char* name);
// Like FindCopy, but fails, and says to load it, if there is no such copy.
Copy* FetchCopy(const Remote* remote, const char* name);

// Fetches the copy that a foreign table reads.
Copy* FetchCopyOf(const Remote* remote, Oid table);

// Duplicates a Copy in the current memory context, without its metadata.
Copy* DuplicateCopy(const Copy* copy);
bool IsSameVersion(const Copy* one, const Copy* other);

// Fails if the copy has no such column.
const CopyColumn* FindCopyColumn(const Copy* copy, const char* name);

// SQL for a column of the table that has this alias, and for a table with it. It may be empty.
const char* ColumnSql(const char* alias, const char* column);
const char* WithAlias(const char* table, const char* alias);
// Like ColumnSql, with any cast that it takes to read the column as that kind.
char* CastColumnSql(const char* alias, const CopyColumn* column, Kind kind);

// The values that an expression has in the rows that pass a condition, in order. Asks the server
// once for each version of a copy.
List* DistinctIntegers(const Remote* remote, const Copy* copy, const char* alias,
                       const char* expression, const char* condition, List* parameters);
