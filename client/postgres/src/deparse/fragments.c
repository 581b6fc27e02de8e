#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "deparse/translate.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"

void* Refuse(Translator* translator, const char* format, ...) {
  StringInfo reason = makeStringInfo();
  for (int needed = 1; needed > 0;) {
    enlargeStringInfo(reason, needed);
    va_list args;
    va_start(args, format);
    needed = appendStringInfoVA(reason, format, args);
    va_end(args);
  }
  translator->refusal = reason->data;
  return NULL;
}

enum { WIDE_REGISTERS = 2, OWN_SCALE_REGISTERS = 5 };

int RegistersOf(const Fragment* fragment) {
  if (fragment->kind != KIND_NUMERIC) return 1;
  return fragment->scale.is_own ? OWN_SCALE_REGISTERS : WIDE_REGISTERS;
}

Fragment* Combine(Oid type, const char* sql, List* operands) {
  Fragment* whole = palloc(sizeof(Fragment));
  *whole = (Fragment){.sql = sql,
                      .kind = KindOfType(type),
                      .type = type,
                      .scale = FixedScale(0),
                      .padded_length = -1,
                      .registers = 1};
  int held = 0;
  ListCell* cell;
  foreach (cell, operands) {
    const Fragment* operand = lfirst(cell);
    if (operand->text_column != NO_COLUMN && operand->text_column != whole->text_column) {
      whole->text_column = whole->text_column == NO_COLUMN ? operand->text_column : OTHER_COLUMNS;
    }
    whole->may_raise |= operand->may_raise;
    const int own = RegistersOf(operand);
    whole->registers = Max(whole->registers, Max(operand->registers, own) + held);
    if (foreach_current_index(cell) < 2) held += own;
  }
  return whole;
}

Fragment* MayRaise(Fragment* fragment) {
  fragment->may_raise = true;
  return fragment;
}

bool MayOverflow(Translator* translator) {
  if (translator->keeps_arithmetic_local) {
    return Refuse(translator, "the option numeric_arithmetic is off") != NULL;
  }
  translator->has_arithmetic = true;
  return true;
}

bool MayBeRefused(Translator* translator) {
  if (translator->is_fallback) return Refuse(translator, "this is the fallback") != NULL;
  translator->needs_fallback = true;
  return true;
}

Fragment* Arithmetic(Translator* translator, Fragment* fragment, Scale scale) {
  if (!MayOverflow(translator)) return NULL;
  fragment->scale = scale;
  return MayRaise(fragment);
}

char* JoinStrings(List* strings, const char* separator) {
  StringInfo out = makeStringInfo();
  ListCell* cell;
  foreach (cell, strings) {
    if (foreach_current_index(cell) > 0) appendStringInfoString(out, separator);
    appendStringInfoString(out, lfirst(cell));
  }
  return out->data;
}

char* JoinFragments(List* fragments, const char* separator) {
  List* strings = NIL;
  ListCell* cell;
  foreach (cell, fragments) strings = lappend(strings, (char*)((Fragment*)lfirst(cell))->sql);
  return JoinStrings(strings, separator);
}

Scale FixedScale(int places) { return (Scale){.places = places, .sql = psprintf("%d", places)}; }

Scale OwnScale(void) { return (Scale){.places = -1, .sql = "", .is_own = true}; }

Scale SumOfScales(Scale a, Scale b) {
  if (a.is_own || b.is_own) return OwnScale();
  if (a.places >= 0 && b.places >= 0) return FixedScale(a.places + b.places);
  return (Scale){-1, psprintf("(%s + %s)", a.sql, b.sql), Max(a.variation, b.variation)};
}

Scale GreaterScale(Scale a, Scale b) {
  if (a.is_own || b.is_own) return OwnScale();
  if (a.places >= 0 && b.places >= 0) return FixedScale(Max(a.places, b.places));
  if (a.places == 0 || b.places == 0 || strcmp(a.sql, b.sql) == 0) {
    return (Scale){-1, a.places == 0 ? b.sql : a.sql, Max(a.variation, b.variation)};
  }
  return (Scale){-1, psprintf("CASE WHEN %s > %s THEN %s ELSE %s END", a.sql, b.sql, a.sql, b.sql),
                 Max(a.variation, b.variation)};
}

