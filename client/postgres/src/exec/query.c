// gpuagg_query.

#include "postgres.h"

#include "base/opaque_text.h"
#include "deparse/zones.h"
#include "exec/outputs.h"
#include "exec/query_check.h"
#include "exec/query_digits.h"
#include "funcapi.h"
#include "load/source.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

// Converts a column, through text, from the server's type to the one that the caller has declared.
typedef struct Conversion {
  // The column's index in the result.
  int column;
  bool is_needed;
  // For a timestamptz, whose date and time are those of the session's zone.
  FmgrInfo instant_output;
  FmgrInfo input;
  Oid input_parameter;
  int32 typmod;
} Conversion;

// Gives the request the columns' names and types, as they now are.
static void MakeRequest(const Source* source, const char* sql) {
  Handles* handles = source->handles;
  ClearHandles(handles);
  ViewBatch(source->batch, &handles->batch);
  handles->request = gpuagg_request_new(ToUtf8(sql));
  gpuagg_request_set_rows(handles->request, handles->batch);
}

// The SQL sees a uuid, a time and an interval as text, as it does an opaque type.
static void SendAsText(Batch* batch) {
  for (int i = 0; i < batch->column_count; ++i) {
    if (HasTextForm(batch->columns[i].stored)) batch->columns[i].stored = GPUAGG_TEXT;
  }
}

static const char* SessionZoneName(const Remote* remote) {
  const char* name = ServerZoneName(remote, session_timezone, ZONE_OF_REQUEST, DT_NOEND);
  if (name != NULL) return name;
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
          errmsg("gpuagg_query needs the session's time zone %s, which the server lacks or has "
                 "other rules for",
                 pg_get_timezone_name(session_timezone)),
          errhint("For local time, cast the column to timestamp in the source query. Write a "
                  "timestamptz constant with its offset."));
}

static void KeepUsedColumns(const Source* source, const Remote* remote, int declared_count) {
  Handles* handles = source->handles;
  CheckQuery(remote,
             AWAIT(gpuagg_describe(ClientOf(remote), handles->request, &handles->description)),
             NULL);
  const int count = gpuagg_description_column_count(handles->description);
  if (count != declared_count) {
    ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
            errmsg("the query gives %d columns, but the column definition list has %d", count,
                   declared_count));
  }
  for (int i = 0; i < source->batch->column_count; ++i) {
    BatchColumn* column = &source->batch->columns[i];
    column->is_sent = gpuagg_description_uses_column(handles->description, i);
    // The SQL sees text, so that `code = 'ab'` must not meet the padding of a char(n).
    column->drops_padding = true;
    if (!column->is_sent && column->stored == GPUAGG_NUMERIC) {
      column->stored = GPUAGG_NUMERIC_TYPE(MAX_NUMERIC_DIGITS, 0);
    }
  }
}

// The SQL may name a column that it does not read, so the schema has them all.
static void MakeScanRequest(const Source* source, const char* sql) {
  Batch schema = *source->batch;
  schema.columns = palloc(schema.column_count * sizeof(BatchColumn));
  for (int i = 0; i < schema.column_count; ++i) {
    schema.columns[i] = source->batch->columns[i];
    schema.columns[i].is_sent = true;
  }
  MakeRequest(&(Source){.batch = &schema, .handles = source->handles}, sql);
}

// The outputs that come back as floats, and are declared as a type that would show more digits.
// That depends on the columns' scales, so those must be known.
static List* RoundedOutputs(const Source* source, const Remote* remote, const char* sql,
                            TupleDesc declared) {
  Handles* handles = source->handles;
  if (source->spool != NULL) {
    MakeScanRequest(source, sql);
    CheckQuery(remote,
               AWAIT(gpuagg_describe(ClientOf(remote), handles->request, &handles->description)),
               NULL);
  }
  List* outputs = NIL;
  for (int i = 0; i < declared->natts; ++i) {
    const Kind kind = KindOfType(TupleDescAttr(declared, i)->atttypid);
    if (gpuagg_description_column_type(handles->description, i) == GPUAGG_FLOAT8 &&
        (kind == KIND_NUMERIC || StoredId(kind) == GPUAGG_TEXT)) {
      outputs = lappend_int(outputs, i);
    }
  }
  return outputs;
}

