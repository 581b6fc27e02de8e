// A copy does not know that its text was an enum. So a load notes each column's PostgreSQL type,
// and what that type's text depends on, in the copy's metadata. IMPORT FOREIGN SCHEMA restores the
// types from these notes, and queries and later loads are checked against them.
#pragma once

#include "base/copies.h"
#include "load/batch.h"

// Adds the notes to a put that replaces the copy.
void NoteDeclaredTypes(gpuagg_put* put, const Batch* batch);

// For a put that adds to the copy: makes the batch's text be read as the types of the copy's
// columns, since the server would accept any as an enum's label. The put then fails if
// another load changes those types first.
void AdoptDeclaredTypes(gpuagg_put* put, Batch* batch, const Copy* copy);

typedef struct DeclaredType {
  Oid type;
  int32 typmod;
  // The collation's name as SQL, or NULL for the type's own.
  const char* collation;
} DeclaredType;

// The type that the column was loaded from, if this database has it, or else its natural one.
DeclaredType DeclaredTypeOf(const Copy* copy, const CopyColumn* column);

char* QualifiedTypeName(Oid type, int32 typmod);

// Fails unless the copy's values are right for this column's type and collation.
void CheckCopyColumn(const Remote* remote, const Copy* copy, Oid table, AttrNumber column);
