// Gathers PostgreSQL's rows into columns, in the server's layout.
#pragma once

#include "base/types.h"
#include "executor/tuptable.h"
#include "lib/stringinfo.h"

// Beyond this many places, trailing zeros may take room that a numeric's whole digits need.
#define MAX_PADDED_SCALE 6

typedef struct BatchColumn {
  const char* name;
  Oid type;
  int32 typmod;
  Oid collation;
  Kind kind;
  // The batch's owner may change the next five before the first row. `stored` is GPUAGG_NUMERIC,
  // with no precision, until FindScales has chosen a scale.
  gpuagg_type stored;
  // As for a CopyColumn.
  List* labels;
  bool is_sent;
  bool drops_padding;
  // Refuses a numeric that shows another scale than the stored one, with which it would read back.
  bool needs_stored_scale;

  // Each row's scale, once KeepScales has been called.
  int16* scales;
  // Whether a row's scale may differ from the stored scale.
  bool has_other_scales;
  // Set by ConvertTo.
  struct Converter* converter;
  FmgrInfo output;
  // The values, or for text their offsets in `text`.
  void* values;
  uint8* validity;
  bool has_null;
  StringInfoData text;
} BatchColumn;

typedef struct Batch {
  int column_count;
  BatchColumn* columns;
  size_t capacity;
  size_t row_count;
  size_t text_bytes;
} Batch;

Batch* NewBatch(TupleDesc descriptor);
// Sends a numeric with its ScaleColumnName. REQUIRES: no row has been appended.
void KeepScales(const Batch* batch, BatchColumn* column);

// Reads each value's text as another type that HasTextForm, and fails on one that this
// would change. REQUIRES: no row has been appended.
void ConvertTo(BatchColumn* column, Oid type, int32 typmod);
// Sends the OID of a regclass or the like, in place of its name. Call it after any ConvertTo.
void SendAsOid(BatchColumn* column);

// Returns whether the batch is now full. Fails, naming the column, on a value that cannot be held.
bool AppendRow(Batch* batch, TupleTableSlot* row);

// Views the columns that are sent, until the batch changes.
void ViewBatch(const Batch* batch, gpuagg_batch** view);
void ClearBatch(Batch* batch);

void pg_attribute_noreturn() RefuseValue(const BatchColumn* column, const char* reason);