static char* ReadText(const gpuagg_result* result, size_t row, Conversion* conversion) {
  const int column = conversion->column;
  if (gpuagg_result_column_type(result, column) == GPUAGG_TIMESTAMPTZ) {
    return WriteOpaque(&conversion->instant_output, ReadNatural(result, column, row));
  }
  const size_t size = gpuagg_result_format(result, column, row, NULL, 0);
  char* text = palloc(size + 1);
  gpuagg_result_format(result, column, row, text, size + 1);
  return FromUtf8(text, size);
}

static Datum ReadConverted(const gpuagg_result* result, size_t row, Conversion* conversion) {
  if (!conversion->is_needed) return ReadNatural(result, conversion->column, row);
  return InputFunctionCall(&conversion->input, ReadText(result, row, conversion),
                           conversion->input_parameter, conversion->typmod);
}

// The outputs in `as_text` are read from the columns after the declared ones.
static void StoreRows(const gpuagg_result* result, List* as_text, const ReturnSetInfo* out) {
  const int count = out->setDesc->natts;
  Conversion* conversions = palloc(count * sizeof(Conversion));
  int next_text = count;
  for (int i = 0; i < count; ++i) {
    conversions[i].column = list_member_int(as_text, i) ? next_text++ : i;
    const FormData_pg_attribute* declared = TupleDescAttr(out->setDesc, i);
    int32 typmod;
    const Oid natural =
        NaturalType(gpuagg_result_column_type(result, conversions[i].column), &typmod);
    conversions[i].is_needed = declared->atttypid != natural || declared->atttypmod >= 0;
    conversions[i].typmod = declared->atttypmod;
    Oid input;
    getTypeInputInfo(declared->atttypid, &input, &conversions[i].input_parameter);
    fmgr_info(input, &conversions[i].input);
    fmgr_info(F_TIMESTAMPTZ_OUT, &conversions[i].instant_output);
  }
  Datum* values = palloc(count * sizeof(Datum));
  bool* nulls = palloc(count * sizeof(bool));
  MemoryContext row_memory =
      AllocSetContextCreate(CurrentMemoryContext, "gpuagg_fdw row", ALLOCSET_DEFAULT_SIZES);
  MemoryContext caller = MemoryContextSwitchTo(row_memory);
  for (size_t row = 0; row < gpuagg_result_row_count(result); ++row) {
    CHECK_FOR_INTERRUPTS();
    for (int i = 0; i < count; ++i) {
      nulls[i] = gpuagg_result_is_null(result, i, row);
      if (!nulls[i]) values[i] = ReadConverted(result, row, &conversions[i]);
    }
    tuplestore_putvalues(out->setResult, out->setDesc, values, nulls);
    MemoryContextReset(row_memory);
  }
  MemoryContextSwitchTo(caller);
}

PG_FUNCTION_INFO_V1(gpuagg_fdw_query);
Datum gpuagg_fdw_query(PG_FUNCTION_ARGS) {
  const Remote* remote = OpenRemoteByName(RequiredText(fcinfo, 0, "server"));
  const char* sql = RequiredText(fcinfo, 1, "sql");
  if (get_call_result_type(fcinfo, NULL, NULL) != TYPEFUNC_COMPOSITE) {
    ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
            errmsg("gpuagg_query needs a column definition list"),
            errhint("Write SELECT * FROM gpuagg_query(...) AS t(name type, ...)."));
  }
  // This takes a copy of the caller's descriptor, since the executor frees the one that it is
  // given.
  InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
  const ReturnSetInfo* out = (ReturnSetInfo*)fcinfo->resultinfo;
  Source* source = OpenSource(RequiredText(fcinfo, 2, "source_query"));
  SendAsText(source->batch);
  MakeRequest(source, sql);
  KeepUsedColumns(source, remote, out->setDesc->natts);
  const char* zone = CheckSameMeaning(sql, source->batch) ? SessionZoneName(remote) : NULL;
  FindScales(source, false);
  Handles* handles = source->handles;
  List* as_text = RoundedOutputs(source, remote, sql, out->setDesc);
  MakeScanRequest(source, WithOutputsAsText(sql, source->batch, &as_text));
  if (zone != NULL) gpuagg_request_set_time_zone(handles->request, zone);
  CheckQuery(remote, AWAIT(gpuagg_scan_new(ClientOf(remote), handles->request, &handles->scan)),
             NULL);
  SendRows(source, remote);
  CheckQuery(remote, AWAIT(gpuagg_scan_finish(handles->scan, &handles->result)), NULL);
  StoreRows(handles->result, as_text, out);
  CloseSource(source);
  return 0;
}
