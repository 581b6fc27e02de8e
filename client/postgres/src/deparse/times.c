// Functions and arithmetic of dates, timestamps, times of day and intervals.

#include "postgres.h"

#include "catalog/pg_type.h"
#include "deparse/fields.h"
#include "deparse/literals.h"
#include "deparse/translate.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/regproc.h"

bool UseSessionZone(Translator* translator) {
  // The server's rules for the zone may not be PostgreSQL's.
  if (!MayBeRefused(translator)) return false;
  translator->uses_session_zone = true;
  return true;
}

static void* RefuseCall(Translator* translator, const FuncExpr* call) {
  return Refuse(translator, "the server has no function %s, or not for these arguments",
                format_procedure(call->funcid));
}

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

// Translates a field, a zone, a format or a length, which the server needs to know before it reads
// a row. Whether it accepts that is known only when the plan runs.
static Fragment* TranslateSetting(Translator* translator, Expr* setting, PlaceholderKind kind) {
  if (!IsRowFree(setting)) return Refuse(translator, "a field, zone or format differs by row");
  Fragment* value = MayBeRefused(translator) ? TranslateValue(translator, setting, kind) : NULL;
  if (value != NULL) value->may_raise |= !IsA(setting, Const);
  return value;
}

// Translates the time that a function takes apart, which for a timestamptz is in the session's
// zone.
static Fragment* TranslateLocalTime(Translator* translator, Expr* time) {
  const Kind kind = KindOf(time);
  if (kind == KIND_TIMESTAMPTZ && !UseSessionZone(translator)) return NULL;
  if (!IsTimeKind(kind) && !MayBeRefused(translator)) return NULL;
  return Translate(translator, time);
}

// Returns NULL if an operand has been refused.
static Fragment* Call(const FuncExpr* call, const char* name, List* operands) {
  if (list_member_ptr(operands, NULL)) return NULL;
  return Combine(call->funcresulttype, psprintf("%s(%s)", name, JoinFragments(operands, ", ")),
                 operands);
}

static Fragment* TranslateTruncation(Translator* translator, FuncExpr* call) {
  Expr* given = linitial(call->args);
  const Field* known = ConstantField(given);
  if (IsA(given, Const) && (known == NULL || !known->truncates))
    return RefuseCall(translator, call);
  Fragment* field = known != NULL
                        ? Combine(TEXTOID, QuoteText(known->name), NIL)
                        : TranslateSetting(translator, given, PLACEHOLDER_TRUNCATED_FIELD);
  if (list_length(call->args) == 2) {
    return Call(call, "date_trunc",
                list_make2(field, TranslateLocalTime(translator, lsecond(call->args))));
  }
  Fragment* time = Translate(translator, lsecond(call->args));
  Fragment* zone = TranslateSetting(translator, lthird(call->args), PLACEHOLDER_ZONE);
  return Call(call, "date_trunc", list_make3(field, time, zone));
}

static Fragment* TranslateExtract(Translator* translator, FuncExpr* call) {
  const bool is_numeric = call->funcresulttype == NUMERICOID;
  Expr* argument = lsecond(call->args);
  if (!is_numeric && !IsA(linitial(call->args), Const)) {
    Fragment* field =
        TranslateSetting(translator, linitial(call->args), PLACEHOLDER_EXTRACTED_FIELD);
    return Call(call, "date_part", list_make2(field, TranslateLocalTime(translator, argument)));
  }
  const Field* field = ConstantField(linitial(call->args));
  const Kind kind = KindOf(argument);
  if (field == NULL || (field->is_in_day && kind == KIND_DATE)) {
    return Refuse(translator, "the server has no such field of a date");
  }
  Fragment* time = kind == KIND_TIMESTAMPTZ && field->token == DTK_EPOCH
                       ? Translate(translator, argument)
                       : TranslateLocalTime(translator, argument);
  if (time == NULL) return NULL;
  const char* sql = psprintf("extract(%s FROM %s)", field->name, time->sql);
  const char* float_sql = is_numeric ? psprintf("%s::float8", sql)
                                     : psprintf("date_part('%s', %s)", field->name, time->sql);
  const bool may_be_infinite = field->only_grows && IsTimeKind(kind);
  if (may_be_infinite) {
    float_sql = psprintf(
        "CASE %s WHEN 'infinity' THEN 'Infinity'::float8 WHEN '-infinity' THEN '-Infinity'::float8 "
        "ELSE %s END",
        time->sql, float_sql);
  }
  Fragment* result = Combine(call->funcresulttype, is_numeric ? sql : float_sql, list_make1(time));
  result->registers += 4;
  // A time and an interval lack some fields.
  result->may_raise |= !IsTimeKind(kind);
  if (!is_numeric) return result;
  result->scale = FixedScale(kind == KIND_DATE ? 0 : field->scale);
  if (!may_be_infinite) return result;
  if (result->scale.places == 0) result->float_sql = float_sql;
  return Arithmetic(translator, result, result->scale);
}

