// A type that the server lacks is held as its text. That text must read back as the same value in
// any later session, or else the difference must be noticed.
#pragma once

#include "fmgr.h"
#include "nodes/pg_list.h"

// A type's output and input, in styles that do not depend on the session's settings.
char* WriteOpaque(FmgrInfo* output, Datum value);
Datum ReadOpaque(FmgrInfo* input, char* text, Oid input_parameter);

// Whether it is regclass or the like, whose text depends on search_path and on what the object is
// called at the time. A copy holds its OID instead.
bool IsOidAlias(Oid type);

// Whether its text has the names of objects or roles in a place where no OID can stand for them.
bool EmbedsNames(Oid type);

// Something that a type's text depends on, such as an enum's label, and what it is at present.
typedef struct TextDependency {
  const char* key;
  const char* value;
  // Names it in an error.
  const char* description;
} TextDependency;

// Lists the TextDependencies of a type, and of its elements, bounds and fields.
List* TextDependencies(Oid type);
