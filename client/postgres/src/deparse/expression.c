// Columns, values, logic and conditionals.

#include "postgres.h"

#include "base/decimal.h"
#include "catalog/pg_type.h"
#include "deparse/literals.h"
#include "deparse/translate.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

// These are well inside the server's limits, which are counted differently.
enum { MAX_DEPTH = 60, MAX_REGISTERS = 24, MAX_SQL_BYTES = 64 << 10, MAX_WORK = 20000 };

Kind KindOf(const Expr* expression) { return KindOfType(exprType((Node*)expression)); }

static bool ReadsRow(Node* node, void* context) {
  if (node == NULL) return false;
  switch (nodeTag(node)) {
    case T_Var:
    case T_Aggref:
    case T_GroupingFunc:
    case T_WindowFunc:
    case T_PlaceHolderVar:
    case T_CurrentOfExpr:
    case T_SubPlan:
    case T_AlternativeSubPlan:
      return true;
    default:
      return expression_tree_walker(node, ReadsRow, NULL);
  }
}

bool IsRowFree(Expr* expression) {
  return !ReadsRow((Node*)expression, NULL) && !contain_volatile_functions((Node*)expression) &&
         !expression_returns_set((Node*)expression);
}

Expr* WithoutRelabel(Expr* expression) {
  while (IsA(expression, RelabelType)) expression = ((RelabelType*)expression)->arg;
  return expression;
}

void Assume(Translator* translator, Expr* condition, BoolTestType test) {
  if (!IsRowFree(condition)) return;
  BooleanTest* guard = makeNode(BooleanTest);
  guard->arg = condition;
  guard->booltesttype = test;
  translator->guards = lappend(list_copy(translator->guards), guard);
}

static Fragment* TranslateConstant(Translator* translator, Const* constant, bool is_bound) {
  const Oid type = constant->consttype;
  Fragment* value =
      Combine(type, Literal(type, constant->constvalue, constant->constisnull, is_bound), NIL);
  if (value->sql == NULL) {
    return Refuse(translator, "a constant of type %s is past the server's range",
                  format_type_be(type));
  }
  if (value->kind == KIND_NUMERIC && !constant->constisnull && !is_bound) {
    value->scale = FixedScale(ReadDecimal(constant->constvalue).shown_scale);
  }
  return value;
}

Fragment* TranslateValue(Translator* translator, Expr* expression, PlaceholderKind kind) {
  const Oid type = exprType((Node*)expression);
  if (KindOfType(type) == KIND_OPAQUE) {
    return Refuse(translator, "type %s is carried as opaque text", format_type_be(type));
  }
  // The server's intervals have a smaller range.
  if (KindOfType(type) == KIND_INTERVAL && !MayBeRefused(translator)) return NULL;
  // An enum's label may be renamed while the plan is kept.
  if (IsA(expression, Const) && (kind == PLACEHOLDER_VALUE || kind == PLACEHOLDER_BOUND) &&
      KindOfType(type) != KIND_ENUM) {
    return TranslateConstant(translator, (Const*)expression, kind == PLACEHOLDER_BOUND);
  }
  Fragment* value = Combine(type, AddValuePlaceholder(translator, kind, expression), NIL);
  if (value->kind != KIND_NUMERIC || kind != PLACEHOLDER_VALUE) return value;
  Expr* scale = (Expr*)makeFuncExpr(F_SCALE, INT4OID, list_make1(expression), InvalidOid,
                                    InvalidOid, COERCE_EXPLICIT_CALL);
  return Arithmetic(translator, value,
                    (Scale){-1, AddValuePlaceholder(translator, PLACEHOLDER_VALUE, scale)});
}

static Fragment* TranslateVariable(Translator* translator, Var* variable) {
  if (translator->is_over_groups) return Refuse(translator, "it reads a column that is not a key");
  Fragment* value = TranslateColumn(translator, variable);
  if (value != NULL && value->kind == KIND_BPCHAR) value->sql = psprintf("rtrim(%s)", value->sql);
  return value;
}

