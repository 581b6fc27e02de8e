// Casts, and the functions of numbers and of text.

#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "deparse/translate.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/regproc.h"

// What a text function needs, to do in PostgreSQL what it does on the server.
enum { NEEDS_UTF8 = 1, NEEDS_ASCII_CASE = 2, NEEDS_EQUAL_BYTES = 4 };

static const struct {
  const char* name;
  // Its longest list of arguments: t is text, and i an integer.
  const char* arguments;
  int needs;
  bool may_raise;
} kTextFunctions[] = {
    {"length", "t", NEEDS_UTF8},
    {"char_length", "t", NEEDS_UTF8},
    {"character_length", "t", NEEDS_UTF8},
    {"lower", "t", NEEDS_ASCII_CASE},
    {"upper", "t", NEEDS_ASCII_CASE},
    {"btrim", "tt", NEEDS_UTF8},
    {"ltrim", "tt", NEEDS_UTF8},
    {"rtrim", "tt", NEEDS_UTF8},
    {"substring", "tii", NEEDS_UTF8, true},
    {"substr", "tii", NEEDS_UTF8, true},
    {"split_part", "tti", NEEDS_EQUAL_BYTES, true},
    {"left", "ti", NEEDS_UTF8},
    {"right", "ti", NEEDS_UTF8},
    {"replace", "ttt", NEEDS_EQUAL_BYTES},
    {"strpos", "tt", NEEDS_UTF8 | NEEDS_EQUAL_BYTES},
};

static const char* const kRoundings[] = {"floor", "ceil", "ceiling", "round",
                                         "trunc", "sign", NULL};
static const char* const kInexactFunctions[] = {"sqrt", "power", "pow",   "exp",
                                                "ln",   "log",   "log10", NULL};

static Kind ArgumentKind(const FuncExpr* call, int index) {
  return KindOf(list_nth(call->args, index));
}

static void* RefuseFunction(Translator* translator, const FuncExpr* call) {
  return Refuse(translator, "the server has no function %s", format_procedure(call->funcid));
}

void* RefuseInexact(Translator* translator, const char* function) {
  return Refuse(translator, "the last digit of %s could differ", function);
}

static Fragment* Call(const FuncExpr* call, const char* name, List* operands) {
  return Combine(call->funcresulttype, psprintf("%s(%s)", name, JoinFragments(operands, ", ")),
                 operands);
}

static Fragment* CheckText(Translator* translator, Fragment* result, const char* name, int needs,
                           Oid collation) {
  // The server's host works that out, and has limits of its own.
  if (result->text_column == OTHER_COLUMNS && !MayBeRefused(translator)) return NULL;
  if ((needs & NEEDS_UTF8) && GetDatabaseEncoding() != PG_UTF8) {
    return Refuse(translator, "%s counts characters, and the encoding is not UTF8", name);
  }
  if ((needs & NEEDS_ASCII_CASE) && !lc_ctype_is_c(collation)) {
    return Refuse(translator, "%s follows a collation that is not \"C\"", name);
  }
  const Fragment text = {.sql = "", .kind = KIND_TEXT};
  if ((needs & NEEDS_EQUAL_BYTES) && EqualitySql(translator, &text, collation) == NULL) return NULL;
  return result;
}

// The text of a pattern that is a constant, or else NULL.
static const char* KnownPattern(const Expr* pattern) {
  const Const* constant = (Const*)pattern;
  if (!IsA(pattern, Const) || constant->constisnull) return NULL;
  return TextDatumGetCString(constant->constvalue);
}

static bool EndsInEscape(const char* pattern) {
  for (; *pattern != '\0'; ++pattern) {
    if (*pattern == '\\' && *++pattern == '\0') return true;
  }
  return false;
}

