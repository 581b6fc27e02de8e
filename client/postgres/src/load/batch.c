#include "postgres.h"

#include "load/batch.h"

#include "base/decimal.h"
#include "base/opaque_text.h"
#include "base/remote.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

enum {
  BATCH_BYTES = 2 << 20,
  // A message to the server holds 64 MiB.
  MAX_VALUE_BYTES = 63 << 20,
};

typedef struct Converter {
  FmgrInfo source_output;
  FmgrInfo input;
  Oid input_parameter;
  bool is_trusted;
} Converter;

static void FindOutput(Oid type, FmgrInfo* function) {
  Oid output;
  bool is_varlena;
  getTypeOutputInfo(type, &output, &is_varlena);
  fmgr_info(output, function);
}

static gpuagg_type StoredType(Kind kind, Oid type, int32 typmod) {
  if (kind != KIND_NUMERIC) return StoredId(kind);
  getBaseTypeAndTypmod(type, &typmod);
  if (typmod < VARHDRSZ) return GPUAGG_NUMERIC;
  const int precision = TypmodPrecision(typmod);
  const int scale = TypmodScale(typmod);
  if (scale >= 0 && scale <= precision && precision <= MAX_NUMERIC_DIGITS) {
    return GPUAGG_NUMERIC_TYPE(precision, scale);
  }
  return scale > MAX_PADDED_SCALE ? GPUAGG_NUMERIC
                                  : GPUAGG_NUMERIC_TYPE(MAX_NUMERIC_DIGITS, Max(scale, 0));
}

static bool IsWide(const BatchColumn* column) {
  return GPUAGG_TYPE_PRECISION(column->stored) > MAX_NARROW_DIGITS ||
         column->stored == GPUAGG_INTERVAL || column->stored == GPUAGG_UUID;
}

Batch* NewBatch(TupleDesc descriptor) {
  Batch* batch = palloc0(sizeof(Batch));
  batch->column_count = descriptor->natts;
  batch->columns = palloc0(descriptor->natts * sizeof(BatchColumn));
  batch->capacity = BATCH_BYTES / sizeof(int64) / Max(descriptor->natts, 1);
  for (int i = 0; i < descriptor->natts; ++i) {
    const FormData_pg_attribute* attribute = TupleDescAttr(descriptor, i);
    BatchColumn* column = &batch->columns[i];
    column->name = pstrdup(NameStr(attribute->attname));
    column->type = attribute->atttypid;
    column->typmod = attribute->atttypmod;
    column->collation = attribute->attcollation;
    column->kind = KindOfType(column->type);
    column->stored = StoredType(column->kind, column->type, column->typmod);
    column->is_sent = true;
    // The stored type may yet change.
    const bool may_be_wide = column->kind == KIND_NUMERIC || HasTextForm(column->stored);
    const size_t value_bytes = may_be_wide ? sizeof(int128) : sizeof(int64);
    column->values = palloc0((batch->capacity + 1) * value_bytes);
    column->validity = palloc0(batch->capacity / 8 + 1);
    initStringInfo(&column->text);
    FindOutput(column->type, &column->output);
  }
  return batch;
}

void KeepScales(const Batch* batch, BatchColumn* column) {
  column->scales = palloc0(batch->capacity * sizeof(int16));
}

void ConvertTo(BatchColumn* column, Oid type, int32 typmod) {
  Converter* converter = palloc(sizeof(Converter));
  FindOutput(column->type, &converter->source_output);
  Oid input;
  getTypeInputInfo(type, &input, &converter->input_parameter);
  fmgr_info(input, &converter->input);
  FindOutput(type, &column->output);
  column->converter = converter;
  column->type = type;
  column->typmod = typmod;
  column->kind = KindOfType(type);
  converter->is_trusted =
      !IsOpaqueAsText(column->kind) || getBaseType(type) == JSONBOID || IsOidAlias(type);
}

void SendAsOid(BatchColumn* column) { FindOutput(OIDOID, &column->output); }

static void NameColumn(void* name) { errcontext("column \"%s\"", (const char*)name); }

// An input function may round, cut or drop part of its text without a word, as that of date[] does
// with a time. Those that are trusted only change how a value is spelled.
static void CheckNothingLost(BatchColumn* column, const char* given, Datum value) {
  if (column->converter->is_trusted) return;
  const char* kept = WriteOpaque(&column->output, value);
  if (strcmp(given, kept) == 0) return;
  const char* type = format_type_with_typemod(column->type, column->typmod);
  ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
          errmsg("the copy's type %s would hold \"%s\" as \"%s\"", type, given, kept),
          errhint("If that is meant, cast the column to %s in the source query.", type));
}