// A cast that leaves the stored value as it is.
static Fragment* TranslateRetyping(Translator* translator, Expr* cast, Expr* operand) {
  const Fragment* value = Translate(translator, operand);
  if (value == NULL) return NULL;
  const Oid type = exprType((Node*)cast);
  const Kind kind = KindOfType(type);
  if (IsA(cast, RelabelType) ? kind != value->kind || kind == KIND_OPAQUE : kind != KIND_TEXT) {
    return Refuse(translator, "the server has no cast from %s to %s", format_type_be(value->type),
                  format_type_be(type));
  }
  Fragment* retyped = palloc(sizeof(Fragment));
  *retyped = *value;
  retyped->type = type;
  retyped->kind = kind;
  return retyped;
}

static Fragment* TranslateLogic(Translator* translator, BoolExpr* logic) {
  List* operands = NIL;
  ListCell* cell;
  foreach (cell, logic->args) {
    Fragment* operand = Translate(translator, lfirst(cell));
    if (operand == NULL) return NULL;
    operands = lappend(operands, operand);
    Assume(translator, lfirst(cell), logic->boolop == AND_EXPR ? IS_NOT_FALSE : IS_NOT_TRUE);
  }
  const char* joined = JoinFragments(operands, logic->boolop == AND_EXPR ? " AND " : " OR ");
  return Combine(BOOLOID, psprintf("(%s%s)", logic->boolop == NOT_EXPR ? "NOT " : "", joined),
                 operands);
}

static Fragment* TranslateTest(Translator* translator, Expr* operand, const char* test) {
  Fragment* value = Translate(translator, operand);
  if (value == NULL) return NULL;
  const char* sql = value->float_sql != NULL ? value->float_sql : value->sql;
  return Combine(BOOLOID, psprintf("(%s IS %s)", sql, test), list_make1(value));
}

static bool IsNullConstant(const Expr* expression) {
  return IsA(expression, Const) && ((Const*)expression)->constisnull;
}

// The fragment of a CASE or a COALESCE, whose value is the first result whose test holds, or else
// the last result. Each numeric result keeps its own scale.
static Fragment* Choice(Translator* translator, Oid type, const char* sql, List* tests,
                        List* results, List* result_expressions) {
  Fragment* choice = Combine(type, sql, list_concat_copy(tests, results));
  if (choice->kind == KIND_OPAQUE) {
    return Refuse(translator, "type %s is carried as opaque text", format_type_be(type));
  }
  const Fragment* first = NULL;
  bool is_uniform = true;
  bool has_own_scale = false;
  StringInfo scales = makeStringInfo();
  for (int i = 0; i < list_length(results); ++i) {
    const Fragment* result = list_nth(results, i);
    const bool is_last = i == list_length(tests);
    if (!is_last) appendStringInfo(scales, "WHEN %s ", ((Fragment*)list_nth(tests, i))->sql);
    appendStringInfo(scales, "%s %s ", is_last ? "ELSE" : "THEN", result->scale.sql);
    if (IsNullConstant(list_nth(result_expressions, i))) continue;
    if (first == NULL) first = result;
    has_own_scale |= result->scale.is_own;
    is_uniform &= strcmp(result->scale.sql, first->scale.sql) == 0 &&
                  result->padded_length == first->padded_length;
  }
  if (first == NULL) return choice;
  if (is_uniform) choice->padded_length = first->padded_length;
  if (choice->kind != KIND_NUMERIC) {
    choice->registers += 2;
    return choice;
  }
  if (has_own_scale || (translator->needs_scale && !is_uniform)) {
    choice->scale = OwnScale();
  } else {
    choice->scale =
        is_uniform ? first->scale : (Scale){-1, psprintf("CASE %sEND", scales->data), VARIES};
  }
  choice->registers += RegistersOf(choice) + 1;
  return Arithmetic(translator, choice, choice->scale);
}

