#include "postgres.h"

#include "load/source.h"

#include "base/decimal.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

// The greatest numbers of digits among a numeric column's values.
typedef struct Digits {
  int whole;
  int needed_scale;
  int shown_scale;
  bool has_value;
  bool has_mixed_scales;
} Digits;

typedef struct Receiver {
  DestReceiver base;
  Source* source;
  MemoryContext row_memory;
  Digits* digits;
  const Remote* remote;
  uint64 row_count;
} Receiver;

char* RequiredText(FunctionCallInfo fcinfo, int argument, const char* name) {
  if (PG_ARGISNULL(argument)) {
    ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be NULL", name));
  }
  return text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

Source* OpenSource(const char* query) {
  SPI_connect();
  Source* source = palloc0(sizeof(Source));
  source->plan = SPI_prepare_cursor(query, 0, NULL, CURSOR_OPT_PARALLEL_OK);
  const CachedPlanSource* statement = source->plan != NULL && SPI_is_cursor_plan(source->plan)
                                          ? linitial(SPI_plan_get_plan_sources(source->plan))
                                          : NULL;
  if (statement == NULL || statement->commandTag != CMDTAG_SELECT) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("the source query must be one SELECT"));
  }
  source->descriptor = CreateTupleDescCopy(statement->resultDesc);
  source->batch = NewBatch(source->descriptor);
  source->handles = NewHandles();
  return source;
}

void CloseSource(Source* source) {
  if (source->spool != NULL) tuplestore_end(source->spool);
  SPI_finish();
}

static void IgnoreStart(DestReceiver* receiver, int operation, TupleDesc descriptor) {}
static void IgnoreEnd(DestReceiver* receiver) {}

static Receiver NewReceiver(Source* source, bool (*receive)(TupleTableSlot*, DestReceiver*)) {
  return (Receiver){.base = {receive, IgnoreStart, IgnoreEnd, IgnoreEnd, DestTuplestore},
                    .source = source,
                    .row_memory = AllocSetContextCreate(CurrentMemoryContext, "gpuagg_fdw row",
                                                        ALLOCSET_DEFAULT_SIZES)};
}

static void RunQuery(Receiver* receiver) {
  const SPIExecuteOptions options = {.read_only = true, .dest = &receiver->base};
  const int code = SPI_execute_plan_extended(receiver->source->plan, &options);
  if (code < 0) elog(ERROR, "the source query failed: %s", SPI_result_code_string(code));
}

static bool AwaitsScale(const BatchColumn* column) {
  return column->is_sent && column->stored == GPUAGG_NUMERIC;
}

static bool NeedsMeasuring(const BatchColumn* column) {
  return AwaitsScale(column) || (column->scales != NULL && !column->has_other_scales);
}

static void MeasureValue(const BatchColumn* column, Digits* digits, Datum value) {
  const Decimal decimal = ReadDecimal(value);
  if (!decimal.is_finite) RefuseValue(column, "it is NaN or infinite");
  digits->whole = Max(digits->whole, WholeDigits(&decimal));
  digits->needed_scale = Max(digits->needed_scale, LeastScale(&decimal));
  digits->has_mixed_scales |= digits->has_value && decimal.shown_scale != digits->shown_scale;
  digits->has_value = true;
  digits->shown_scale = Max(digits->shown_scale, decimal.shown_scale);
  if (digits->whole + digits->needed_scale <= MAX_NUMERIC_DIGITS) return;
  RefuseValue(column, psprintf("its values need %d digits before the point and %d after it, which "
                               "is more than %d",
                               digits->whole, digits->needed_scale, MAX_NUMERIC_DIGITS));
}

static bool MeasureRow(TupleTableSlot* slot, DestReceiver* base) {
  Receiver* receiver = (Receiver*)base;
  const Batch* batch = receiver->source->batch;
  tuplestore_puttupleslot(receiver->source->spool, slot);
  slot_getallattrs(slot);
  MemoryContext caller = MemoryContextSwitchTo(receiver->row_memory);
  for (int i = 0; i < batch->column_count; ++i) {
    if (!NeedsMeasuring(&batch->columns[i]) || slot->tts_isnull[i]) continue;
    MeasureValue(&batch->columns[i], &receiver->digits[i], slot->tts_values[i]);
  }
  MemoryContextSwitchTo(caller);
  MemoryContextReset(receiver->row_memory);
  return true;
}

