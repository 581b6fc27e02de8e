// Functions and arithmetic of dates and timestamps.

#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "base/options.h"
#include "catalog/pg_type.h"
#include "deparse/fields.h"
#include "deparse/literals.h"
#include "deparse/translate.h"
#include "deparse/zones.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#define SESSION_ZONE ""
// Keeps the sum of a shift and any timestamp from overflowing.
#define MAX_SHIFT_DAYS 100000

enum { MAX_ZONE_STEPS = 24 };

// Returns the expression if it is a non-null constant of that type, and otherwise NULL.
static const Const* AsConstant(const Expr* expression, Oid type) {
  const Const* constant = (Const*)expression;
  return IsA(expression, Const) && constant->consttype == type && !constant->constisnull ? constant
                                                                                         : NULL;
}

static const Field* ConstantField(const Expr* expression) {
  const Const* constant = AsConstant(expression, TEXTOID);
  return constant == NULL ? NULL : FindField(TextDatumGetCString(constant->constvalue));
}

static const char* ZoneName(const Expr* expression) {
  const Const* constant = AsConstant(expression, TEXTOID);
  if (constant == NULL) return NULL;
  const char* name = TextDatumGetCString(constant->constvalue);
  return name[0] != '\0' && FindZone(name) != NULL ? name : NULL;
}

static const Interval* AsInterval(const Expr* expression) {
  const Const* constant = AsConstant(expression, INTERVALOID);
  return constant == NULL ? NULL : DatumGetIntervalP(constant->constvalue);
}

static List* AddStep(List* steps, ZoneStep step, const char* argument) {
  return lappend(steps, MakeZoneStep(step, argument));
}

static List* CastSteps(Kind from, Kind to) {
  List* steps = from == KIND_TIMESTAMPTZ ? AddStep(NIL, STEP_TO_LOCAL, SESSION_ZONE) : NIL;
  if (to == KIND_TIMESTAMPTZ) return AddStep(steps, STEP_TO_UTC, SESSION_ZONE);
  return to == KIND_DATE ? AddStep(steps, STEP_TRUNCATE, "day") : AddStep(steps, STEP_ADD, "0");
}

// Returns the ZoneSteps that a call applies to its argument `*time`, or NIL if it is not made of
// such steps.
static List* FunctionSteps(const FuncExpr* call, Expr** time) {
  const char* name = get_func_name(call->funcid);
  const Kind to = KindOfType(call->funcresulttype);
  const int count = list_length(call->args);
  if (call->funcid >= FirstGenbkiObjectId || !IsTimeKind(to) || count == 0) return NIL;
  *time = list_nth(call->args, count > 1);
  const Kind from = KindOf(*time);
  if (!IsTimeKind(from)) return NIL;
  if (count == 1) return strcmp(name, KindName(to)) == 0 ? CastSteps(from, to) : NIL;
  if (strcmp(name, "timezone") == 0) {
    const char* zone = ZoneName(linitial(call->args));
    if (zone == NULL) return NIL;
    return AddStep(NIL, from == KIND_TIMESTAMPTZ ? STEP_TO_LOCAL : STEP_TO_UTC, zone);
  }
  const Field* field = strcmp(name, "date_trunc") == 0 ? ConstantField(linitial(call->args)) : NULL;
  if (field == NULL || !field->truncates) return NIL;
  if (from == KIND_TIMESTAMP) return AddStep(NIL, STEP_TRUNCATE, field->name);
  const char* zone = count == 3 ? ZoneName(lthird(call->args)) : SESSION_ZONE;
  if (zone == NULL) return NIL;
  // The repeated hour of an autumn night stays two hours, but the start of a day is looked up.
  return list_make3(MakeZoneStep(STEP_TO_LOCAL, zone), MakeZoneStep(STEP_TRUNCATE, field->name),
                    MakeZoneStep(field->is_in_day ? STEP_UNDO_OFFSET : STEP_TO_UTC, zone));
}

