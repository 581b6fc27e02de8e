#include "postgres.h"

#include "load/declared_types.h"

#include "access/transam.h"
#include "base/identity.h"
#include "base/opaque_text.h"
#include "base/options.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "deparse/literals.h"
#include "parser/parse_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

// The notes on a column. The first is there if its stored type does not tell it.
#define NOTE_TYPE "type"
// These are there if it has a collation: the name, and the CollationId.
#define NOTE_COLLATION "collation"
#define NOTE_COLLATION_ID "collation_id"
// These are there if it is held as text, and that is not plain text: its TextFormat, and its
// TypeId.
#define NOTE_FORMAT "format"
#define NOTE_TYPE_ID "type_id"

#define PLAIN_TEXT "text"
#define PADDED_TEXT "bpchar"
#define OID_TEXT "oid of "

static bool StartsWith(const char* text, const char* start) {
  return strncmp(text, start, strlen(start)) == 0;
}

char* QualifiedTypeName(Oid type, int32 typmod) {
  return format_type_extended(type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
}

// Names the way in which a type's values are written as text.
static const char* TextFormat(Oid type, int32 typmod) {
  const Kind kind = KindOfType(type);
  if (kind == KIND_TEXT || get_typtype(type) == TYPTYPE_PSEUDO) return PLAIN_TEXT;
  if (kind == KIND_BPCHAR) {
    const int width = DeclaredWidth(type, typmod);
    return width < 0 ? PADDED_TEXT : psprintf(PADDED_TEXT "(%d)", width);
  }
  return psprintf("%s%s", IsOidAlias(type) ? OID_TEXT : "",
                  QualifiedTypeName(getBaseType(type), -1));
}

static const char* HeldFormat(const Copy* copy, const char* column) {
  const char* format = FindNote(copy, ColumnKey(NOTE_FORMAT, column));
  return format != NULL ? format : PLAIN_TEXT;
}

// Identifies a type, even after it is renamed. Built-in types have one id in every database, except
// for regclass and the like, whose values are OIDs of one database.
static char* TypeId(Oid type) {
  type = getBaseType(type);
  const bool is_universal = type < FirstGenbkiObjectId && !IsOidAlias(type);
  return psprintf("%s/%u", is_universal ? "" : DatabaseId(), type);
}

static bool IsLoadedType(const Copy* copy, const char* column, Oid type, int32 typmod) {
  const char* id = FindNote(copy, ColumnKey(NOTE_TYPE_ID, column));
  return id != NULL && strcmp(id, TypeId(type)) == 0 &&
         (DeclaredWidth(type, typmod) < 0 ||
          strcmp(HeldFormat(copy, column), TextFormat(type, typmod)) == 0);
}

// Whether a column that is held as text may be declared as this type, if its values suit that.
static bool MayBeDeclared(const Copy* copy, const char* column, Oid type, int32 typmod) {
  const char* held = HeldFormat(copy, column);
  // Any other text is what a cast would give.
  if (KindOfType(type) == KIND_TEXT) {
    return !StartsWith(held, PADDED_TEXT) && !StartsWith(held, OID_TEXT);
  }
  if (IsLoadedType(copy, column, type, typmod)) return true;
  if (IsOidAlias(type) || EmbedsNames(type)) return false;
  return strcmp(held, PLAIN_TEXT) == 0 || strcmp(held, TextFormat(type, typmod)) == 0;
}

static char* QualifiedCollationName(Oid collation) {
  const Oid schema = GetSysCacheOid1(COLLOID, Anum_pg_collation_collnamespace, collation);
  return quote_qualified_identifier(get_namespace_name(schema), get_collation_name(collation));
}

static char* CollationId(Oid collation) { return psprintf("%s/%u", DatabaseId(), collation); }

// The collation that a column was loaded with. InvalidOid if it had none, or this database lacks
// it.
static Oid LoadedCollation(const Copy* copy, const char* column) {
  const char* id = FindNote(copy, ColumnKey(NOTE_COLLATION_ID, column));
  const char* name = FindNote(copy, ColumnKey(NOTE_COLLATION, column));
  if (id == NULL || name == NULL || strchr(id, '/') == NULL) return InvalidOid;
  const Oid collation = atooid(strrchr(id, '/') + 1);
  if (strcmp(id, CollationId(collation)) == 0 && SearchSysCacheExists1(COLLOID, collation)) {
    return collation;
  }
  return get_collation_oid(stringToQualifiedNameList(name), true);
}

static void NoteDependencies(gpuagg_put* put, Oid type) {
  List* dependencies = TextDependencies(type);
  ListCell* cell;
  foreach (cell, dependencies) {
    const TextDependency* dependency = lfirst(cell);
    SetNote(put, dependency->key, dependency->value);
  }
}

static void CheckDependencies(const Copy* copy, const char* column, Oid type) {
  List* dependencies = TextDependencies(type);
  ListCell* cell;
  foreach (cell, dependencies) {
    const TextDependency* dependency = lfirst(cell);
    const char* then = FindNote(copy, dependency->key);
    if (then == NULL || strcmp(then, dependency->value) == 0) continue;
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("%s has changed since column \"%s\" of the copy \"%s\" was loaded",
                   dependency->description, column, copy->name),
            errdetail("It was \"%s\", and is \"%s\".", then, dependency->value),
            errhint("Change it back, or load the whole copy again with gpuagg_load."));
  }
}