Fragment* TranslateLike(Translator* translator, const char* name, List* args, Oid collation) {
  List* operands = TranslateAll(translator, args);
  if (operands == NIL) return NULL;
  const Fragment* text = linitial(operands);
  if (text->kind == KIND_BPCHAR) {
    const Expr* column = WithoutRelabel(linitial(args));
    if (!IsA(column, Var) || translator->is_over_groups ||
        !OidIsValid(FindFromItem(translator, (Var*)column)->table)) {
      return Refuse(translator, "LIKE would not see the padding of char(n)");
    }
    text = TranslateColumn(translator, (Var*)column);
  }
  const char* pattern = KnownPattern(lsecond(args));
  if (pattern != NULL && EndsInEscape(pattern)) {
    return Refuse(translator, "a LIKE pattern ends with its escape character");
  }
  const bool ignores_case = strchr(name, '*') != NULL;
  const char* keyword = ignores_case ? "ILIKE" : "LIKE";
  Fragment* test = Combine(BOOLOID,
                           psprintf("(%s %s%s %s)", text->sql, name[0] == '!' ? "NOT " : "",
                                    keyword, ((Fragment*)lsecond(operands))->sql),
                           operands);
  test->may_raise |= pattern == NULL;
  const bool counts_characters = pattern == NULL || strchr(pattern, '_') != NULL;
  const int needs = NEEDS_EQUAL_BYTES | (ignores_case ? NEEDS_ASCII_CASE : 0) |
                    (counts_characters ? NEEDS_UTF8 : 0);
  return CheckText(translator, test, keyword, needs, collation);
}

static Fragment* TranslateTextFunction(Translator* translator, FuncExpr* call, const char* name) {
  const int count = list_length(call->args);
  if (strcmp(name, "position") == 0) name = "strpos";
  for (size_t i = 0; i < lengthof(kTextFunctions); ++i) {
    const char* arguments = kTextFunctions[i].arguments;
    bool fits = strcmp(kTextFunctions[i].name, name) == 0 && count <= (int)strlen(arguments);
    // Of these, only the lengths take a char(n) as it is, and they leave out its padding.
    for (int j = 1; fits && j < count; ++j) {
      fits = ArgumentKind(call, j) == (arguments[j] == 't' ? KIND_TEXT : KIND_INT4);
    }
    if (!fits) continue;
    List* operands = TranslateAll(translator, call->args);
    if (operands == NIL) return NULL;
    Fragment* result = Call(call, name, operands);
    result->may_raise |= kTextFunctions[i].may_raise;
    return CheckText(translator, result, name, kTextFunctions[i].needs, call->inputcollid);
  }
  return RefuseFunction(translator, call);
}

Fragment* TranslateConcatenation(Translator* translator, List* args) {
  List* operands = TranslateAll(translator, args);
  if (operands == NIL) return NULL;
  Fragment* result = Combine(TEXTOID, psprintf("(%s)", JoinFragments(operands, " || ")), operands);
  return CheckText(translator, result, "||", 0, InvalidOid);
}

// The text of a float, a date or an interval depends on the session's settings.
Fragment* TranslateTextCast(Translator* translator, Expr* operand, Oid type) {
  const Kind from = KindOf(operand);
  if (KindOfType(type) != KIND_TEXT ||
      !(IsIntegerKind(from) || from == KIND_NUMERIC || from == KIND_UUID || from == KIND_TIME)) {
    return Refuse(translator, "the server has no cast from %s to %s",
                  format_type_be(exprType((Node*)operand)), format_type_be(type));
  }
  translator->needs_scale = true;
  Fragment* value = MayBeRefused(translator) ? Translate(translator, operand) : NULL;
  if (value == NULL) return NULL;
  return Combine(type, psprintf("%s::text", value->sql), list_make1(value));
}

static bool ReadIntegerConstant(const Expr* expression, int32* value) {
  const Const* constant = (Const*)expression;
  if (!IsA(expression, Const) || constant->constisnull) return false;
  *value = DatumGetInt32(constant->constvalue);
  return true;
}

static Fragment* TranslateCast(Translator* translator, FuncExpr* call) {
  const Kind from = ArgumentKind(call, 0);
  const Kind to = KindOfType(call->funcresulttype);
  Fragment* value = Translate(translator, linitial(call->args));
  if (value == NULL) return NULL;
  const char* sql = from == KIND_BPCHAR ? value->sql : psprintf("%s::%s", value->sql, KindName(to));
  Fragment* cast = Combine(call->funcresulttype, sql, list_make1(value));
  if (IsFloatKind(from) && to == KIND_NUMERIC) return Arithmetic(translator, cast, OwnScale());
  // The kinds of numbers are in order of range, but for numeric.
  cast->may_raise |= IsNumberKind(to) && to < from && !(from == KIND_NUMERIC && IsFloatKind(to));
  return cast;
}