static Node* PutCaseOperand(Node* node, void* operand) {
  if (node == NULL) return NULL;
  if (IsA(node, CaseTestExpr)) return operand;
  // Within these nodes a CaseTestExpr stands for another operand.
  if (IsA(node, CaseExpr) || IsA(node, ArrayCoerceExpr)) return node;
  return expression_tree_mutator(node, PutCaseOperand, operand);
}

static Fragment* TranslateCase(Translator* translator, CaseExpr* expression) {
  List* tests = NIL;
  List* results = NIL;
  List* result_expressions = NIL;
  StringInfo arms = makeStringInfo();
  ListCell* cell;
  foreach (cell, expression->args) {
    const CaseWhen* arm = lfirst(cell);
    Expr* condition = arm->expr;
    if (expression->arg != NULL)
      condition = (Expr*)PutCaseOperand((Node*)condition, expression->arg);
    Fragment* test = Translate(translator, condition);
    if (test == NULL) return NULL;
    List* guards = translator->guards;
    Assume(translator, condition, IS_TRUE);
    Fragment* result = Translate(translator, arm->result);
    if (result == NULL) return NULL;
    translator->guards = guards;
    Assume(translator, condition, IS_NOT_TRUE);
    appendStringInfo(arms, "WHEN %s THEN %s ", test->sql, result->sql);
    tests = lappend(tests, test);
    results = lappend(results, result);
    result_expressions = lappend(result_expressions, arm->result);
  }
  Fragment* otherwise = Translate(translator, expression->defresult);
  if (otherwise == NULL) return NULL;
  return Choice(translator, expression->casetype,
                psprintf("CASE %sELSE %s END", arms->data, otherwise->sql), tests,
                lappend(results, otherwise), lappend(result_expressions, expression->defresult));
}

static Fragment* TranslateCoalesce(Translator* translator, CoalesceExpr* expression) {
  List* tests = NIL;
  List* results = NIL;
  ListCell* cell;
  foreach (cell, expression->args) {
    Fragment* result = Translate(translator, lfirst(cell));
    if (result == NULL) return NULL;
    results = lappend(results, result);
    if (lnext(expression->args, cell) == NULL) break;
    tests = lappend(tests, Combine(BOOLOID, psprintf("%s IS NOT NULL", result->sql), NIL));
    NullTest* is_null = makeNode(NullTest);
    is_null->arg = lfirst(cell);
    is_null->nulltesttype = IS_NULL;
    Assume(translator, (Expr*)is_null, IS_TRUE);
  }
  return Choice(translator, expression->coalescetype,
                psprintf("COALESCE(%s)", JoinFragments(results, ", ")), tests, results,
                expression->args);
}

static Fragment* TranslateGreatestOrLeast(Translator* translator, MinMaxExpr* expression) {
  const char* name = expression->op == IS_GREATEST ? "GREATEST" : "LEAST";
  List* operands = TranslateAll(translator, expression->args);
  if (operands == NIL) return NULL;
  const Fragment* first = linitial(operands);
  if (first->kind == KIND_ENUM || first->kind == KIND_BPCHAR) {
    return Refuse(translator, "the server has no %s of type %s", name, format_type_be(first->type));
  }
  if (OrderSql(translator, first, expression->inputcollid) == NULL) return NULL;
  if (first->kind == KIND_TEXT && !MayBeRefused(translator)) return NULL;
  const char* sql = psprintf("%s(%s)", name, JoinFragments(operands, ", "));
  // Of equal numerics, the first gives its scale.
  List* tests = NIL;
  for (int i = 0; i < list_length(operands) - 1; ++i) {
    const Fragment* operand = list_nth(operands, i);
    tests = lappend(tests, Combine(BOOLOID, psprintf("%s = %s", operand->sql, sql), NIL));
  }
  return Choice(translator, expression->minmaxtype, sql, tests, operands, expression->args);
}

