// Comparisons, lists and arithmetic.

#include "postgres.h"

#include "access/transam.h"
#include "base/decimal.h"
#include "catalog/pg_type.h"
#include "deparse/translate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

enum {
  // A longer list goes as a parameter, which the limit on SQL text does not count.
  MAX_WRITTEN_ELEMENTS = 100,
  MAX_ELEMENTS = 50000,
  // A float8 holds every whole number of this many digits.
  EXACT_FLOAT_DIGITS = 15,
  // With more places, the server gives a product no fixed scale, which is far slower.
  MAX_PRODUCT_SCALE = 24,
  MAX_ROW_FIELDS = 20,
};

typedef struct Comparison {
  const char* name;
  const char* mirrored;
  bool needs_order;
  // What a timestamptz on the right becomes, if a date is on the left.
  PlaceholderKind date_bound;
} Comparison;

static const Comparison kComparisons[] = {
    {"=", "="},
    {"<>", "<>"},
    {"IS DISTINCT FROM", "IS DISTINCT FROM"},
    {"<", ">", true, PLACEHOLDER_FIRST_DATE},
    {">=", "<=", true, PLACEHOLDER_FIRST_DATE},
    {">", "<", true, PLACEHOLDER_LAST_DATE},
    {"<=", ">=", true, PLACEHOLDER_LAST_DATE},
};

static const Comparison* FindComparison(const char* name) {
  for (size_t i = 0; i < lengthof(kComparisons); ++i) {
    if (strcmp(kComparisons[i].name, name) == 0) return &kComparisons[i];
  }
  return NULL;
}

static bool AreOfOneFamily(Kind a, Kind b) {
  return a == b || (IsIntegerKind(a) && IsIntegerKind(b)) || (IsFloatKind(a) && IsFloatKind(b)) ||
         (IsTimeKind(a) && IsTimeKind(b));
}

static bool DependsOnZone(Kind a, Kind b) {
  return (a == KIND_TIMESTAMPTZ) != (b == KIND_TIMESTAMPTZ);
}

static void* RefuseOperator(Translator* translator, Oid opno) {
  return Refuse(translator, "the server has no operator %s", format_operator(opno));
}

static bool IsExactAsFloat(const Expr* number) {
  if (!IsA(number, Const) || ((Const*)number)->constisnull) return false;
  const Decimal decimal = ReadDecimal(((Const*)number)->constvalue);
  return decimal.is_finite && LeastScale(&decimal) == 0 &&
         WholeDigits(&decimal) <= EXACT_FLOAT_DIGITS;
}

// Refuses a bound that the server cannot compare with `value`. Any bound will do for a numeric of a
// fixed scale, but a quotient needs one that the server can hold.
static bool IsUsableBound(Translator* translator, const Fragment* value, const Expr* bound) {
  if (!value->scale.is_own || !IsA(bound, Const) || ((Const*)bound)->constisnull) return true;
  const Decimal decimal = ReadDecimal(((Const*)bound)->constvalue);
  if (decimal.is_finite &&
      WholeDigits(&decimal) + decimal.shown_scale <= MAX_UNCONSTRAINED_DIGITS) {
    return true;
  }
  return Refuse(translator, "a constant of type numeric is past the server's range") != NULL;
}

// `is_converted` is for a date or a timestamp that is compared with a timestamptz.
static Fragment* TranslateSide(Translator* translator, Expr* side, bool is_converted) {
  if (IsRowFree(side)) {
    return TranslateValue(translator, side, is_converted ? PLACEHOLDER_INSTANT : PLACEHOLDER_BOUND);
  }
  return is_converted && !UseSessionZone(translator) ? NULL : Translate(translator, side);
}

static const char* SideSql(Translator* translator, const Comparison* comparison, Fragment side,
                           bool may_be_float, Oid collation) {
  if (!may_be_float) side.float_sql = NULL;
  return (comparison->needs_order ? OrderSql : EqualitySql)(translator, &side, collation);
}