static Datum Converted(BatchColumn* column, Datum value) {
  Converter* converter = column->converter;
  ErrorContextCallback context = {error_context_stack, NameColumn, (void*)column->name};
  error_context_stack = &context;
  char* text = WriteOpaque(&converter->source_output, value);
  value = InputFunctionCall(&converter->input, text, converter->input_parameter, column->typmod);
  CheckNothingLost(column, text, value);
  error_context_stack = context.previous;
  return value;
}

void RefuseValue(const BatchColumn* column, const char* reason) {
  ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
          errmsg("column \"%s\" has a value that gpuagg cannot hold: %s", column->name, reason),
          errhint("Round, cast or leave out the column in the source query. Only a full load can "
                  "change a column's type or scale."));
}

// Appends a value's text, in UTF-8, and returns its size.
static size_t AppendText(BatchColumn* column, Datum value) {
  const char* bytes;
  size_t size;
  if (column->kind == KIND_BPCHAR && column->drops_padding)
    value = DirectFunctionCall1(rtrim1, value);
  if (column->kind == KIND_TEXT || column->kind == KIND_BPCHAR) {
    const text* packed = DatumGetTextPP(value);
    bytes = VARDATA_ANY(packed);
    size = VARSIZE_ANY_EXHDR(packed);
  } else {
    bytes = IsOpaqueAsText(column->kind) ? WriteOpaque(&column->output, value)
                                         : OutputFunctionCall(&column->output, value);
    size = strlen(bytes);
  }
  if (GetDatabaseEncoding() == PG_SQL_ASCII) {
    if (!pg_verify_mbstr(PG_UTF8, bytes, size, true)) RefuseValue(column, "it is not UTF-8");
  } else if (GetDatabaseEncoding() != PG_UTF8) {
    const char* converted = pg_server_to_any(bytes, size, PG_UTF8);
    if (converted != bytes) size = strlen(converted);
    bytes = converted;
  }
  if (size > MAX_VALUE_BYTES) RefuseValue(column, psprintf("it has %zu bytes", size));
  appendBinaryStringInfoNT(&column->text, bytes, size);
  return size;
}

static int128 Unscaled(const BatchColumn* column, const Decimal* decimal) {
  const int precision = GPUAGG_TYPE_PRECISION(column->stored);
  const int scale = GPUAGG_TYPE_SCALE(column->stored);
  int128 unscaled;
  if (ToUnscaled(decimal, precision, scale, &unscaled)) return unscaled;
  if (!decimal->is_finite) RefuseValue(column, "it is NaN or infinite");
  RefuseValue(column, psprintf("it has more digits than numeric(%d,%d)", precision, scale));
}

static void pg_attribute_noreturn() RefuseScale(const BatchColumn* column, Datum value) {
  const int scale = GPUAGG_TYPE_SCALE(column->stored);
  ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
          errmsg("column \"%s\" has the value %s, but the copy shows all of its values with a "
                 "scale of %d",
                 column->name, DatumGetCString(DirectFunctionCall1(numeric_out, value)), scale),
          errhint("Write round(%s, %d) in the source query, or load the whole copy again to keep "
                  "each row's scale.",
                  quote_identifier(column->name), scale));
}

static void StoreNumeric(BatchColumn* column, size_t row, Datum value) {
  const Decimal decimal = ReadDecimal(value);
  const int128 unscaled = Unscaled(column, &decimal);
  if (IsWide(column)) {
    ((int128*)column->values)[row] = unscaled;
  } else {
    ((int64*)column->values)[row] = (int64)unscaled;
  }
  if (column->scales != NULL) column->scales[row] = decimal.shown_scale;
  if (column->needs_stored_scale && decimal.shown_scale != GPUAGG_TYPE_SCALE(column->stored)) {
    RefuseScale(column, value);
  }
}

static int64 StoredTimestamp(const BatchColumn* column, Timestamp time) {
  if (TIMESTAMP_NOT_FINITE(time)) return time;
  if (time >= TIMESTAMP_CEILING) RefuseValue(column, "it is after 294247-01-10");
  return time + EPOCH_GAP_MICROSECONDS;
}