static Fragment* TranslateNullIf(Translator* translator, NullIfExpr* expression) {
  Fragment* test =
      TranslateOperator(translator, expression->opno, expression->args, expression->inputcollid);
  Fragment* value = test == NULL ? NULL : Translate(translator, linitial(expression->args));
  if (value == NULL) return NULL;
  Fragment* result =
      Combine(value->type, psprintf("CASE WHEN %s THEN NULL ELSE %s END", test->sql, value->sql),
              list_make2(test, value));
  result->scale = value->scale;
  result->registers += RegistersOf(result) + 1;
  result->padded_length = value->padded_length;
  return result;
}

static Fragment* TranslateNode(Translator* translator, Expr* expression) {
  static const char* const kBooleanTests[] = {
      [IS_TRUE] = "TRUE",           [IS_NOT_TRUE] = "NOT TRUE", [IS_FALSE] = "FALSE",
      [IS_NOT_FALSE] = "NOT FALSE", [IS_UNKNOWN] = "UNKNOWN",   [IS_NOT_UNKNOWN] = "NOT UNKNOWN"};
  switch (nodeTag(expression)) {
    case T_Var:
      return TranslateVariable(translator, (Var*)expression);
    case T_Aggref:
      return TranslateAggregate(translator, (Aggref*)expression);
    case T_FuncExpr:
      return TranslateFunction(translator, (FuncExpr*)expression);
    case T_OpExpr: {
      const OpExpr* call = (OpExpr*)expression;
      return TranslateOperator(translator, call->opno, call->args, call->inputcollid);
    }
    case T_DistinctExpr:
      return TranslateIsDistinct(translator, (DistinctExpr*)expression);
    case T_ScalarArrayOpExpr:
      return TranslateQuantified(translator, (ScalarArrayOpExpr*)expression);
    case T_RelabelType:
      return TranslateRetyping(translator, expression, ((RelabelType*)expression)->arg);
    case T_CoerceViaIO: {
      const CoerceViaIO* cast = (CoerceViaIO*)expression;
      return KindOf(cast->arg) == KIND_ENUM
                 ? TranslateRetyping(translator, expression, cast->arg)
                 : TranslateTextCast(translator, cast->arg, cast->resulttype);
    }
    case T_RowCompareExpr:
      return TranslateRowComparison(translator, (RowCompareExpr*)expression);
    case T_GroupingFunc:
      return TranslateGrouping(translator, (GroupingFunc*)expression);
    case T_BoolExpr:
      return TranslateLogic(translator, (BoolExpr*)expression);
    case T_NullTest: {
      const NullTest* test = (NullTest*)expression;
      if (test->argisrow) return Refuse(translator, "it tests the fields of a row");
      return TranslateTest(translator, test->arg,
                           test->nulltesttype == IS_NULL ? "NULL" : "NOT NULL");
    }
    case T_BooleanTest: {
      const BooleanTest* test = (BooleanTest*)expression;
      return TranslateTest(translator, test->arg, kBooleanTests[test->booltesttype]);
    }
    case T_CaseExpr:
      return TranslateCase(translator, (CaseExpr*)expression);
    case T_CoalesceExpr:
      return TranslateCoalesce(translator, (CoalesceExpr*)expression);
    case T_NullIfExpr:
      return TranslateNullIf(translator, (NullIfExpr*)expression);
    case T_SubPlan:
      return TranslateSubPlan(translator, (SubPlan*)expression);
    // An EXISTS, whose last alternative is an IN.
    case T_AlternativeSubPlan:
      return TranslateSubPlan(translator, llast(((AlternativeSubPlan*)expression)->subplans));
    case T_MinMaxExpr:
      return TranslateGreatestOrLeast(translator, (MinMaxExpr*)expression);
    default:
      return Refuse(translator, "the server has no such kind of expression");
  }
}