// Chooses a column's stored scale. Trailing zeros are kept, since later rows may need those places.
// Long ones of mixed scales, as quotients have, are dropped to leave room for whole digits.
static int ScaleFor(const Digits* digits) {
  const bool has_room = digits->whole + digits->shown_scale <= MAX_NUMERIC_DIGITS;
  const bool is_padding = digits->has_mixed_scales && digits->shown_scale > MAX_PADDED_SCALE;
  return has_room && !is_padding ? digits->shown_scale : digits->needed_scale;
}

void FindScales(Source* source, bool is_for_copy) {
  const Batch* batch = source->batch;
  bool is_needed = false;
  for (int i = 0; i < batch->column_count; ++i) is_needed |= NeedsMeasuring(&batch->columns[i]);
  if (!is_needed) return;
  source->spool = tuplestore_begin_heap(false, false, work_mem);
  Receiver receiver = NewReceiver(source, MeasureRow);
  receiver.digits = palloc0(batch->column_count * sizeof(Digits));
  RunQuery(&receiver);
  for (int i = 0; i < batch->column_count; ++i) {
    BatchColumn* column = &batch->columns[i];
    if (!NeedsMeasuring(column)) continue;
    const Digits* digits = &receiver.digits[i];
    if (AwaitsScale(column)) {
      const int scale = ScaleFor(digits);
      const bool is_narrow = !is_for_copy && digits->whole + scale <= MAX_NARROW_DIGITS;
      column->stored =
          GPUAGG_NUMERIC_TYPE(is_narrow ? MAX_NARROW_DIGITS : MAX_NUMERIC_DIGITS, scale);
      if (!is_for_copy || DeclaredWidth(column->type, column->typmod) >= 0) continue;
    }
    column->has_other_scales =
        digits->has_mixed_scales ||
        (digits->has_value && digits->shown_scale != GPUAGG_TYPE_SCALE(column->stored));
    if (column->has_other_scales && column->scales == NULL) KeepScales(batch, column);
  }
}

static void Flush(const Receiver* receiver) {
  Handles* handles = receiver->source->handles;
  ViewBatch(receiver->source->batch, &handles->batch);
  if (handles->put != NULL) {
    CheckRemote(receiver->remote, AWAIT(gpuagg_put_write(handles->put, handles->batch)));
  } else {
    CheckQuery(receiver->remote, AWAIT(gpuagg_scan_write(handles->scan, handles->batch)), NULL);
  }
  ClearBatch(receiver->source->batch);
}

static bool SendRow(TupleTableSlot* slot, DestReceiver* base) {
  Receiver* receiver = (Receiver*)base;
  MemoryContext caller = MemoryContextSwitchTo(receiver->row_memory);
  if (AppendRow(receiver->source->batch, slot)) Flush(receiver);
  ++receiver->row_count;
  MemoryContextSwitchTo(caller);
  MemoryContextReset(receiver->row_memory);
  return true;
}

uint64 SendRows(Source* source, const Remote* remote) {
  Receiver receiver = NewReceiver(source, SendRow);
  receiver.remote = remote;
  // An empty batch goes first, so that the server objects to a wrong table or query before the work
  // is done.
  Flush(&receiver);
  if (source->spool == NULL) {
    RunQuery(&receiver);
  } else {
    TupleTableSlot* slot = MakeSingleTupleTableSlot(source->descriptor, &TTSOpsMinimalTuple);
    while (tuplestore_gettupleslot(source->spool, true, false, slot)) {
      CHECK_FOR_INTERRUPTS();
      SendRow(slot, &receiver.base);
    }
    ExecDropSingleTupleTableSlot(slot);
  }
  Flush(&receiver);
  return receiver.row_count;
}
