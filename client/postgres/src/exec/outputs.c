#include "postgres.h"

#include "exec/outputs.h"

#include "base/decimal.h"
#include "base/opaque_text.h"
#include "deparse/output_form.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

enum { MAX_OUTPUT_COLUMNS = 3 };

typedef struct Output {
  int index;
  OutputForm form;
  int width;
  int columns[MAX_OUTPUT_COLUMNS];
  int column_count;
  Kind kind;
  FmgrInfo input;
  Oid input_parameter;
  List* enum_values;
} Output;

struct RowReader {
  int attribute_count;
  int output_count;
  List* text_columns;
  Output outputs[];
};

typedef struct Row {
  const gpuagg_result* result;
  size_t index;
  List* text_columns;
} Row;

RowReader* NewRowReader(TupleDesc descriptor, List* outputs) {
  RowReader* reader = palloc0(sizeof(RowReader) + list_length(outputs) * sizeof(Output));
  reader->attribute_count = descriptor->natts;
  ListCell* cell;
  foreach (cell, outputs) {
    List* fields = lfirst(cell);
    Output* output = &reader->outputs[reader->output_count++];
    output->index = linitial_int(fields) - 1;
    output->form = lsecond_int(fields);
    output->width = lthird_int(fields);
    ListCell* column;
    for_each_from (column, fields, 3) output->columns[output->column_count++] = lfirst_int(column);

    const Oid type = getBaseType(TupleDescAttr(descriptor, output->index)->atttypid);
    output->kind = KindOfType(type);
    Oid input;
    getTypeInputInfo(type, &input, &output->input_parameter);
    fmgr_info(input, &output->input);
    if (output->form == OUTPUT_RANK) output->enum_values = EnumValues(type);
  }
  return reader;
}

static Datum WholeNumeric(int64 value) { return NumericGetDatum(int64_to_numeric(value)); }

static Datum ReadStoredNumeric(const gpuagg_result* result, size_t column, size_t row) {
  int64_t high;
  uint64_t low;
  gpuagg_result_numeric(result, column, row, &high, &low);
  if (high == (int64)low >> 63) {
    const int scale = GPUAGG_TYPE_SCALE(gpuagg_result_column_type(result, column));
    return NumericGetDatum(int64_div_fast_to_numeric((int64)low, scale));
  }
  char text[64];
  gpuagg_result_format(result, column, row, text, sizeof text);
  return DirectFunctionCall3(numeric_in, CStringGetDatum(text), 0, Int32GetDatum(-1));
}

Datum ReadNatural(const gpuagg_result* result, size_t column, size_t row) {
  const int id = GPUAGG_TYPE_ID(gpuagg_result_column_type(result, column));
  if (id == GPUAGG_NUMERIC) return ReadStoredNumeric(result, column, row);
  if (id == GPUAGG_FLOAT4) return Float4GetDatum(gpuagg_result_float(result, column, row));
  if (id == GPUAGG_FLOAT8) return Float8GetDatum(gpuagg_result_float(result, column, row));
  if (id == GPUAGG_TEXT) {
    size_t size;
    const char* bytes = gpuagg_result_text(result, column, row, &size);
    const char* converted = pg_any_to_server(bytes, size, PG_UTF8);
    return PointerGetDatum(
        cstring_to_text_with_len(converted, converted == bytes ? size : strlen(converted)));
  }
  if (id == GPUAGG_UUID) {
    return PointerGetDatum(
        memcpy(palloc(UUID_LEN), gpuagg_result_uuid(result, column, row), UUID_LEN));
  }
  if (id == GPUAGG_INTERVAL) {
    const gpuagg_interval given = gpuagg_result_interval(result, column, row);
    Interval* interval = palloc(sizeof(Interval));
    *interval = (Interval){.time = given.microseconds, .day = given.days, .month = given.months};
    return IntervalPGetDatum(interval);
  }
  const int64 value = gpuagg_result_int(result, column, row);
  if (id == GPUAGG_DATE) {
    if (DATE_NOT_FINITE(value)) return DateADTGetDatum(value);
    if (IS_VALID_DATE(value - EPOCH_GAP_DAYS)) return DateADTGetDatum(value - EPOCH_GAP_DAYS);
    ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("date out of range"));
  }
  if (id == GPUAGG_TIMESTAMP || id == GPUAGG_TIMESTAMPTZ) {
    if (TIMESTAMP_NOT_FINITE(value)) return TimestampGetDatum(value);
    if (IS_VALID_TIMESTAMP(value - EPOCH_GAP_MICROSECONDS)) {
      return TimestampGetDatum(value - EPOCH_GAP_MICROSECONDS);
    }
    ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("timestamp out of range"));
  }
  return Int64GetDatum(value);
}

static void pg_attribute_noreturn() RaiseChangedType(gpuagg_type given) {
  ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
          errmsg("gpuagg gave a value of the unexpected type %s", StoredTypeName(given)),
          errhint("The copy may have been given other columns while the query was starting."));
}

static Datum ReadAs(gpuagg_type expected, Row row, int column) {
  const gpuagg_type type = gpuagg_result_column_type(row.result, column);
  if (type != expected) RaiseChangedType(type);
  return ReadNatural(row.result, column, row.index);
}