static Fragment* TranslateNumericCast(Translator* translator, FuncExpr* call) {
  int32 typmod;
  if (!ReadIntegerConstant(lsecond(call->args), &typmod) || typmod < VARHDRSZ ||
      TypmodPrecision(typmod) > MAX_NUMERIC_DIGITS || TypmodScale(typmod) < 0 ||
      TypmodScale(typmod) > TypmodPrecision(typmod)) {
    return Refuse(translator, "the server has no numeric of that precision and scale");
  }
  translator->needs_scale = false;
  Fragment* value = Translate(translator, linitial(call->args));
  if (value == NULL) return NULL;
  const char* sql =
      psprintf("%s::numeric(%d,%d)", value->sql, TypmodPrecision(typmod), TypmodScale(typmod));
  return Arithmetic(translator, Combine(NUMERICOID, sql, list_make1(value)),
                    FixedScale(TypmodScale(typmod)));
}

// For a function whose result is no numeric, and which the server may not have for all values.
static Fragment* TranslateWithFallback(Translator* translator, FuncExpr* call, const char* name) {
  List* operands = MayBeRefused(translator) ? TranslateAll(translator, call->args) : NIL;
  return operands == NIL ? NULL : MayRaise(Call(call, name, operands));
}

static bool IsAnyOf(const char* name, const char* const* names) {
  while (*names != NULL && strcmp(*names, name) != 0) ++names;
  return *names != NULL;
}

static Fragment* TranslateNumberFunction(Translator* translator, FuncExpr* call, const char* name) {
  if (strcmp(name, "mod") == 0) {
    return TranslateArithmetic(translator, "%", call->args, call->funcresulttype);
  }
  if (strcmp(name, "numeric") == 0) return TranslateNumericCast(translator, call);
  if ((strcmp(name, "sqrt") == 0 && call->funcresulttype == FLOAT8OID) ||
      strcmp(name, "to_timestamp") == 0 ||
      (strcmp(name, "width_bucket") == 0 && list_length(call->args) == 4)) {
    return TranslateWithFallback(translator, call, name);
  }
  if (IsAnyOf(name, kInexactFunctions))
    return RefuseInexact(translator, format_procedure(call->funcid));
  const bool is_abs = strcmp(name, "abs") == 0;
  if (!is_abs && !IsAnyOf(name, kRoundings)) return RefuseFunction(translator, call);
  int32 places = 0;
  if (list_length(call->args) == 2 &&
      (!ReadIntegerConstant(lsecond(call->args), &places) || places < -MAX_NUMERIC_DIGITS ||
       places > MAX_NUMERIC_DIGITS)) {
    return Refuse(translator, "%s has places that are not a small constant", name);
  }
  // The others set a scale, whatever their argument's is.
  translator->needs_scale &= is_abs;
  List* operands = TranslateAll(translator, call->args);
  if (operands == NIL) return NULL;
  Fragment* result = Call(call, name, operands);
  if (result->kind != KIND_NUMERIC) return IsFloatKind(result->kind) ? result : MayRaise(result);
  return Arithmetic(translator, result,
                    is_abs ? ((Fragment*)linitial(operands))->scale : FixedScale(Max(places, 0)));
}

Fragment* TranslateFunction(Translator* translator, FuncExpr* call) {
  if (call->funcid >= FirstGenbkiObjectId || call->args == NIL) {
    return RefuseFunction(translator, call);
  }
  const char* name = get_func_name(call->funcid);
  ListCell* cell;
  foreach (cell, call->args) {
    if (IsTemporalKind(KindOf(lfirst(cell)))) {
      return TranslateTimeFunction(translator, call, name);
    }
  }
  const Kind from = ArgumentKind(call, 0);
  const Kind to = KindOfType(call->funcresulttype);
  if (list_length(call->args) == 1 && strcmp(name, KindName(to)) == 0) {
    const bool is_known =
        (IsNumberKind(from) && IsNumberKind(to)) || (from == KIND_BOOL && to == KIND_INT4) ||
        (from == KIND_INT4 && to == KIND_BOOL) || (from == KIND_BPCHAR && to == KIND_TEXT);
    return is_known ? TranslateCast(translator, call) : RefuseFunction(translator, call);
  }
  if (IsNumberKind(from)) return TranslateNumberFunction(translator, call, name);
  if (from == KIND_TEXT || from == KIND_BPCHAR)
    return TranslateTextFunction(translator, call, name);
  return RefuseFunction(translator, call);
}