void NoteDeclaredTypes(gpuagg_put* put, const Batch* batch) {
  for (int i = 0; i < batch->column_count; ++i) {
    const BatchColumn* column = &batch->columns[i];
    if (get_typtype(column->type) == TYPTYPE_PSEUDO) continue;
    int32 typmod;
    if (column->type != NaturalType(column->stored, &typmod) || column->typmod != typmod) {
      SetNote(put, ColumnKey(NOTE_TYPE, column->name),
              QualifiedTypeName(column->type, column->typmod));
    }
    if (OidIsValid(column->collation)) {
      SetNote(put, ColumnKey(NOTE_COLLATION, column->name),
              QualifiedCollationName(column->collation));
      SetNote(put, ColumnKey(NOTE_COLLATION_ID, column->name), CollationId(column->collation));
    }
    if (column->stored != GPUAGG_TEXT || column->kind == KIND_TEXT) continue;
    SetNote(put, ColumnKey(NOTE_FORMAT, column->name), TextFormat(column->type, column->typmod));
    SetNote(put, ColumnKey(NOTE_TYPE_ID, column->name), TypeId(column->type));
    NoteDependencies(put, column->type);
  }
}

// The column's base type, under whatever name it has at present. InvalidOid if it is gone, or is
// another database's.
static Oid LoadedBaseType(const Copy* copy, const char* column) {
  const char* id = FindNote(copy, ColumnKey(NOTE_TYPE_ID, column));
  if (id == NULL || strchr(id, '/') == NULL) return InvalidOid;
  const Oid type = atooid(strrchr(id, '/') + 1);
  const bool exists = SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(type));
  return exists && strcmp(id, TypeId(type)) == 0 ? type : InvalidOid;
}

// Only what the catalog gives goes into SQL, never a note's own text.
DeclaredType DeclaredTypeOf(const Copy* copy, const CopyColumn* column) {
  DeclaredType declared = {InvalidOid, -1};
  const char* name = FindNote(copy, ColumnKey(NOTE_TYPE, column->name));
  if (name != NULL) parseTypeString(name, &declared.type, &declared.typmod, true);
  if (!OidIsValid(declared.type) || !IsStoredAs(declared.type, declared.typmod, column->type) ||
      (column->type == GPUAGG_TEXT &&
       !MayBeDeclared(copy, column->name, declared.type, declared.typmod))) {
    declared = (DeclaredType){LoadedBaseType(copy, column->name), -1};
  }
  if (!OidIsValid(declared.type)) declared.type = NaturalType(column->type, &declared.typmod);
  const Oid collation = LoadedCollation(copy, column->name);
  if (OidIsValid(collation) && type_is_collatable(declared.type) &&
      collation != get_typcollation(declared.type)) {
    declared.collation = QualifiedCollationName(collation);
  }
  return declared;
}

static void AdoptType(BatchColumn* column, DeclaredType declared) {
  if (column->type != declared.type || column->typmod != declared.typmod) {
    ConvertTo(column, declared.type, declared.typmod);
  }
}

void AdoptDeclaredTypes(gpuagg_put* put, Batch* batch, const Copy* copy) {
  for (int i = 0; i < batch->column_count; ++i) {
    BatchColumn* column = &batch->columns[i];
    const CopyColumn* held = FindCopyColumn(copy, column->name);
    if (!HasTextForm(column->stored) || !HasTextForm(held->type)) continue;
    column->stored = held->type;
    column->labels = held->labels;
    if (held->type != GPUAGG_TEXT) {
      AdoptType(column, DeclaredTypeOf(copy, held));
      continue;
    }
    const char* format = HeldFormat(copy, column->name);
    SetNote(put, ColumnKey(NOTE_FORMAT, column->name), format);
    column->drops_padding = strcmp(format, PLAIN_TEXT) == 0;
    if (column->drops_padding) continue;
    const DeclaredType declared = DeclaredTypeOf(copy, held);
    if (!IsLoadedType(copy, column->name, declared.type, declared.typmod)) {
      ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
              errmsg("column \"%s\" of the copy \"%s\" holds %s, a type that has been dropped or "
                     "is another database's",
                     column->name, copy->name, format),
              errhint("Load the whole copy again."));
    }
    CheckDependencies(copy, column->name, declared.type);
    // The new rows may have labels that were added since the last load.
    NoteDependencies(put, declared.type);
    AdoptType(column, declared);
  }
}