static Datum ReadAsNumeric(Row row, int column) {
  ListCell* cell;
  foreach (cell, row.text_columns) {
    if (lfirst_int(cell) != column) continue;
    const int first = gpuagg_result_column_count(row.result) - list_length(row.text_columns);
    char* digits =
        TextDatumGetCString(ReadAs(GPUAGG_TEXT, row, first + foreach_current_index(cell)));
    return DirectFunctionCall3(numeric_in, CStringGetDatum(digits), 0, Int32GetDatum(-1));
  }
  const gpuagg_type type = gpuagg_result_column_type(row.result, column);
  const Datum value = ReadNatural(row.result, column, row.index);
  if (IsIntegerKind(type)) return WholeNumeric(DatumGetInt64(value));
  if (GPUAGG_TYPE_ID(type) != GPUAGG_NUMERIC) RaiseChangedType(type);
  return value;
}

// Reads a numeric at the scale that PostgreSQL would show. The server gives a whole column one
// scale, so this adds or drops trailing zeros.
static Datum ReadShownNumeric(const Output* output, Row row, int scale_position) {
  const Datum value = ReadAsNumeric(row, output->columns[0]);
  const int scale = scale_position < output->column_count
                        ? gpuagg_result_int(row.result, output->columns[scale_position], row.index)
                        : output->width;
  const Decimal decimal = ReadDecimal(value);
  if (scale < 0 || scale == decimal.shown_scale) return value;
  return DirectFunctionCall2(numeric_round, value, Int32GetDatum(Max(scale, LeastScale(&decimal))));
}

static Datum ReadValue(Output* output, Row row) {
  if (output->kind == KIND_NUMERIC) return ReadShownNumeric(output, row, 1);
  const Datum value = ReadAs(StoredId(output->kind), row, output->columns[0]);
  if (StoredId(output->kind) == (int)output->kind) return value;
  if (output->kind == KIND_OPAQUE) {
    return ReadOpaque(&output->input, TextDatumGetCString(value), output->input_parameter);
  }
  const int32 typmod = output->width < 0 ? -1 : output->width + VARHDRSZ;
  return InputFunctionCall(&output->input, TextDatumGetCString(value), output->input_parameter,
                           typmod);
}

static Datum ReadOutput(Output* output, Row row, bool* is_null) {
  *is_null = gpuagg_result_is_null(row.result, output->columns[0], row.index);
  if (*is_null) return 0;
  switch (output->form) {
    case OUTPUT_VALUE:
      return ReadValue(output, row);
    case OUTPUT_RANK: {
      const int64 rank = gpuagg_result_int(row.result, output->columns[0], row.index);
      if (rank < 0 || rank >= list_length(output->enum_values)) {
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("an enum type was changed while the query was starting"));
      }
      return ObjectIdGetDatum(list_nth_oid(output->enum_values, rank));
    }
    case OUTPUT_AVERAGE:
      return DirectFunctionCall2(numeric_div, ReadShownNumeric(output, row, 2),
                                 ReadAsNumeric(row, output->columns[1]));
    case OUTPUT_NUMERIC_TEXT: {
      char* digits = TextDatumGetCString(ReadAs(GPUAGG_TEXT, row, output->columns[0]));
      return InputFunctionCall(&output->input, digits, output->input_parameter, -1);
    }
    case OUTPUT_NUMERIC_FLOAT:
      return DirectFunctionCall1(float8_numeric, ReadAs(GPUAGG_FLOAT8, row, output->columns[0]));
  }
  pg_unreachable();
}

bool AddTextColumns(RowReader* reader, const gpuagg_result* result) {
  const int known = list_length(reader->text_columns);
  MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(reader));
  for (int i = 0; i < reader->output_count; ++i) {
    const Output* output = &reader->outputs[i];
    if (output->kind == KIND_NUMERIC && output->form != OUTPUT_NUMERIC_FLOAT &&
        gpuagg_result_column_type(result, output->columns[0]) == GPUAGG_FLOAT8) {
      reader->text_columns = list_append_unique_int(reader->text_columns, output->columns[0]);
    }
  }
  MemoryContextSwitchTo(caller);
  list_sort(reader->text_columns, list_int_cmp);
  return list_length(reader->text_columns) > known;
}

List* TextColumns(const RowReader* reader) { return reader->text_columns; }

void ReadRow(RowReader* reader, const gpuagg_result* result, size_t row, Datum* values,
             bool* nulls) {
  memset(nulls, true, reader->attribute_count * sizeof(bool));
  for (int i = 0; i < reader->output_count; ++i) {
    Output* output = &reader->outputs[i];
    values[output->index] =
        ReadOutput(output, (Row){result, row, reader->text_columns}, &nulls[output->index]);
  }
}

void CopyOutputs(const RowReader* reader, TupleTableSlot* row, TupleTableSlot* slot) {
  memset(slot->tts_isnull, true, reader->attribute_count * sizeof(bool));
  slot_getsomeattrs(row, reader->output_count);
  for (int i = 0; i < reader->output_count; ++i) {
    slot->tts_values[reader->outputs[i].index] = row->tts_values[i];
    slot->tts_isnull[reader->outputs[i].index] = row->tts_isnull[i];
  }
}