static Fragment* FindKey(const Translator* translator, const Expr* expression) {
  ListCell* key;
  ListCell* fragment;
  forboth (key, translator->keys, fragment, translator->key_fragments) {
    if (equal(lfirst(key), expression)) return lfirst(fragment);
  }
  return NULL;
}

// A grouping key at PostgreSQL's scale. The server recognises a key by its expression, so that is
// wrapped and not translated again.
static Fragment* KeyWithScale(Translator* translator, Fragment* key) {
  if (key->scale.is_own || key->float_sql != NULL) return key;
  if (key->scale.places >= 0) {
    const char* sql = psprintf("round(%s, %d)", key->sql, key->scale.places);
    return Arithmetic(translator, Combine(key->type, sql, list_make1(key)),
                      FixedScale(key->scale.places));
  }
  if (key->scale.column != NULL) return WithShownScale(translator, key);
  return Refuse(translator, "it depends on the scale of a key that is computed");
}

static Fragment* TranslateOnce(Translator* translator, Expr* expression, bool needs_scale) {
  List* guards = translator->guards;
  const bool outer_needs_scale = translator->needs_scale;
  translator->needs_scale = needs_scale;
  ++translator->depth;
  Fragment* fragment = IsRowFree(expression)
                           ? TranslateValue(translator, expression, PLACEHOLDER_VALUE)
                           : TranslateNode(translator, expression);
  --translator->depth;
  translator->needs_scale = outer_needs_scale;
  translator->guards = guards;
  return fragment != NULL && needs_scale ? WithShownScale(translator, fragment) : fragment;
}

static Fragment* TranslateWithinLimits(Translator* translator, Expr* expression, bool needs_scale) {
  CHECK_FOR_INTERRUPTS();
  needs_scale = needs_scale && KindOf(expression) == KIND_NUMERIC;
  Fragment* key = translator->is_over_groups ? FindKey(translator, expression) : NULL;
  if (key != NULL) return needs_scale ? KeyWithScale(translator, key) : key;
  if (translator->depth == MAX_DEPTH || ++translator->work > MAX_WORK) {
    return Refuse(translator, "an expression is too large");
  }
  Fragment* fragment = TranslateOnce(translator, expression, needs_scale);
  // The server derives such a scale from those of the operands, which must then be right.
  if (fragment != NULL && fragment->scale.is_own && !needs_scale) {
    fragment = TranslateOnce(translator, expression, true);
  }
  if (fragment == NULL) return NULL;
  const size_t bytes = strlen(fragment->sql) + strlen(fragment->scale.sql);
  if (fragment->registers > MAX_REGISTERS || bytes > MAX_SQL_BYTES) {
    return Refuse(translator, "an expression is too large");
  }
  return fragment;
}

Fragment* TranslateWhole(Translator* translator, Expr* expression) {
  translator->work = 0;
  return TranslateWithinLimits(translator, expression, false);
}

Fragment* TranslateWithScale(Translator* translator, Expr* expression) {
  return TranslateWithinLimits(translator, expression, true);
}

Fragment* Translate(Translator* translator, Expr* expression) {
  Fragment* fragment = TranslateWithinLimits(translator, expression, translator->needs_scale);
  if (fragment != NULL && fragment->form == OUTPUT_AVERAGE) {
    fragment = TranslateWithScale(translator, expression);
  }
  if (fragment == NULL) return NULL;
  // The server has only the float of such a key.
  if (fragment->form != OUTPUT_VALUE || (translator->is_over_groups && fragment->float_sql)) {
    return Refuse(translator, "it uses a value that is finished locally");
  }
  return fragment;
}

List* TranslateAll(Translator* translator, List* expressions) {
  List* fragments = NIL;
  ListCell* cell;
  foreach (cell, expressions) {
    Fragment* fragment = Translate(translator, lfirst(cell));
    if (fragment == NULL) return NIL;
    fragments = lappend(fragments, fragment);
  }
  return fragments;
}
