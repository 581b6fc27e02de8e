#include "postgres.h"

#include "deparse/placeholders.h"

#include "base/options.h"
#include "catalog/pg_type.h"
#include "deparse/fields.h"
#include "deparse/literals.h"
#include "deparse/zones.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

// The most elements that the server takes in an array.
enum { MAX_ARRAY_ELEMENTS = 100000 };

static void pg_attribute_noreturn() RaiseNumericOverflow(Oid table) {
  ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
          errmsg("numeric field overflow: a computed value is not finite, or is past its precision "
                 "or %d digits (%d for a quotient); the option numeric_arithmetic turns that limit "
                 "off",
                 MAX_NUMERIC_DIGITS, MAX_UNCONSTRAINED_DIGITS),
          errhint("%s", TurnOffHint(table, "numeric_arithmetic")));
}

static TimestampTz InstantOf(Kind kind, Datum value) {
  int overflow;
  const TimestampTz instant =
      kind == KIND_DATE ? date2timestamptz_opt_overflow(DatumGetDateADT(value), &overflow)
                        : timestamp2timestamptz_opt_overflow(DatumGetTimestamp(value), &overflow);
  if (overflow < 0) {
    ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("timestamp out of range"));
  }
  return overflow > 0 ? TIMESTAMP_CEILING : instant;
}

static char* AddParameter(FilledSql* filled, char* text, const char* type_name) {
  filled->parameters = lappend(filled->parameters, text);
  return psprintf("$%d::%s", list_length(filled->parameters), type_name);
}

// Marks the SQL as unfit to send, and returns a filling to go on with.
static char* GiveUp(FilledSql* filled, const char* reason) {
  filled->refusal = reason;
  return "NULL";
}

static char* FillWithArray(Oid type, Datum array, bool is_null, FilledSql* filled) {
  const ArrayType* elements = is_null ? NULL : DatumGetArrayTypeP(array);
  if (!is_null && ArrayGetNItems(ARR_NDIM(elements), ARR_DIMS(elements)) > MAX_ARRAY_ELEMENTS) {
    return GiveUp(filled, psprintf("an array has more than %d elements", MAX_ARRAY_ELEMENTS));
  }
  const char* element = KindName(KindOfType(get_base_element_type(type)));
  return AddParameter(filled, is_null ? NULL : ArrayText(array), psprintf("%s[]", element));
}

static char* FillWithField(PlaceholderKind kind, const char* name, FilledSql* filled) {
  const Field* field = FindField(name);
  if (field == NULL || (kind == PLACEHOLDER_TRUNCATED_FIELD && !field->truncates)) {
    return GiveUp(filled, psprintf("the server has no field \"%s\"", name));
  }
  return AddParameter(filled, pstrdup(field->name), "text");
}

// The answer has the shape of the array, and the server knows only plain lists.
static char* FillWithFractions(Datum array, bool is_null, FilledSql* filled) {
  const ArrayType* fractions = is_null ? NULL : DatumGetArrayTypeP(array);
  if (!is_null && (ARR_NDIM(fractions) != 1 || ARR_LBOUND(fractions)[0] != 1)) {
    return GiveUp(filled, "the fractions are not a list that starts at 1");
  }
  return FillWithArray(FLOAT8ARRAYOID, array, is_null, filled);
}

// Gives up, and returns NULL, unless the server has the same zone.
static const char* ZoneName(const PlaceholderSource* source, pg_tz* zone, const char* given,
                            ZoneUse use, FilledSql* filled) {
  TimestampTz load_time = DT_NOBEGIN;
  ListCell* cell;
  foreach (cell, source->copies) load_time = Max(load_time, ((Copy*)lfirst(cell))->load_time);
  const char* name = zone == NULL ? NULL : ServerZoneName(source->remote, zone, use, load_time);
  if (name == NULL) {
    GiveUp(filled,
           psprintf("the server lacks the time zone \"%s\", or has other rules for it", given));
  }
  return name;
}