static Fragment* TranslateComparison(Translator* translator, const Comparison* comparison,
                                     Expr* left, Expr* right, Oid collation) {
  if (IsRowFree(left) && !IsRowFree(right)) {
    return TranslateComparison(translator, FindComparison(comparison->mirrored), right, left,
                               collation);
  }
  const bool is_zoned = DependsOnZone(KindOf(left), KindOf(right));
  // Moving the bound leaves the column plain, so that the server can skip chunks.
  const bool moves_bound =
      is_zoned && KindOf(left) == KIND_DATE && comparison->needs_order && IsRowFree(right);
  Fragment* a =
      TranslateSide(translator, left, is_zoned && !moves_bound && KindOf(left) != KIND_TIMESTAMPTZ);
  if (a == NULL) return NULL;
  Fragment* b =
      moves_bound ? TranslateValue(translator, right, comparison->date_bound)
                  : TranslateSide(translator, right, is_zoned && KindOf(right) != KIND_TIMESTAMPTZ);
  if (b == NULL || !IsUsableBound(translator, a, right)) return NULL;
  const bool as_floats = a->float_sql != NULL && (b->float_sql != NULL || IsExactAsFloat(right));
  const char* a_sql = SideSql(translator, comparison, *a, as_floats, collation);
  const char* b_sql = SideSql(translator, comparison, *b, as_floats, collation);
  if (a_sql == NULL || b_sql == NULL) return NULL;
  return Combine(BOOLOID, psprintf("(%s %s %s)", a_sql, comparison->name, b_sql), list_make2(a, b));
}

Fragment* TranslateRowComparison(Translator* translator, RowCompareExpr* test) {
  if (list_length(test->opnos) > MAX_ROW_FIELDS) return Refuse(translator, "a row is too wide");
  const Comparison* comparison = FindComparison(get_opname(linitial_oid(test->opnos)));
  List* operands = NIL;
  List* sides[] = {NIL, NIL};
  for (int i = 0; i < list_length(test->opnos); ++i) {
    const Oid opno = list_nth_oid(test->opnos, i);
    Expr* fields[] = {list_nth(test->largs, i), list_nth(test->rargs, i)};
    if (comparison == NULL || opno >= FirstGenbkiObjectId ||
        !AreOfOneFamily(KindOf(fields[0]), KindOf(fields[1]))) {
      return RefuseOperator(translator, opno);
    }
    const bool is_zoned = DependsOnZone(KindOf(fields[0]), KindOf(fields[1]));
    for (int side = 0; side < 2; ++side) {
      Fragment* field = TranslateSide(translator, fields[side],
                                      is_zoned && KindOf(fields[side]) != KIND_TIMESTAMPTZ);
      if (field == NULL || !IsUsableBound(translator, field, fields[1 - side])) return NULL;
      const char* sql =
          SideSql(translator, comparison, *field, false, list_nth_oid(test->inputcollids, i));
      if (sql == NULL) return NULL;
      operands = lappend(operands, field);
      sides[side] = lappend(sides[side], (char*)sql);
    }
  }
  return Combine(BOOLOID,
                 psprintf("((%s) %s (%s))", JoinStrings(sides[0], ", "), comparison->name,
                          JoinStrings(sides[1], ", ")),
                 operands);
}

static Fragment* Operation(const char* name, List* operands, Oid type) {
  const Fragment* left = linitial(operands);
  const Fragment* right = llast(operands);
  return Combine(type,
                 list_length(operands) == 1 ? psprintf("(%s %s)", name, right->sql)
                                            : psprintf("(%s %s %s)", left->sql, name, right->sql),
                 operands);
}

static bool IsBitOperator(const char* name) {
  return (name[1] == '\0' && strchr("&|#~", name[0]) != NULL) || strcmp(name, "<<") == 0 ||
         strcmp(name, ">>") == 0;
}

