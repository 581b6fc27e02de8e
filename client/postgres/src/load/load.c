// gpuagg_load and gpuagg_drop.

#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "base/copies.h"
#include "base/decimal.h"
#include "base/identity.h"
#include "base/loaded_names.h"
#include "base/opaque_text.h"
#include "catalog/pg_type.h"
#include "deparse/literals.h"
#include "deparse/zones.h"
#include "load/declared_types.h"
#include "load/row_security.h"
#include "load/source.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

enum {
  ARGUMENT_SERVER,
  ARGUMENT_TABLE,
  ARGUMENT_QUERY,
  ARGUMENT_APPEND,
  ARGUMENT_RANGE_COLUMN,
  ARGUMENT_RANGE_START,
  ARGUMENT_RANGE_END,
  ARGUMENT_PUT_ID,
  ARGUMENT_DROP_ROW_SECURITY,
  ARGUMENT_ORDER_BY,
  ARGUMENT_COUNT,
};

// The library is replaced for all databases at once, but each has its own SQL objects.
static void CheckExtensionVersion(FunctionCallInfo fcinfo) {
  if (PG_NARGS() == ARGUMENT_COUNT) return;
  ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
          errmsg("this database's extension gpuagg_fdw is older than the installed library"),
          errhint("Run ALTER EXTENSION gpuagg_fdw UPDATE."));
}

// Adding to a shared table would show this database's rows to everyone.
static void CheckMayChange(const Remote* remote, const Copy* copy) {
  if (remote->is_shared || copy->is_private) return;
  ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
          errmsg("table \"%s\" of gpuagg server \"%s\" is shared, and is not this database's copy",
                 PrefixedName(remote, copy->name), remote->server->servername),
          errhint("A full load makes a copy of the database's own. To change the shared table, use "
                  "a foreign server with the option shared 'true'."));
}

static int PutMode(FunctionCallInfo fcinfo) {
  const bool has_range = !PG_ARGISNULL(ARGUMENT_RANGE_COLUMN);
  const bool has_bound = !PG_ARGISNULL(ARGUMENT_RANGE_START) || !PG_ARGISNULL(ARGUMENT_RANGE_END);
  const char* mistake = NULL;
  if (PG_ARGISNULL(ARGUMENT_APPEND)) {
    mistake = "append must not be NULL";
  } else if (has_range != has_bound) {
    mistake = "a range needs range_column, and range_start, range_end or both";
  } else if (has_range && PG_GETARG_BOOL(ARGUMENT_APPEND)) {
    mistake = "a load either appends or replaces a range";
  }
  if (mistake != NULL) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", mistake));
  }
  if (has_range) return GPUAGG_PUT_REPLACE_RANGE;
  return PG_GETARG_BOOL(ARGUMENT_APPEND) ? GPUAGG_PUT_APPEND : GPUAGG_PUT_REPLACE;
}

// Gives numerics that are added to a copy the scale that the copy stores.
static void AdoptScales(Batch* batch, const Copy* copy) {
  for (int i = 0; i < batch->column_count; ++i) {
    BatchColumn* column = &batch->columns[i];
    const CopyColumn* held = FindCopyColumn(copy, column->name);
    if (column->kind != KIND_NUMERIC || GPUAGG_TYPE_ID(held->type) != GPUAGG_NUMERIC) continue;
    column->stored = held->type;
    if (held->has_scale_column) {
      KeepScales(batch, column);
      column->has_other_scales = held->has_scales;
    } else {
      // A declared scale pads each value, as an INSERT does.
      const DeclaredType declared = DeclaredTypeOf(copy, held);
      column->needs_stored_scale = DeclaredWidth(declared.type, declared.typmod) < 0;
    }
  }
}

// Adds a column of scales for each numeric that later rows may need one for, since a copy cannot
// gain a column. A shared copy gets none, since its other clients would have to fill them in.
static void ReserveScaleColumns(Batch* batch) {
  List* numerics = NIL;
  for (int i = 0; i < batch->column_count; ++i) {
    BatchColumn* column = &batch->columns[i];
    if (column->kind == KIND_NUMERIC && DeclaredWidth(column->type, column->typmod) < 0) {
      numerics = lappend(numerics, column);
    }
  }
  if (batch->column_count + list_length(numerics) > MaxHeapAttributeNumber) return;
  ListCell* cell;
  foreach (cell, numerics) KeepScales(batch, lfirst(cell));
}

static void NoteScales(gpuagg_put* put, const Batch* batch) {
  for (int i = 0; i < batch->column_count; ++i) {
    if (batch->columns[i].has_other_scales) NoteOtherScales(put, batch->columns[i].name);
  }
}