static char* FillWithZone(const PlaceholderSource* source, const char* given, FilledSql* filled) {
  const char* name = ZoneName(source, FindZone(given), given, ZONE_IN_SQL, filled);
  return AddParameter(filled, name == NULL ? NULL : pstrdup(name), "text");
}

static char* FillWithValue(PlaceholderKind kind, ExprState* expression,
                           const PlaceholderSource* source, FilledSql* filled) {
  const Oid given_type = exprType((Node*)expression->expr);
  const Oid type = kind == PLACEHOLDER_INSTANT ? TIMESTAMPTZOID
                   : kind == PLACEHOLDER_FIRST_DATE || kind == PLACEHOLDER_LAST_DATE ? DATEOID
                                                                                     : given_type;
  const bool is_explained_zone = kind == PLACEHOLDER_ZONE && source->copies == NIL;
  if (IsA(expression->expr, Const) && (KindOfType(type) == KIND_ENUM || is_explained_zone)) {
    const Const* name = (Const*)expression->expr;
    return Literal(type, name->constvalue, name->constisnull, kind != PLACEHOLDER_VALUE);
  }
  bool is_null = true;
  Datum value = source->copies == NIL ? 0 : ExecEvalExpr(expression, source->context, &is_null);
  filled->executor_parameters =
      bms_join(filled->executor_parameters, pull_paramids(expression->expr));
  if (kind == PLACEHOLDER_ARRAY) return FillWithArray(type, value, is_null, filled);
  if (kind == PLACEHOLDER_FRACTIONS) return FillWithFractions(value, is_null, filled);
  const char* type_name = KindName(KindOfType(type));
  if (is_null) return AddParameter(filled, NULL, type_name);
  if (kind == PLACEHOLDER_ZONE) return FillWithZone(source, TextDatumGetCString(value), filled);
  if (kind == PLACEHOLDER_TRUNCATED_FIELD || kind == PLACEHOLDER_EXTRACTED_FIELD) {
    return FillWithField(kind, TextDatumGetCString(value), filled);
  }

  // Only a literal may be longer than the server's numerics, and has a scale of its own.
  if (KindOfType(type) == KIND_NUMERIC) {
    char* literal = Literal(type, value, false, kind == PLACEHOLDER_BOUND);
    if (literal != NULL) return literal;
    if (!source->has_fallback) RaiseNumericOverflow(linitial_oid(source->tables));
    return GiveUp(filled, "a numeric is past the server's range");
  }
  if (kind == PLACEHOLDER_INSTANT)
    value = TimestampTzGetDatum(InstantOf(KindOfType(given_type), value));
  if (kind == PLACEHOLDER_FIRST_DATE)
    value = DateADTGetDatum(DateBeside(DatumGetTimestampTz(value), 1));
  if (kind == PLACEHOLDER_LAST_DATE)
    value = DateADTGetDatum(DateBeside(DatumGetTimestampTz(value), -1));
  char* text = ValueText(type, value, kind != PLACEHOLDER_VALUE);
  if (text == NULL) {
    if (source->has_fallback) return GiveUp(filled, "a timestamp is past the server's range");
    ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
            errmsg("timestamp out of range for gpuagg"),
            errhint("%s", TurnOffHint(linitial_oid(source->tables), "pushdown")));
  }
  return AddParameter(filled, text, type_name);
}

static char* RankArms(Oid type) {
  List* values = EnumValues(type);
  if (values == NIL) return "WHEN NULL THEN 0";
  StringInfo arms = makeStringInfo();
  ListCell* cell;
  foreach (cell, values) {
    appendStringInfo(arms, "%sWHEN %s THEN %d", arms->len > 0 ? " " : "",
                     QuoteText(EnumLabel(lfirst_oid(cell))), foreach_current_index(cell));
  }
  return arms->data;
}