Fragment* TranslateArithmetic(Translator* translator, const char* name, List* args, Oid type) {
  List* operands = TranslateAll(translator, args);
  if (operands == NIL) return NULL;
  const Fragment* left = linitial(operands);
  const Fragment* right = llast(operands);
  Fragment* result = Operation(name, operands, type);
  if (result->kind != KIND_NUMERIC) return MayRaise(result);
  if (name[0] == '/') return Arithmetic(translator, result, OwnScale());
  if (name[0] != '*')
    return Arithmetic(translator, result, GreaterScale(left->scale, right->scale));
  const Scale scale = SumOfScales(left->scale, right->scale);
  if (scale.places > Max(MAX_PRODUCT_SCALE, Max(left->scale.places, right->scale.places))) {
    return Refuse(translator, "a product has %d decimal places", scale.places);
  }
  return Arithmetic(translator, result, scale);
}

Fragment* TranslateOperator(Translator* translator, Oid opno, List* args, Oid collation) {
  if (opno >= FirstGenbkiObjectId) return RefuseOperator(translator, opno);
  const char* name = get_opname(opno);
  const Kind left = KindOf(linitial(args));
  const Kind right = KindOf(llast(args));
  const Comparison* comparison = FindComparison(name);
  if (comparison != NULL && AreOfOneFamily(left, right)) {
    return TranslateComparison(translator, comparison, linitial(args), lsecond(args), collation);
  }
  const char* like = name + (name[0] == '!');
  if ((strcmp(like, "~~") == 0 || strcmp(like, "~~*") == 0) && right == KIND_TEXT &&
      (left == KIND_TEXT || left == KIND_BPCHAR)) {
    return TranslateLike(translator, name, args, collation);
  }
  const Oid type = get_op_rettype(opno);
  if (strcmp(name, "||") == 0 && left == KIND_TEXT && right == KIND_TEXT) {
    return TranslateConcatenation(translator, args);
  }
  if (IsBitOperator(name) && IsIntegerKind(left) && IsIntegerKind(right)) {
    List* operands = TranslateAll(translator, args);
    return operands == NIL ? NULL : Operation(name, operands, type);
  }
  if (strcmp(name, "^") == 0) return RefuseInexact(translator, format_operator(opno));
  if (name[1] == '\0' && strchr("+-*/%", name[0]) != NULL) {
    if (IsTemporalKind(KindOfType(type)) || (left == KIND_DATE && right == KIND_DATE)) {
      return TranslateTimeArithmetic(translator, name, args, type);
    }
    if (IsNumberKind(left) && AreOfOneFamily(left, right)) {
      return TranslateArithmetic(translator, name, args, type);
    }
  }
  return RefuseOperator(translator, opno);
}

static bool IsPlainOperator(Oid opno, const char* name, Kind left, Kind right) {
  return opno < FirstGenbkiObjectId && strcmp(get_opname(opno), name) == 0 &&
         AreOfOneFamily(left, right);
}

Fragment* TranslateIsDistinct(Translator* translator, DistinctExpr* test) {
  Expr* left = linitial(test->args);
  Expr* right = lsecond(test->args);
  if (!IsPlainOperator(test->opno, "=", KindOf(left), KindOf(right))) {
    return RefuseOperator(translator, test->opno);
  }
  return TranslateComparison(translator, FindComparison("IS DISTINCT FROM"), left, right,
                             test->inputcollid);
}

static int ConstantLength(const Const* array) {
  const ArrayType* elements = DatumGetArrayTypeP(array->constvalue);
  return ArrayGetNItems(ARR_NDIM(elements), ARR_DIMS(elements));
}

