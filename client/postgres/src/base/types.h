// How PostgreSQL's types are stored on the server.
#pragma once

#include "datatype/timestamp.h"
#include "fmgr.h"
#include "gpuagg/gpuagg.h"
#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

// The most digits that a numeric of a fixed scale has on the server, and the most that travel as an
// int64 and not as an int128.
#define MAX_NUMERIC_DIGITS 38
#define MAX_NARROW_DIGITS 18
// The most significant digits that a numeric with a scale of its own has, such as a quotient.
#define MAX_UNCONSTRAINED_DIGITS 150

// PostgreSQL counts from 2000, and the server from 1970.
#define EPOCH_GAP_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)
#define EPOCH_GAP_MICROSECONDS (EPOCH_GAP_DAYS * USECS_PER_DAY)
// The server's last finite timestamp. No copy holds it, so it can stand for any later one.
#define TIMESTAMP_CEILING (PG_INT64_MAX - 2 - EPOCH_GAP_MICROSECONDS)

typedef enum Kind {
  // Carried as text about which nothing is known.
  KIND_OPAQUE,
  KIND_BOOL = GPUAGG_BOOL,
  KIND_INT2 = GPUAGG_INT2,
  KIND_INT4 = GPUAGG_INT4,
  KIND_INT8 = GPUAGG_INT8,
  KIND_FLOAT4 = GPUAGG_FLOAT4,
  KIND_FLOAT8 = GPUAGG_FLOAT8,
  KIND_NUMERIC = GPUAGG_NUMERIC,
  KIND_DATE = GPUAGG_DATE,
  KIND_TIMESTAMP = GPUAGG_TIMESTAMP,
  KIND_TIMESTAMPTZ = GPUAGG_TIMESTAMPTZ,
  KIND_TEXT = GPUAGG_TEXT,
  KIND_TIME = GPUAGG_TIME,
  KIND_INTERVAL = GPUAGG_INTERVAL,
  KIND_UUID = GPUAGG_UUID,
  // Carried as text that is equal where the values are, but for the padding of char(n).
  KIND_BPCHAR,
  KIND_ENUM,
} Kind;

// A domain is of its base type's kind.
Kind KindOfType(Oid type);

static inline bool IsIntegerKind(Kind kind) { return kind >= KIND_INT2 && kind <= KIND_INT8; }
static inline bool IsFloatKind(Kind kind) { return kind == KIND_FLOAT4 || kind == KIND_FLOAT8; }
static inline bool IsNumberKind(Kind kind) { return kind >= KIND_INT2 && kind <= KIND_NUMERIC; }
static inline bool IsTimeKind(Kind kind) { return kind >= KIND_DATE && kind <= KIND_TIMESTAMPTZ; }
static inline bool IsTemporalKind(Kind kind) {
  return IsTimeKind(kind) || kind == KIND_TIME || kind == KIND_INTERVAL;
}
static inline int StoredId(Kind kind) {
  return kind == KIND_OPAQUE || kind >= KIND_BPCHAR ? GPUAGG_TEXT : (int)kind;
}
// Whether nothing is known of its text, where it is held as that.
static inline bool IsOpaqueAsText(Kind kind) {
  return kind == KIND_OPAQUE || kind == KIND_TIME || kind == KIND_INTERVAL;
}
// Whether it is text, or a type that a copy may hold as text instead.
static inline bool HasTextForm(gpuagg_type stored) {
  return stored == GPUAGG_TEXT || stored == GPUAGG_TIME || stored == GPUAGG_INTERVAL ||
         stored == GPUAGG_UUID;
}

// The precision and the scale in a numeric's modifier. REQUIRES: typmod >= VARHDRSZ.
static inline int TypmodPrecision(int32 typmod) { return (typmod - VARHDRSZ) >> 16 & 0xffff; }
static inline int TypmodScale(int32 typmod) {
  return (((typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;
}

// The decimal places that a numeric shows, or the length that char(n) is padded to; else -1.
int DeclaredWidth(Oid type, int32 typmod);

// The type that a stored one reads back as.
Oid NaturalType(gpuagg_type stored, int32* typmod);
char* StoredTypeName(gpuagg_type stored);
// A kind's stored type as the server's SQL spells it, with no precision.
const char* KindName(Kind kind);

// A stored numeric has one scale. If its values may show other scales, it is followed by a column
// of this name, which holds each row's.
static inline char* ScaleColumnName(const char* column) {
  return psprintf("gpuagg_fdw_scale(%s)", column);
}

// Whether a column of the type can be read from one that is stored so, perhaps with a cast.
bool IsStoredAs(Oid type, int32 typmod, gpuagg_type stored);

// An enum's values, in order, and their labels.
List* EnumValues(Oid type);
char* EnumLabel(Oid value);