Scale GroupScale(Translator* translator, Scale of_rows, const char* aggregate) {
  if (of_rows.variation == NEVER_VARIES) return of_rows;
  if (of_rows.variation == VARIES) return (Scale){-1, aggregate};
  List* texts = list_make2(makeString(pstrdup(of_rows.sql)), makeString(pstrdup(aggregate)));
  return (Scale){-1, AddPlaceholder(translator, PLACEHOLDER_GROUP_SCALE, texts),
                 .column = of_rows.column};
}

Fragment* WithShownScale(Translator* translator, const Fragment* number) {
  Fragment* result = palloc(sizeof(Fragment));
  *result = *number;
  const Scale scale = number->scale;
  if (scale.column != NULL) {
    List* details = list_make4(StoredColumn(translator, scale.column), makeInteger(scale.places),
                               makeString(pstrdup(number->sql)), makeString(pstrdup(scale.sql)));
    result->sql = AddPlaceholder(translator, PLACEHOLDER_RESCALED, details);
    if (scale.places < 0) result->registers += OWN_SCALE_REGISTERS + WIDE_REGISTERS;
  }
  result->scale = scale.places < 0 ? OwnScale() : FixedScale(scale.places);
  return result;
}

static int FindOrAppend(List** list, void* node) {
  ListCell* cell;
  foreach (cell, *list) {
    if (equal(lfirst(cell), node)) return foreach_current_index(cell);
  }
  // An earlier stage of the plan may share the list.
  *list = lappend(list_copy(*list), node);
  return list_length(*list) - 1;
}

char* AddPlaceholder(Translator* translator, PlaceholderKind kind, void* detail) {
  return psprintf("$%d",
                  FindOrAppend(&translator->placeholders, MakePlaceholder(kind, detail)) + 1);
}

int AddPlaceholderExpression(Translator* translator, Expr* value) {
  return FindOrAppend(&translator->placeholder_expressions, value);
}

char* AddValuePlaceholder(Translator* translator, PlaceholderKind kind, Expr* value) {
  // `$1 = '' OR day = $1::date` must not fail on an empty string.
  if (translator->guards != NIL && !IsA(value, Param) && !IsA(value, Const)) {
    CaseWhen* arm = makeNode(CaseWhen);
    arm->expr = make_ands_explicit(list_copy(translator->guards));
    arm->result = value;
    CaseExpr* guarded = makeNode(CaseExpr);
    guarded->casetype = exprType((Node*)value);
    guarded->casecollid = exprCollation((Node*)value);
    guarded->args = list_make1(arm);
    guarded->defresult = (Expr*)makeNullConst(guarded->casetype, -1, guarded->casecollid);
    value = (Expr*)guarded;
  }
  return AddPlaceholder(translator, kind, makeInteger(AddPlaceholderExpression(translator, value)));
}

static bool IsCollated(const Fragment* fragment) {
  return fragment->kind == KIND_TEXT || fragment->kind == KIND_BPCHAR;
}

const char* EqualitySql(Translator* translator, const Fragment* fragment, Oid collation) {
  if (fragment->kind == KIND_OPAQUE) {
    return Refuse(translator, "type %s is carried as opaque text", format_type_be(fragment->type));
  }
  if (IsCollated(fragment) && !OidIsValid(collation)) {
    return Refuse(translator, "text has no collation");
  }
  if (IsCollated(fragment) && !get_collation_isdeterministic(collation)) {
    return Refuse(translator, "collation \"%s\" is not deterministic",
                  get_collation_name(collation));
  }
  return fragment->float_sql != NULL ? fragment->float_sql : fragment->sql;
}

const char* OrderSql(Translator* translator, const Fragment* fragment, Oid collation) {
  const char* sql = EqualitySql(translator, fragment, collation);
  if (sql == NULL) return NULL;
  if (fragment->kind == KIND_ENUM) {
    return psprintf("CASE %s %s END", sql,
                    AddPlaceholder(translator, PLACEHOLDER_RANKS, list_make1_oid(fragment->type)));
  }
  if (!IsCollated(fragment)) return sql;
  if (!lc_collate_is_c(collation)) {
    return Refuse(translator, "collation \"%s\" does not sort as \"C\"",
                  get_collation_name(collation));
  }
  if (GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII) {
    return Refuse(translator, "encoding %s does not sort as UTF8", GetDatabaseEncodingName());
  }
  return sql;
}