// The elements of an array, or NIL unless they are few and are known while planning.
static List* ElementsOf(Expr* array) {
  if (IsA(array, ArrayExpr) && !((ArrayExpr*)array)->multidims)
    return ((ArrayExpr*)array)->elements;
  const Const* constant = (Const*)array;
  if (!IsA(array, Const) || constant->constisnull ||
      ConstantLength(constant) > MAX_WRITTEN_ELEMENTS) {
    return NIL;
  }
  ArrayType* values = DatumGetArrayTypeP(constant->constvalue);
  int16 length;
  bool is_by_value;
  get_typlenbyval(ARR_ELEMTYPE(values), &length, &is_by_value);
  ArrayIterator iterator = array_create_iterator(values, 0, NULL);
  List* elements = NIL;
  Datum value;
  bool is_null;
  while (array_iterate(iterator, &value, &is_null)) {
    elements = lappend(elements, makeConst(ARR_ELEMTYPE(values), -1, constant->constcollid, length,
                                           value, is_null, is_by_value));
  }
  return elements;
}

static Fragment* TranslateMembership(Translator* translator, ScalarArrayOpExpr* test,
                                     List* elements) {
  Expr* array = lsecond(test->args);
  // It may turn out to be too long, or to hold an interval that is.
  const bool is_safe = IsA(array, Const) && KindOf(linitial(test->args)) != KIND_INTERVAL;
  if (elements == NIL && !is_safe && !MayBeRefused(translator)) return NULL;
  const bool is_known = IsA(array, Const) && !((Const*)array)->constisnull;
  const int length = is_known ? ConstantLength((Const*)array) : 0;
  if (translator->element_count + length > MAX_ELEMENTS) {
    return Refuse(translator, "the lists have more than %d elements", MAX_ELEMENTS);
  }
  translator->element_count += length;
  Fragment* left = Translate(translator, linitial(test->args));
  if (left == NULL) return NULL;
  if (left->scale.is_own && elements == NIL) {
    return Refuse(translator, "the server looks a quotient up only in a short list");
  }
  bool as_floats = left->float_sql != NULL && elements != NIL;
  List* members = NIL;
  ListCell* cell;
  foreach (cell, elements) {
    Fragment* member = TranslateValue(translator, lfirst(cell), PLACEHOLDER_BOUND);
    if (member == NULL || !IsUsableBound(translator, left, lfirst(cell))) return NULL;
    members = lappend(members, member);
    as_floats = as_floats && IsExactAsFloat(lfirst(cell));
  }
  const char* sql = SideSql(translator, FindComparison("="), *left, as_floats, test->inputcollid);
  if (sql == NULL) return NULL;
  sql = elements != NIL ? psprintf("(%s %s (%s))", sql, test->useOr ? "IN" : "NOT IN",
                                   JoinFragments(members, ", "))
                        : psprintf("(%s %s (%s))", sql, test->useOr ? "= ANY" : "<> ALL",
                                   AddValuePlaceholder(translator, PLACEHOLDER_ARRAY, array));
  return Combine(BOOLOID, sql, list_make1(left));
}

Fragment* TranslateQuantified(Translator* translator, ScalarArrayOpExpr* test) {
  Expr* left = linitial(test->args);
  Expr* array = lsecond(test->args);
  const Kind element_kind = KindOfType(get_base_element_type(exprType((Node*)array)));
  List* elements = ElementsOf(array);
  if (IsPlainOperator(test->opno, test->useOr ? "=" : "<>", KindOf(left), element_kind) &&
      !DependsOnZone(KindOf(left), element_kind) && IsRowFree(array)) {
    return TranslateMembership(translator, test, elements);
  }
  if (elements == NIL)
    return Refuse(translator, "ANY or ALL has an array that is not a short list");
  List* tests = NIL;
  ListCell* cell;
  foreach (cell, elements) {
    Fragment* one = TranslateOperator(translator, test->opno, list_make2(left, lfirst(cell)),
                                      test->inputcollid);
    if (one == NULL) return NULL;
    tests = lappend(tests, one);
  }
  return Combine(BOOLOID, psprintf("(%s)", JoinFragments(tests, test->useOr ? " OR " : " AND ")),
                 tests);
}