typedef struct Filler {
  const PlaceholderSource* source;
  FilledSql* filled;
  // The SQL for each placeholder, once it has been worked out.
  char** fillings;
} Filler;

static char* Fill(Filler* filler, const char* sql);

static char* FillFrom(const PlaceholderSource* source, const char* sql, FilledSql* filled) {
  Filler filler = {source, filled,
                   (char**)palloc0(list_length(source->placeholders) * sizeof(char*))};
  return Fill(&filler, sql);
}

// What MakeStoredColumn describes.
typedef struct Column {
  // NULL for EXPLAIN.
  const Copy* copy;
  const char* alias;
  const char* name;
} Column;

static Column ReadColumn(const PlaceholderSource* source, List* stored) {
  Column column = {NULL, strVal(lsecond(stored)), strVal(lthird(stored))};
  ListCell* table;
  ListCell* copy;
  forboth (table, source->tables, copy, source->copies) {
    if (lfirst_oid(table) == linitial_oid(linitial(stored))) column.copy = lfirst(copy);
  }
  return column;
}

static bool HasRowScales(const PlaceholderSource* source) {
  ListCell* cell;
  foreach (cell, source->copies) {
    const Copy* copy = lfirst(cell);
    for (int i = 0; i < copy->column_count; ++i) {
      if (copy->columns[i].has_scales) return true;
    }
  }
  return false;
}

static char* ColumnAs(Column column, Kind kind) {
  if (column.copy == NULL) return pstrdup(ColumnSql(column.alias, column.name));
  return CastColumnSql(column.alias, FindCopyColumn(column.copy, column.name), kind);
}

static char* ColumnScale(Column column) {
  if (column.copy == NULL) return psprintf("scale(%s)", ColumnSql(column.alias, column.name));
  const CopyColumn* held = FindCopyColumn(column.copy, column.name);
  if (held->has_scales) return pstrdup(ColumnSql(column.alias, ScaleColumnName(column.name)));
  return psprintf("%d", GPUAGG_TYPE_SCALE(held->type));
}

// SQL for the scale of a minimum or a maximum: the scale whose rows have the same extreme as all.
static char* ExtremeScale(Filler* filler, List* details) {
  const PlaceholderSource* source = filler->source;
  const char* scale = strVal(linitial(details));
  if (!HasRowScales(source)) return Fill(filler, scale);
  const char* function = strVal(lsecond(details));
  const char* argument = strVal(lthird(details));
  const char* filter = strVal(lfourth(details));
  const Column column = ReadColumn(source, llast(details));
  const FilledSql key = FillPlaceholders(scale, source);
  filler->filled->depends_on_rows = true;
  List* scales =
      DistinctIntegers(source->remote, column.copy, column.alias, key.sql, "true", key.parameters);
  StringInfo arms = makeStringInfo();
  ListCell* cell;
  foreach (cell, scales) {
    appendStringInfo(arms, "WHEN %s(CASE WHEN %s = %d THEN %s END)%s THEN %d ", function, scale,
                     lfirst_int(cell), argument, filter, lfirst_int(cell));
  }
  if (arms->len == 0) return "0";
  return Fill(filler, psprintf("CASE %s(%s)%s %sEND", function, argument, filter, arms->data));
}

static char* Rounded(const PlaceholderSource* source, const char* number, int scale) {
  if (scale > MAX_NUMERIC_DIGITS) RaiseNumericOverflow(linitial_oid(source->tables));
  return psprintf("round(%s, %d)", number, scale);
}

