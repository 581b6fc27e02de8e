// gpuagg_load and gpuagg_drop.

#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "copies.h"
#include "declared_types.h"
#include "holes.h"
#include "literals.h"
#include "miscadmin.h"
#include "source.h"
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
};

static char* TableArgument(FunctionCallInfo fcinfo, const Remote* remote) {
  char* name = RequiredText(fcinfo, ARGUMENT_TABLE, "table_name");
  if (strcmp(PrefixedName(remote, name), TYPES_TABLE) == 0) {
    ereport(ERROR, errcode(ERRCODE_RESERVED_NAME), errmsg("the name \"%s\" is reserved", name));
  }
  return name;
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

// Numerics that join a copy take its scale. Text takes its column's type, since the server would
// accept any as a uuid or an enum's label.
static void AdoptTypes(Batch* batch, const Remote* remote, const Copy* copy) {
  List* declared_types = FetchDeclaredTypes(remote, copy);
  for (int i = 0; i < batch->column_count; ++i) {
    BatchColumn* column = &batch->columns[i];
    const CopyColumn* held = FindCopyColumn(copy, column->name);
    const DeclaredType* declared = list_nth(declared_types, held - copy->columns);
    if (column->kind == KIND_NUMERIC && GPUAGG_TYPE_ID(held->type) == GPUAGG_NUMERIC) {
      column->stored = held->type;
      if (held->has_scales) KeepScales(batch, column);
    } else if (column->stored == GPUAGG_TEXT && held->type == GPUAGG_TEXT) {
      column->drops_padding = KindOfType(declared->type) == KIND_TEXT;
      if (!column->drops_padding &&
          (column->type != declared->type || column->typmod != declared->typmod)) {
        ConvertTo(column, declared->type, declared->typmod);
      }
    }
  }
}

static const BatchColumn* RangeColumn(const Batch* batch, const char* name) {
  for (int i = 0; i < batch->column_count; ++i) {
    const BatchColumn* column = &batch->columns[i];
    if (strcmp(column->name, name) != 0) continue;
    if (IsNumberKind(column->kind) || IsTimeKind(column->kind)) return column;
    ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
            errmsg("the range column \"%s\" must be a number, a date or a timestamp", name));
  }
  ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
          errmsg("the source query has no column \"%s\"", name));
}

static Datum ThroughText(Datum value, Oid from, Oid to) {
  if (from == to) return value;
  Oid output;
  bool is_varlena;
  getTypeOutputInfo(from, &output, &is_varlena);
  Oid input;
  Oid input_parameter;
  getTypeInputInfo(to, &input, &input_parameter);
  return OidInputFunctionCall(input, OidOutputFunctionCall(output, value), input_parameter, -1);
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

static const char* RangeBound(FunctionCallInfo fcinfo, int argument, const BatchColumn* column) {
  if (PG_ARGISNULL(argument)) return NULL;
  const Oid given = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, argument));
  const Oid type = getBaseType(column->type);
  return ValueText(type, RoundedUp(PG_GETARG_DATUM(argument), given, type), true);
}

PG_FUNCTION_INFO_V1(gpuagg_fdw_load);
Datum gpuagg_fdw_load(PG_FUNCTION_ARGS) {
  const Remote* remote = OpenRemoteByName(RequiredText(fcinfo, ARGUMENT_SERVER, "server"));
  const char* name = TableArgument(fcinfo, remote);
  const int mode = PutMode(fcinfo);
  Source* source = OpenSource(RequiredText(fcinfo, ARGUMENT_QUERY, "source_query"));
  if (source->batch->column_count == 0) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("the source query has no columns"));
  }
  if (mode != GPUAGG_PUT_REPLACE) AdoptTypes(source->batch, remote, FetchCopy(remote, name));

  Handles* handles = source->handles;
  const char* remote_name = ToUtf8(PrefixedName(remote, name));
  CheckRemote(remote, gpuagg_put_new(ClientOf(remote), remote_name, mode, &handles->put));
  if (mode == GPUAGG_PUT_REPLACE_RANGE) {
    const BatchColumn* column =
        RangeColumn(source->batch, RequiredText(fcinfo, ARGUMENT_RANGE_COLUMN, "range_column"));
    gpuagg_put_set_range(handles->put, ToUtf8(column->name),
                         RangeBound(fcinfo, ARGUMENT_RANGE_START, column),
                         RangeBound(fcinfo, ARGUMENT_RANGE_END, column));
  }
  FindScales(source, true);
  const uint64 row_count = SendRows(source, remote);
  CHECK_FOR_INTERRUPTS();
  CheckRemote(remote, gpuagg_put_commit(handles->put));
  if (mode == GPUAGG_PUT_REPLACE) StoreDeclaredTypes(remote, name, source->batch);
  CloseSource(source);
  PG_RETURN_INT64(row_count);
}

PG_FUNCTION_INFO_V1(gpuagg_fdw_drop);
Datum gpuagg_fdw_drop(PG_FUNCTION_ARGS) {
  const Remote* remote = OpenRemoteByName(RequiredText(fcinfo, ARGUMENT_SERVER, "server"));
  const char* name = TableArgument(fcinfo, remote);
  CheckRemote(remote, gpuagg_drop_table(ClientOf(remote), ToUtf8(PrefixedName(remote, name))));
  StoreDeclaredTypes(remote, name, NULL);
  PG_RETURN_VOID();
}
