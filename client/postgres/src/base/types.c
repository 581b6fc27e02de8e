#include "postgres.h"

#include "base/types.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

static const struct {
  Oid type;
  const char* name;
} kKinds[] = {
    [KIND_BOOL] = {BOOLOID, "bool"},
    [KIND_INT2] = {INT2OID, "int2"},
    [KIND_INT4] = {INT4OID, "int4"},
    [KIND_INT8] = {INT8OID, "int8"},
    [KIND_FLOAT4] = {FLOAT4OID, "float4"},
    [KIND_FLOAT8] = {FLOAT8OID, "float8"},
    [KIND_NUMERIC] = {NUMERICOID, "numeric"},
    [KIND_DATE] = {DATEOID, "date"},
    [KIND_TIMESTAMP] = {TIMESTAMPOID, "timestamp"},
    [KIND_TIMESTAMPTZ] = {TIMESTAMPTZOID, "timestamptz"},
    [KIND_TEXT] = {TEXTOID, "text"},
    [KIND_TIME] = {TIMEOID, "time"},
    [KIND_INTERVAL] = {INTERVALOID, "interval"},
    [KIND_UUID] = {UUIDOID, "uuid"},
    [KIND_BPCHAR] = {BPCHAROID},
};

Kind KindOfType(Oid type) {
  if (type == VARCHAROID) return KIND_TEXT;
  for (size_t kind = KIND_BOOL; kind < lengthof(kKinds); ++kind) {
    if (kKinds[kind].type == type) return kind;
  }
  const Oid base = getBaseType(type);
  if (base != type) return KindOfType(base);
  return type_is_enum(type) ? KIND_ENUM : KIND_OPAQUE;
}

int DeclaredWidth(Oid type, int32 typmod) {
  type = getBaseTypeAndTypmod(type, &typmod);
  if (typmod < VARHDRSZ) return -1;
  if (type == NUMERICOID) return Max(TypmodScale(typmod), 0);
  return type == BPCHAROID ? typmod - VARHDRSZ : -1;
}

Oid NaturalType(gpuagg_type stored, int32* typmod) {
  const int id = GPUAGG_TYPE_ID(stored);
  *typmod = id == GPUAGG_NUMERIC
                ? (GPUAGG_TYPE_PRECISION(stored) << 16 | GPUAGG_TYPE_SCALE(stored)) + VARHDRSZ
                : -1;
  if (id >= KIND_BPCHAR || kKinds[id].name == NULL)
    elog(ERROR, "gpuagg gave the unknown type %d", id);
  return kKinds[id].type;
}

char* StoredTypeName(gpuagg_type stored) {
  int32 typmod;
  const Oid type = NaturalType(stored, &typmod);
  return format_type_with_typemod(type, typmod);
}

const char* KindName(Kind kind) { return kKinds[StoredId(kind)].name; }

bool IsStoredAs(Oid type, int32 typmod, gpuagg_type stored) {
  const Kind kind = KindOfType(type);
  if (stored == GPUAGG_TEXT) return HasTextForm(StoredId(kind));
  if (kind == KIND_TEXT) return HasTextForm(stored);
  if (StoredId(kind) != GPUAGG_TYPE_ID(stored)) return false;
  const int width = DeclaredWidth(type, typmod);
  return width < 0 || GPUAGG_TYPE_SCALE(stored) <= width;
}

static int CompareEnumValues(const ListCell* one, const ListCell* other) {
  const float4 a = ((Form_pg_enum)lfirst(one))->enumsortorder;
  const float4 b = ((Form_pg_enum)lfirst(other))->enumsortorder;
  return (a > b) - (a < b);
}

List* EnumValues(Oid type) {
  CatCList* members = SearchSysCacheList1(ENUMTYPOIDNAME, getBaseType(type));
  List* rows = NIL;
  for (int i = 0; i < members->n_members; ++i) {
    rows = lappend(rows, GETSTRUCT(&members->members[i]->tuple));
  }
  list_sort(rows, CompareEnumValues);
  List* values = NIL;
  ListCell* cell;
  foreach (cell, rows) values = lappend_oid(values, ((Form_pg_enum)lfirst(cell))->oid);
  ReleaseSysCacheList(members);
  return values;
}

char* EnumLabel(Oid value) {
  return DatumGetCString(DirectFunctionCall1(enum_out, ObjectIdGetDatum(value)));
}