// SQL for a number at the scale that its column shows. If that differs by row, it is a CASE over
// the scales, since the server keeps the scale of each arm wherever a scale matters.
static char* Rescaled(Filler* filler, List* details) {
  const PlaceholderSource* source = filler->source;
  const Column column = ReadColumn(source, linitial(details));
  const int declared_scale = intVal(lsecond(details));
  char* number = Fill(filler, strVal(lthird(details)));
  if (column.copy == NULL) return number;
  filler->filled->depends_on_rows = true;
  const CopyColumn* held = FindCopyColumn(column.copy, column.name);
  if (declared_scale > GPUAGG_TYPE_SCALE(held->type)) {
    return Rounded(source, number, declared_scale);
  }
  if (declared_scale >= 0 || !held->has_scales) return number;
  const char* has_value = psprintf("%s IS NOT NULL", ColumnSql(column.alias, column.name));
  List* scales = DistinctIntegers(source->remote, column.copy, column.alias, ColumnScale(column),
                                  has_value, NIL);
  if (scales == NIL) return number;
  StringInfo arms = makeStringInfo();
  ListCell* cell;
  foreach (cell, scales) {
    appendStringInfo(arms, "WHEN %d THEN %s ", lfirst_int(cell),
                     Rounded(source, number, lfirst_int(cell)));
  }
  return psprintf("CASE %s %sEND", Fill(filler, strVal(lfourth(details))), arms->data);
}

static char* FillSubquery(const Filler* filler, List* details) {
  PlaceholderSource inner = *filler->source;
  inner.placeholders = lsecond(details);
  inner.expressions = NIL;
  ListCell* cell;
  foreach (cell, (List*)lthird(details)) {
    inner.expressions =
        lappend(inner.expressions, list_nth(filler->source->expressions, lfirst_int(cell)));
  }
  return FillFrom(&inner, strVal(linitial(details)), filler->filled);
}

static char* FillPlaceholder(Filler* filler, List* placeholder) {
  const PlaceholderSource* source = filler->source;
  const PlaceholderKind kind = intVal(linitial(placeholder));
  void* detail = lsecond(placeholder);
  switch (kind) {
    case PLACEHOLDER_RANKS:
      return RankArms(linitial_oid(detail));
    case PLACEHOLDER_SCALE:
      return ColumnScale(ReadColumn(source, detail));
    case PLACEHOLDER_GROUP_SCALE:
      return Fill(filler, strVal(HasRowScales(source) ? lsecond(detail) : linitial(detail)));
    case PLACEHOLDER_EXTREME_SCALE:
      return ExtremeScale(filler, detail);
    case PLACEHOLDER_RESCALED:
      return Rescaled(filler, detail);
    case PLACEHOLDER_COLUMN:
      return ColumnAs(ReadColumn(source, linitial(detail)), intVal(lsecond(detail)));
    case PLACEHOLDER_SUBQUERY:
      return FillSubquery(filler, detail);
    default:
      return FillWithValue(kind, list_nth(source->expressions, intVal(detail)), source,
                           filler->filled);
  }
}

static char* Fill(Filler* filler, const char* sql) {
  char** fillings = filler->fillings;
  StringInfo out = makeStringInfo();
  // A doubled quote closes and opens again.
  char open_quote = '\0';
  while (*sql != '\0') {
    if (*sql == '$' && open_quote == '\0') {
      char* end;
      const long index = strtol(sql + 1, &end, 10) - 1;
      if (fillings[index] == NULL) {
        fillings[index] = FillPlaceholder(filler, list_nth(filler->source->placeholders, index));
      }
      appendStringInfoString(out, fillings[index]);
      sql = end;
      continue;
    }
    if (*sql == open_quote) {
      open_quote = '\0';
    } else if (open_quote == '\0' && (*sql == '\'' || *sql == '"')) {
      open_quote = *sql;
    }
    appendStringInfoChar(out, *sql++);
  }
  return out->data;
}

FilledSql FillPlaceholders(const char* sql, const PlaceholderSource* source) {
  FilledSql filled = {0};
  char* text = FillFrom(source, sql, &filled);
  filled.sql = text;
  if (source->uses_session_zone && source->copies != NIL) {
    filled.zone = ZoneName(source, session_timezone, pg_get_timezone_name(session_timezone),
                           ZONE_OF_REQUEST, &filled);
  }
  return filled;
}