// Like FunctionSteps, for a time plus or minus an interval. It gives NIL for months, since adding
// those does not keep times in order.
static List* ShiftSteps(const char* name, List* args) {
  const Interval* interval = AsInterval(llast(args));
  if (interval == NULL || !IsTimeKind(KindOf(linitial(args))) || interval->month != 0 ||
      fabs((double)interval->day) + fabs((double)interval->time / USECS_PER_DAY) > MAX_SHIFT_DAYS) {
    return NIL;
  }
  const int64 sign = name[0] == '-' ? -1 : 1;
  List* steps =
      AddStep(NIL, STEP_ADD, psprintf(INT64_FORMAT, sign * interval->day * USECS_PER_DAY));
  if (interval->day != 0 && KindOf(linitial(args)) == KIND_TIMESTAMPTZ) {
    steps =
        AddStep(lcons(MakeZoneStep(STEP_TO_LOCAL, SESSION_ZONE), steps), STEP_TO_UTC, SESSION_ZONE);
  }
  return AddStep(steps, STEP_ADD, psprintf(INT64_FORMAT, sign * interval->time));
}

// The steps applied to `time`, which must itself be some steps from a column.
static Fragment* TranslateZoned(Translator* translator, Expr* time, List* steps, Oid type) {
  for (time = WithoutRelabel(time); !IsA(time, Var); time = WithoutRelabel(time)) {
    List* earlier = NIL;
    if (IsA(time, FuncExpr)) {
      earlier = FunctionSteps((FuncExpr*)time, &time);
    } else if (IsA(time, OpExpr) && ((OpExpr*)time)->opno < FirstGenbkiObjectId) {
      const OpExpr* shift = (OpExpr*)time;
      earlier = ShiftSteps(get_opname(shift->opno), shift->args);
      time = linitial(shift->args);
    }
    if (earlier == NIL || list_length(steps) > MAX_ZONE_STEPS) {
      return Refuse(translator, "a time zone is applied to more than a column");
    }
    steps = list_concat(earlier, steps);
  }
  Fragment* column = Translate(translator, time);
  if (column == NULL) return NULL;
  const FromItem* item = FindFromItem(translator, (Var*)time);
  if (item->alias[0] != '\0') return Refuse(translator, "a time zone is applied after a join");
  List* zoned = MakeZonedExpression(RemoteColumnName(item->table, ((Var*)time)->varattno),
                                    column->kind, KindOfType(type), steps);
  Fragment* result =
      Combine(type, AddPlaceholder(translator, PLACEHOLDER_ZONED, zoned), list_make1(column));
  result->registers += 6;
  return result;
}

Fragment* TranslateAsInstant(Translator* translator, Expr* time) {
  Fragment* instant =
      TranslateZoned(translator, time, CastSteps(KindOf(time), KIND_TIMESTAMPTZ), TIMESTAMPTZOID);
  if (instant == NULL || KindOf(time) != KIND_DATE) return instant;
  // A date that no timestamp reaches may still be compared with one.
  const Fragment* date = Translate(translator, time);
  if (date == NULL) return NULL;
  const char* ceiling = TimestampLiteral(TIMESTAMP_CEILING);
  instant->sql = psprintf("CASE WHEN %s > %s AND %s < 'infinity' THEN %s ELSE %s END", date->sql,
                          ceiling, date->sql, ceiling, instant->sql);
  return instant;
}

static Fragment* TranslateExtract(Translator* translator, FuncExpr* call) {
  const Field* field = ConstantField(linitial(call->args));
  Expr* argument = lsecond(call->args);
  const Kind kind = KindOf(argument);
  if (field == NULL || (field->is_in_day && kind == KIND_DATE)) {
    return Refuse(translator, "the server has no such field of a date");
  }
  Fragment* time =
      kind == KIND_TIMESTAMPTZ && field->token != DTK_EPOCH
          ? TranslateZoned(translator, argument, CastSteps(kind, KIND_TIMESTAMP), TIMESTAMPOID)
          : Translate(translator, argument);
  if (time == NULL) return NULL;
  const char* sql = psprintf("extract(%s FROM %s)", field->name, time->sql);
  const bool is_numeric = call->funcresulttype == NUMERICOID;
  const char* float_sql = is_numeric ? psprintf("%s::float8", sql)
                                     : psprintf("date_part('%s', %s)", field->name, time->sql);
  if (field->only_grows) {
    // A zone keeps infinity as it is, and its SQL is long.
    const Expr* plain = WithoutRelabel(argument);
    const char* tested =
        IsA(plain, Var) ? TranslateColumn(translator, (Var*)plain)->sql : time->sql;
    float_sql = psprintf(
        "CASE %s WHEN 'infinity' THEN 'Infinity'::float8 WHEN '-infinity' THEN '-Infinity'::float8 "
        "ELSE %s END",
        tested, float_sql);
  }
  Fragment* result = Combine(call->funcresulttype, is_numeric ? sql : float_sql, list_make1(time));
  result->registers += 4;
  if (!is_numeric) return result;
  result->scale = FixedScale(kind == KIND_DATE ? 0 : field->scale);
  if (!field->only_grows) return result;
  if (result->scale.places == 0) result->float_sql = float_sql;
  return Arithmetic(translator, result, result->scale);
}