// Pushed tests compare text, so each value must be spelled as the type itself would spell it. The
// server is asked once for each version of the copy.
static bool HoldsOnlyValuesOf(const Remote* remote, const Copy* copy, const char* name, Oid type,
                              int32 typmod) {
  const char* column = CastColumnSql("", FindCopyColumn(copy, name), KIND_TEXT);
  const char* is_unfit;
  List* parameters = NIL;
  if (KindOfType(type) == KIND_ENUM) {
    List* values = EnumValues(type);
    ArrayBuildState* labels = initArrayResult(getBaseType(type), CurrentMemoryContext, false);
    ListCell* cell;
    foreach (cell, values) {
      accumArrayResult(labels, lfirst_oid(cell), false, getBaseType(type), CurrentMemoryContext);
    }
    parameters = list_make1(ArrayText(makeArrayResult(labels, CurrentMemoryContext)));
    is_unfit = psprintf("%s IS NOT NULL AND %s <> ALL ($1::text[])", column, column);
  } else if (KindOfType(type) == KIND_UUID) {
    is_unfit = psprintf(
        "%s NOT LIKE '________-____-____-____-____________' OR btrim(%s, '0123456789abcdef-') <> "
        "''",
        column, column);
  } else if (DeclaredWidth(type, typmod) >= 0) {
    is_unfit = psprintf("length(%s) <> %d", column, DeclaredWidth(type, typmod));
  } else {
    return true;
  }
  return DistinctIntegers(remote, copy, "", psprintf("length(%s)", column), is_unfit, parameters) ==
         NIL;
}

// Returns NULL if the copy's column suits the type, and otherwise what it holds, for an error.
static const char* FindMismatch(const Remote* remote, const Copy* copy, const char* name, Oid type,
                                int32 typmod) {
  const gpuagg_type stored = FindCopyColumn(copy, name)->type;
  if (!IsStoredAs(type, typmod, stored)) return StoredTypeName(stored);
  if (stored != GPUAGG_TEXT) return NULL;
  if (!MayBeDeclared(copy, name, type, typmod)) return HeldFormat(copy, name);
  if (KindOfType(type) == KIND_TEXT) return NULL;
  CheckDependencies(copy, name, type);
  if (IsLoadedType(copy, name, type, typmod)) return NULL;
  return HoldsOnlyValuesOf(remote, copy, name, type, typmod)
             ? NULL
             : "text that is not written as that type writes it";
}

static bool IsC(Oid collation) { return lc_collate_is_c(collation) && lc_ctype_is_c(collation); }

static void CheckCollation(const Copy* copy, Oid table, AttrNumber column, Oid declared) {
  if (!OidIsValid(declared)) return;
  const Oid loaded = LoadedCollation(copy, RemoteColumnName(table, column));
  if (!OidIsValid(loaded) || loaded == declared || (IsC(loaded) && IsC(declared))) return;
  ereport(ERROR, errcode(ERRCODE_COLLATION_MISMATCH),
          errmsg("column \"%s\" of foreign table \"%s\" has the collation \"%s\", but its copy was "
                 "loaded with \"%s\"",
                 get_attname(table, column, false), get_rel_name(table),
                 get_collation_name(declared), get_collation_name(loaded)),
          errhint("Drop the foreign table and run IMPORT FOREIGN SCHEMA again, or load the copy "
                  "again with COLLATE %s on that column.",
                  QualifiedCollationName(declared)));
}

void CheckCopyColumn(const Remote* remote, const Copy* copy, Oid table, AttrNumber column) {
  Oid type;
  int32 typmod;
  Oid collation;
  get_atttypetypmodcoll(table, column, &type, &typmod, &collation);
  const char* held = FindMismatch(remote, copy, RemoteColumnName(table, column), type, typmod);
  if (held == NULL) {
    CheckCollation(copy, table, column, collation);
    return;
  }
  ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
          errmsg("column \"%s\" of foreign table \"%s\" is %s, but its copy holds %s",
                 get_attname(table, column, false), get_rel_name(table),
                 format_type_with_typemod(type, typmod), held),
          errhint("Drop the foreign table and run IMPORT FOREIGN SCHEMA again, or load the copy "
                  "again from a column of this type."));
}