// Keeps the names of database objects out of a copy. By the time that the copy is read, a name may
// stand for another object, or for none.
static void KeepNamesOut(Batch* batch) {
  for (int i = 0; i < batch->column_count; ++i) {
    BatchColumn* column = &batch->columns[i];
    // A value that is added to a column of plain text is meant as text.
    if (column->kind != KIND_OPAQUE || column->drops_padding) continue;
    if (IsOidAlias(column->type)) SendAsOid(column);
    if (!EmbedsNames(column->type)) continue;
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("column \"%s\" is of type %s, whose text depends on the names of objects",
                   column->name, format_type_be(column->type)),
            errhint("Cast it to text, or to a type of OIDs, in the source query."));
  }
}

static const BatchColumn* SourceColumn(const Batch* batch, const char* name) {
  for (int i = 0; i < batch->column_count; ++i) {
    if (strcmp(batch->columns[i].name, name) == 0) return &batch->columns[i];
  }
  ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
          errmsg("the source query has no column \"%s\"", name));
}

static const BatchColumn* RangeColumn(const Batch* batch, const char* name) {
  const BatchColumn* column = SourceColumn(batch, name);
  if (IsNumberKind(column->kind) || IsTimeKind(column->kind)) return column;
  ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
          errmsg("the range column \"%s\" must be a number, a date or a timestamp", name));
}

static Datum ThroughText(Datum value, Oid from, Oid to) {
  if (from == to) return value;
  Oid output;
  bool is_varlena;
  getTypeOutputInfo(from, &output, &is_varlena);
  Oid input;
  Oid input_parameter;
  getTypeInputInfo(to, &input, &input_parameter);
  FmgrInfo writer;
  fmgr_info(output, &writer);
  return OidInputFunctionCall(input, WriteOpaque(&writer, value), input_parameter, -1);
}

// The least value of the column's type that is not below the bound, so that the range has the rows
// that the same comparison selects in the source query. Text is read as a literal would be.
static Datum RoundedUp(Datum bound, Oid given, Oid type) {
  const Kind kind = KindOfType(given);
  if (type == DATEOID && kind == KIND_TIMESTAMPTZ) {
    return DateADTGetDatum(DateBeside(DatumGetTimestampTz(bound), 1));
  }
  if (type == DATEOID && kind == KIND_TIMESTAMP) {
    const DateADT date = DatumGetDateADT(DirectFunctionCall1(timestamp_date, bound));
    return DateADTGetDatum(date +
                           (date_cmp_timestamp_internal(date, DatumGetTimestamp(bound)) < 0));
  }
  if (type == FLOAT4OID && IsNumberKind(kind) && kind != KIND_FLOAT4) {
    const float8 exact = DatumGetFloat8(ThroughText(bound, given, FLOAT8OID));
    const float4 nearest = (float4)exact;
    return Float4GetDatum(nearest < exact ? nextafterf(nearest, INFINITY) : nearest);
  }
  if (IsIntegerKind(KindOfType(type)) && kind == KIND_NUMERIC) {
    bound = DirectFunctionCall1(numeric_ceil, bound);
  }
  return ThroughText(bound, given, type);
}

static void CheckNumericBound(Datum bound, const char* name) {
  const Decimal decimal = ReadDecimal(bound);
  if (decimal.is_finite && WholeDigits(&decimal) <= MAX_NUMERIC_DIGITS) return;
  ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
          errmsg("%s is %s, but a copy's numerics are finite and have at most %d digits", name,
                 DatumGetCString(DirectFunctionCall1(numeric_out, bound)), MAX_NUMERIC_DIGITS),
          errhint("Leave out a bound to leave that side of the range open."));
}

static const char* RangeBound(FunctionCallInfo fcinfo, int argument, const BatchColumn* column) {
  if (PG_ARGISNULL(argument)) return NULL;
  const Oid given = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, argument));
  const Oid type = getBaseType(column->type);
  const Datum bound = RoundedUp(PG_GETARG_DATUM(argument), given, type);
  if (type == NUMERICOID) {
    CheckNumericBound(bound, argument == ARGUMENT_RANGE_START ? "range_start" : "range_end");
  }
  return ValueText(type, bound, true);
}

static void SetRange(FunctionCallInfo fcinfo, gpuagg_put* put, const Batch* batch) {
  const BatchColumn* column =
      RangeColumn(batch, RequiredText(fcinfo, ARGUMENT_RANGE_COLUMN, "range_column"));
  gpuagg_put_set_range(put, ToUtf8(column->name), RangeBound(fcinfo, ARGUMENT_RANGE_START, column),
                       RangeBound(fcinfo, ARGUMENT_RANGE_END, column));
}