static Fragment* TranslateAtTimeZone(Translator* translator, FuncExpr* call) {
  Expr* given = linitial(call->args);
  const PlaceholderKind kind = KindOf(given) == KIND_TEXT ? PLACEHOLDER_ZONE : PLACEHOLDER_VALUE;
  Fragment* time = Translate(translator, lsecond(call->args));
  Fragment* zone = time == NULL ? NULL : TranslateSetting(translator, given, kind);
  if (zone == NULL) return NULL;
  return Combine(call->funcresulttype, psprintf("(%s AT TIME ZONE %s)", time->sql, zone->sql),
                 list_make2(time, zone));
}

static Fragment* TranslateBin(Translator* translator, FuncExpr* call) {
  Fragment* length = TranslateSetting(translator, linitial(call->args), PLACEHOLDER_VALUE);
  Fragment* time = Translate(translator, lsecond(call->args));
  Fragment* origin = Translate(translator, lthird(call->args));
  Fragment* bin = Call(call, "date_bin", list_make3(length, time, origin));
  return bin == NULL ? NULL : MayRaise(bin);
}

static Fragment* TranslateToChar(Translator* translator, FuncExpr* call) {
  if (!IsTimeKind(KindOf(linitial(call->args)))) return RefuseCall(translator, call);
  Fragment* time = TranslateLocalTime(translator, linitial(call->args));
  Fragment* format = TranslateSetting(translator, lsecond(call->args), PLACEHOLDER_VALUE);
  return Call(call, "to_char", list_make2(time, format));
}

static Fragment* TranslateAge(Translator* translator, FuncExpr* call) {
  Fragment* end = TranslateLocalTime(translator, linitial(call->args));
  Fragment* start = MayBeRefused(translator) ? Translate(translator, lsecond(call->args)) : NULL;
  Fragment* age = Call(call, "age", list_make2(end, start));
  return age == NULL ? NULL : MayRaise(age);
}

static Fragment* TranslateTimeCast(Translator* translator, FuncExpr* call) {
  const Kind to = KindOfType(call->funcresulttype);
  if (to == KIND_TIMESTAMPTZ && !UseSessionZone(translator)) return NULL;
  Fragment* time = TranslateLocalTime(translator, linitial(call->args));
  if (time == NULL) return NULL;
  return Combine(call->funcresulttype, psprintf("%s::%s", time->sql, KindName(to)),
                 list_make1(time));
}

static const struct {
  const char* name;
  int least_arguments;
  int most_arguments;
  Fragment* (*translate)(Translator* translator, FuncExpr* call);
} kTimeFunctions[] = {
    {"date_trunc", 2, 3, TranslateTruncation},
    {"extract", 2, 2, TranslateExtract},
    {"date_part", 2, 2, TranslateExtract},
    {"timezone", 2, 2, TranslateAtTimeZone},
    {"date_bin", 3, 3, TranslateBin},
    {"to_char", 2, 2, TranslateToChar},
    {"age", 2, 2, TranslateAge},
    {"date", 1, 1, TranslateTimeCast},
    {"timestamp", 1, 1, TranslateTimeCast},
    {"timestamptz", 1, 1, TranslateTimeCast},
    {"time", 1, 1, TranslateTimeCast},
    {"interval", 1, 1, TranslateTimeCast},
};

Fragment* TranslateTimeFunction(Translator* translator, FuncExpr* call, const char* name) {
  const int count = list_length(call->args);
  // This leaves out time with time zone.
  bool has_known_types = KindOfType(call->funcresulttype) != KIND_OPAQUE;
  ListCell* cell;
  foreach (cell, call->args) has_known_types &= KindOf(lfirst(cell)) != KIND_OPAQUE;
  for (size_t i = 0; has_known_types && i < lengthof(kTimeFunctions); ++i) {
    if (strcmp(kTimeFunctions[i].name, name) == 0 && count >= kTimeFunctions[i].least_arguments &&
        count <= kTimeFunctions[i].most_arguments) {
      return kTimeFunctions[i].translate(translator, call);
    }
  }
  return RefuseCall(translator, call);
}

Fragment* TranslateTimeArithmetic(Translator* translator, const char* name, List* args, Oid type) {
  const Kind left = KindOf(linitial(args));
  const Kind right = KindOf(llast(args));
  if (left == KIND_DATE && (right == KIND_INT4 || right == KIND_DATE)) {
    return TranslateArithmetic(translator, name, args, type);
  }
  const Const* constant = AsConstant(llast(args), INTERVALOID);
  const Interval* shift = constant == NULL ? NULL : DatumGetIntervalP(constant->constvalue);
  // A day and a month are those of the calendar, and so have no fixed length.
  if (KindOfType(type) == KIND_TIMESTAMPTZ &&
      (shift == NULL || shift->month != 0 || shift->day != 0) && !UseSessionZone(translator)) {
    return NULL;
  }
  // The server's intervals have a smaller range, and a device may be unable to scale them.
  return MayBeRefused(translator) ? TranslateArithmetic(translator, name, args, type) : NULL;
}
