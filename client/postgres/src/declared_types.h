// A copy does not know that its text was a uuid. A load notes such types in TYPES_TABLE, where they
// last as long as the copy, for IMPORT FOREIGN SCHEMA and later loads. No query relies on them.
#pragma once

#include "batch.h"
#include "copies.h"

// Replaces the notes on a copy with those on the batch's columns, or with none.
void StoreDeclaredTypes(const Remote* remote, const char* name, const Batch* batch);

typedef struct DeclaredType {
  Oid type;
  int32 typmod;
  // As SQL, or NULL for the type's own.
  const char* collation;
} DeclaredType;

char* QualifiedTypeName(Oid type, int32 typmod);

// One for each of the copy's columns.
List* FetchDeclaredTypes(const Remote* remote, const Copy* copy);