static void SetId(FunctionCallInfo fcinfo, gpuagg_put* put) {
  const char* id = RequiredText(fcinfo, ARGUMENT_PUT_ID, "put_id");
  if (id[0] == '\0') {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("put_id must not be empty"));
  }
  gpuagg_put_set_id(put, ToUtf8(id));
}

static void SetOrder(FunctionCallInfo fcinfo, gpuagg_put* put, const Batch* batch) {
  Datum* names;
  bool* nulls;
  int count;
  deconstruct_array(PG_GETARG_ARRAYTYPE_P(ARGUMENT_ORDER_BY), TEXTOID, -1, false, TYPALIGN_INT,
                    &names, &nulls, &count);
  for (int i = 0; i < count; ++i) {
    if (nulls[i]) {
      ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
              errmsg("order_by must not hold NULL"));
    }
    gpuagg_put_add_order_by(put, ToUtf8(SourceColumn(batch, TextDatumGetCString(names[i]))->name));
  }
}

PG_FUNCTION_INFO_V1(gpuagg_fdw_load);
Datum gpuagg_fdw_load(PG_FUNCTION_ARGS) {
  CheckExtensionVersion(fcinfo);
  PreventCommandIfReadOnly("gpuagg_load()");
  const Remote* remote = OpenRemoteByName(RequiredText(fcinfo, ARGUMENT_SERVER, "server"));
  const char* name = RequiredText(fcinfo, ARGUMENT_TABLE, "table_name");
  const int mode = PutMode(fcinfo);
  const bool drops_row_security =
      !PG_ARGISNULL(ARGUMENT_DROP_ROW_SECURITY) && PG_GETARG_BOOL(ARGUMENT_DROP_ROW_SECURITY);
  const int check = drops_row_security ? 0 : StartRefusingRowSecurity();
  Source* source = OpenSource(RequiredText(fcinfo, ARGUMENT_QUERY, "source_query"));
  if (source->batch->column_count == 0) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("the source query has no columns"));
  }

  const char* remote_name = ToUtf8(PrefixedName(remote, name));
  CheckRemote(remote, gpuagg_put_new(ClientOf(remote), remote_name, mode, &source->handles->put));
  gpuagg_put* put = source->handles->put;
  if (!PG_ARGISNULL(ARGUMENT_PUT_ID)) SetId(fcinfo, put);
  if (!PG_ARGISNULL(ARGUMENT_ORDER_BY)) SetOrder(fcinfo, put, source->batch);
  if (mode != GPUAGG_PUT_REPLACE) {
    const Copy* copy = FetchCopy(remote, name);
    CheckMayChange(remote, copy);
    AdoptScales(source->batch, copy);
    AdoptDeclaredTypes(put, source->batch, copy);
  }
  if (mode == GPUAGG_PUT_REPLACE_RANGE) SetRange(fcinfo, put, source->batch);
  KeepNamesOut(source->batch);
  if (mode == GPUAGG_PUT_REPLACE && !remote->is_shared) ReserveScaleColumns(source->batch);
  FindScales(source, true);
  NoteScales(put, source->batch);
  if (mode == GPUAGG_PUT_REPLACE) NoteDeclaredTypes(put, source->batch);
  const uint64 row_count = SendRows(source, remote);
  if (!drops_row_security) EndRefusingRowSecurity(check);
  if (!remote->is_shared) {
    PublishPrimaryId(remote->server);
    RecordLoadedName(remote, PrefixedName(remote, name));
  }
  CHECK_FOR_INTERRUPTS();
  CheckRemote(remote, AWAIT(gpuagg_put_commit(put)));
  CloseSource(source);
  PG_RETURN_INT64(row_count);
}

PG_FUNCTION_INFO_V1(gpuagg_fdw_drop);
Datum gpuagg_fdw_drop(PG_FUNCTION_ARGS) {
  PreventCommandIfReadOnly("gpuagg_drop()");
  const Remote* remote = OpenRemoteByName(RequiredText(fcinfo, ARGUMENT_SERVER, "server"));
  const char* name = RequiredText(fcinfo, ARGUMENT_TABLE, "table_name");
  const Copy* copy = FindCopy(remote, name);
  if (copy != NULL) CheckMayChange(remote, copy);
  const char* remote_name = ToUtf8(PrefixedName(remote, name));
  CheckRemote(remote, AWAIT(gpuagg_drop_table(ClientOf(remote), remote_name)));
  PG_RETURN_VOID();
}