static void StoreValue(Batch* batch, BatchColumn* column, Datum value) {
  const size_t row = batch->row_count;
  if (column->converter != NULL) value = Converted(column, value);
  switch (column->stored == GPUAGG_TEXT ? KIND_TEXT : column->kind) {
    case KIND_BOOL:
      ((uint8*)column->values)[row / 8] |= DatumGetBool(value) << row % 8;
      break;
    case KIND_INT2:
      ((int16*)column->values)[row] = DatumGetInt16(value);
      break;
    case KIND_INT4:
      ((int32*)column->values)[row] = DatumGetInt32(value);
      break;
    case KIND_INT8:
    case KIND_TIME:
      ((int64*)column->values)[row] = DatumGetInt64(value);
      break;
    case KIND_FLOAT4:
      ((float4*)column->values)[row] = DatumGetFloat4(value);
      break;
    case KIND_FLOAT8:
      ((float8*)column->values)[row] = DatumGetFloat8(value);
      break;
    case KIND_NUMERIC:
      StoreNumeric(column, row, value);
      break;
    case KIND_DATE: {
      const DateADT date = DatumGetDateADT(value);
      ((int32*)column->values)[row] = DATE_NOT_FINITE(date) ? date : date + EPOCH_GAP_DAYS;
      break;
    }
    case KIND_TIMESTAMP:
    case KIND_TIMESTAMPTZ:
      ((int64*)column->values)[row] = StoredTimestamp(column, DatumGetTimestamp(value));
      break;
    case KIND_INTERVAL: {
      const Interval* interval = DatumGetIntervalP(value);
      ((gpuagg_interval*)column->values)[row] =
          (gpuagg_interval){interval->month, interval->day, interval->time};
      break;
    }
    case KIND_UUID:
      ((pg_uuid_t*)column->values)[row] = *DatumGetUUIDP(value);
      break;
    default:
      batch->text_bytes += AppendText(column, value);
  }
}

bool AppendRow(Batch* batch, TupleTableSlot* slot) {
  slot_getallattrs(slot);
  const size_t row = batch->row_count;
  for (int i = 0; i < batch->column_count; ++i) {
    BatchColumn* column = &batch->columns[i];
    if (!column->is_sent) continue;
    if (slot->tts_isnull[i]) {
      column->has_null = true;
    } else {
      column->validity[row / 8] |= 1 << row % 8;
      StoreValue(batch, column, slot->tts_values[i]);
    }
    if (column->stored == GPUAGG_TEXT) ((int32*)column->values)[row + 1] = column->text.len;
  }
  return ++batch->row_count == batch->capacity || batch->text_bytes >= BATCH_BYTES;
}

static void SetLabels(gpuagg_batch* view, List* labels) {
  const char** texts = (const char**)palloc(list_length(labels) * sizeof(char*));
  ListCell* cell;
  foreach (cell, labels) texts[foreach_current_index(cell)] = strVal(lfirst(cell));
  gpuagg_batch_set_enum(view, NULL, texts, list_length(labels));
  pfree((void*)texts);
}

void ViewBatch(const Batch* batch, gpuagg_batch** view) {
  gpuagg_batch_free(*view);
  *view = gpuagg_batch_new(batch->row_count);
  for (int i = 0; i < batch->column_count; ++i) {
    const BatchColumn* column = &batch->columns[i];
    if (!column->is_sent) continue;
    const char* name = ToUtf8(column->name);
    const uint8* validity = column->has_null ? column->validity : NULL;
    if (column->stored == GPUAGG_TEXT) {
      gpuagg_batch_add_text(*view, name, column->values, column->text.data, validity);
      if (column->labels != NIL) SetLabels(*view, column->labels);
    } else {
      const bool awaits_scale = column->stored == GPUAGG_NUMERIC;
      gpuagg_batch_add(*view, name,
                       awaits_scale ? GPUAGG_NUMERIC_TYPE(MAX_NUMERIC_DIGITS, 0) : column->stored,
                       column->values, validity);
    }
    if (column->scales != NULL) {
      gpuagg_batch_add(*view, ScaleColumnName(name), GPUAGG_INT2, column->scales, NULL);
    }
  }
}

void ClearBatch(Batch* batch) {
  for (int i = 0; i < batch->column_count; ++i) {
    BatchColumn* column = &batch->columns[i];
    memset(column->values, 0, batch->row_count * (IsWide(column) ? sizeof(int128) : sizeof(int64)));
    if (column->scales != NULL) memset(column->scales, 0, batch->row_count * sizeof(int16));
    memset(column->validity, 0, batch->row_count / 8 + 1);
    column->has_null = false;
    resetStringInfo(&column->text);
  }
  batch->row_count = batch->text_bytes = 0;
}