// For date_trunc or date_part of a timestamp, with a field that is known only when the plan runs.
static Fragment* TranslateWithLateField(Translator* translator, FuncExpr* call, const char* name,
                                        PlaceholderKind kind) {
  Fragment* time = MayBeRefused(translator) ? Translate(translator, lsecond(call->args)) : NULL;
  if (time == NULL) return NULL;
  const char* field = AddValuePlaceholder(translator, kind, linitial(call->args));
  const char* sql = psprintf("%s(%s, %s)", name, field, time->sql);
  return MayRaise(Combine(call->funcresulttype, sql, list_make1(time)));
}

Fragment* TranslateTimeFunction(Translator* translator, FuncExpr* call, const char* name) {
  Expr* first = linitial(call->args);
  if (!IsA(first, Const) && IsRowFree(first) && KindOf(llast(call->args)) == KIND_TIMESTAMP) {
    if (strcmp(name, "date_trunc") == 0) {
      return TranslateWithLateField(translator, call, name, PLACEHOLDER_TRUNCATED_FIELD);
    }
    if (strcmp(name, "date_part") == 0) {
      return TranslateWithLateField(translator, call, name, PLACEHOLDER_EXTRACTED_FIELD);
    }
  }
  if (strcmp(name, "extract") == 0 || strcmp(name, "date_part") == 0) {
    return TranslateExtract(translator, call);
  }
  Expr* argument;
  List* steps = FunctionSteps(call, &argument);
  if (steps == NIL) {
    return Refuse(translator, "the server has no function %s, or not for these arguments",
                  format_procedure(call->funcid));
  }
  const Oid type = call->funcresulttype;
  if (type == TIMESTAMPTZOID || KindOf(argument) == KIND_TIMESTAMPTZ) {
    return TranslateZoned(translator, argument, steps, type);
  }
  Fragment* time = Translate(translator, argument);
  if (time == NULL) return NULL;
  const char* sql =
      list_length(call->args) == 1
          ? psprintf("%s::%s", time->sql, name)
          : psprintf("date_trunc('%s', %s)", ConstantField(linitial(call->args))->name, time->sql);
  return Combine(type, sql, list_make1(time));
}

Fragment* TranslateTimeArithmetic(Translator* translator, const char* name, List* args, Oid type) {
  const Kind left = KindOf(linitial(args));
  const Kind right = KindOf(lsecond(args));
  if (left == KIND_DATE && (right == KIND_INT4 || right == KIND_DATE)) {
    return TranslateArithmetic(translator, name, args, type);
  }
  const Interval* interval = AsInterval(lsecond(args));
  if (interval == NULL) return Refuse(translator, "the server's only intervals are constants");
  if (left == KIND_TIMESTAMPTZ && (interval->month != 0 || interval->day != 0)) {
    List* steps = ShiftSteps(name, args);
    if (steps == NIL) return Refuse(translator, "months are added in a time zone");
    return TranslateZoned(translator, linitial(args), steps, type);
  }
  Fragment* time = Translate(translator, linitial(args));
  if (time == NULL) return NULL;
  return MayRaise(Combine(type, psprintf("(%s %s %s)", time->sql, name, IntervalLiteral(interval)),
                          list_make1(time)));
}
