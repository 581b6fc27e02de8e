#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "deparse/translate.h"
#include "nodes/nodeFuncs.h"
#include "nodes/parsenodes.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/typcache.h"

// The sum of a million million values of this many digits fits the server's numerics.
enum { MAX_SUMMED_DIGITS = MAX_NUMERIC_DIGITS - 12 };

// An aggregate whose arguments and filter have been translated.
typedef struct Call {
  const Aggref* source;
  const char* name;
  // Whether the result must have PostgreSQL's scale on the server.
  bool needs_scale;
  List* operands;
  // The first operand, if any.
  const Fragment* x;
  // The whole FILTER clause, or the empty string.
  const char* filter;
  // "DISTINCT ", or the empty string.
  const char* distinct;
  // A percentile's fractions, or the empty string.
  const char* fraction;
} Call;

// Translates one kind of aggregate.
typedef Fragment* Handler(Translator* translator, const Call* call);

static void* RefuseAggregate(Translator* translator, const Aggref* call) {
  return Refuse(translator, "the server has no aggregate %s", format_procedure(call->aggfnoid));
}

static char* AggregateSql(const Call* call, const char* function, const char* argument) {
  return psprintf("%s(%s)%s", function, argument, call->filter);
}

// Like AggregateSql, with any DISTINCT.
static char* DistinctSql(const Call* call, const char* function, const char* argument) {
  return AggregateSql(call, function, psprintf("%s%s", call->distinct, argument));
}

static Fragment* OfGroups(const Call* call, const char* sql) {
  Fragment* result = Combine(call->source->aggtype, sql, NIL);
  result->text_column = OTHER_COLUMNS;
  return result;
}

static Fragment* FinishedLocally(const Call* call, OutputForm form, List* parts) {
  Fragment* result = OfGroups(call, "");
  result->form = form;
  result->parts = parts;
  return result;
}

bool IsUsualEquality(Translator* translator, const SortGroupClause* clause, Oid type) {
  if (clause->eqop == lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr) return true;
  Refuse(translator, "the server has no operator %s", format_operator(clause->eqop));
  return false;
}

const char* SortDirection(Translator* translator, const SortGroupClause* clause, Oid type) {
  const TypeCacheEntry* usual = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
  if (clause->sortop == usual->lt_opr) return clause->nulls_first ? " NULLS FIRST" : "";
  if (clause->sortop == usual->gt_opr) return clause->nulls_first ? " DESC" : " DESC NULLS LAST";
  return Refuse(translator, "the server has no operator %s", format_operator(clause->sortop));
}

bool CanBeReadBack(Translator* translator, const Fragment* fragment) {
  if (fragment->kind != KIND_BPCHAR || fragment->padded_length >= 0) return true;
  return Refuse(translator, "the padding of a char differs from row to row") != NULL;
}

static Expr* FirstArgument(const Aggref* call) {
  return linitial_node(TargetEntry, call->args)->expr;
}

// The modifier of a numeric or of its domain. It is less than VARHDRSZ if there is none.
static int32 BaseTypmod(Expr* number) {
  const Node* plain = (Node*)WithoutRelabel(number);
  int32 typmod = exprTypmod(plain);
  getBaseTypeAndTypmod(exprType(plain), &typmod);
  return typmod;
}

// Refuses what is not a number or an interval, and a sum that may overflow where the options do not
// allow that.
static bool CanBeSummed(Translator* translator, const Call* call) {
  if (call->x->kind == KIND_INTERVAL) return MayBeRefused(translator);
  if (!IsNumberKind(call->x->kind)) return RefuseAggregate(translator, call->source) != NULL;
  if (call->x->kind != KIND_NUMERIC) return true;
  const int32 typmod = BaseTypmod(FirstArgument(call->source));
  const bool is_short = typmod >= VARHDRSZ && TypmodScale(typmod) >= 0 &&
                        Max(TypmodPrecision(typmod), TypmodScale(typmod)) <= MAX_SUMMED_DIGITS;
  return is_short || MayOverflow(translator);
}

static Fragment* WithOwnScale(Fragment* number) {
  number->scale = OwnScale();
  return number;
}

static Fragment* Plain(Translator* translator, const Call* call) {
  if (call->x->kind == KIND_OPAQUE) return RefuseAggregate(translator, call->source);
  return OfGroups(call, DistinctSql(call, call->name, JoinFragments(call->operands, ", ")));
}

static Fragment* Count(Translator* translator, const Call* call) {
  if (call->x == NULL) return OfGroups(call, AggregateSql(call, "count", "*"));
  const char* sql = call->x->float_sql != NULL ? call->x->float_sql : call->x->sql;
  return OfGroups(call, DistinctSql(call, "count", sql));
}

static Fragment* CountDistinctRows(Translator* translator, const Call* call, const RowExpr* row) {
  List* fields = NIL;
  ListCell* cell;
  foreach (cell, row->args) {
    const Fragment* field = Translate(translator, lfirst(cell));
    const char* sql =
        field == NULL ? NULL : EqualitySql(translator, field, exprCollation(lfirst(cell)));
    if (sql == NULL) return NULL;
    fields = lappend(fields, (char*)sql);
  }
  // The fields are keys, whose width is limited.
  if (!MayBeRefused(translator)) return NULL;
  return OfGroups(call, DistinctSql(call, "count", psprintf("(%s)", JoinStrings(fields, ", "))));
}

// A sum has the greatest scale among its terms.
static Scale ScaleOfSum(Translator* translator, const Call* call) {
  const Fragment* x = call->x;
  const char* scale = psprintf("CASE WHEN %s IS NOT NULL THEN %s END", x->sql, x->scale.sql);
  return GroupScale(translator, x->scale, AggregateSql(call, "max", scale));
}

static Fragment* Sum(Translator* translator, const Call* call) {
  if (!CanBeSummed(translator, call)) return NULL;
  const char* sql = DistinctSql(call, "sum", call->x->sql);
  Fragment* sum = OfGroups(call, call->x->kind == KIND_FLOAT4 ? psprintf("%s::float4", sql) : sql);
  sum->scale = ScaleOfSum(translator, call);
  return sum;
}

// For a variance or a standard deviation, and for an average that the server finishes.
static Fragment* Quotient(Translator* translator, const Call* call) {
  if (IsFloatKind(call->x->kind)) return Plain(translator, call);
  return CanBeSummed(translator, call) ? WithOwnScale(Plain(translator, call)) : NULL;
}

static Fragment* Average(Translator* translator, const Call* call) {
  const Fragment* x = call->x;
  if (x->kind == KIND_INTERVAL) return MayBeRefused(translator) ? Plain(translator, call) : NULL;
  const bool scales_sum = call->needs_scale && x->scale.column != NULL;
  if (IsFloatKind(x->kind) || x->scale.is_own || (call->needs_scale && !scales_sum)) {
    return Quotient(translator, call);
  }
  const Fragment* sum = Sum(translator, call);
  if (sum == NULL) return NULL;
  char* count = DistinctSql(call, "count", x->sql);
  if (scales_sum) {
    const char* sql = psprintf("(%s / %s)", WithShownScale(translator, sum)->sql, count);
    return WithOwnScale(OfGroups(call, sql));
  }
  Fragment* average = FinishedLocally(call, OUTPUT_AVERAGE, list_make2((char*)sum->sql, count));
  average->scale = sum->scale;
  return average;
}

// The fragment of an aggregate that returns one of its argument's values, chosen by their order.
static Fragment* Picked(const Call* call, char* sql) {
  if (call->x->kind == KIND_ENUM) return FinishedLocally(call, OUTPUT_RANK, list_make1(sql));
  Fragment* picked = OfGroups(call, sql);
  picked->scale = call->x->scale;
  picked->padded_length = call->x->padded_length;
  if (call->x->float_sql != NULL) picked->float_sql = sql;
  return picked;
}

static Fragment* Extreme(Translator* translator, const Call* call) {
  const char* sql = OrderSql(translator, call->x, call->source->inputcollid);
  if (sql == NULL || !CanBeReadBack(translator, call->x)) return NULL;
  Fragment* extreme = Picked(call, AggregateSql(call, call->name, sql));
  const Scale scale = extreme->scale;
  if (scale.variation == NEVER_VARIES) return extreme;
  // The scales that rows have are looked up in one copy.
  if (scale.variation == VARIES || (scale.column == NULL && list_length(translator->from) > 1)) {
    return WithOwnScale(extreme);
  }
  const FromItem* item =
      scale.column != NULL ? FindFromItem(translator, scale.column) : linitial(translator->from);
  List* details = list_make5(makeString(pstrdup(scale.sql)), makeString(pstrdup(call->name)),
                             makeString(pstrdup(sql)), makeString(pstrdup(call->filter)),
                             MakeStoredColumn(item->table, item->alias, ""));
  extreme->scale = (Scale){-1, AddPlaceholder(translator, PLACEHOLDER_EXTREME_SCALE, details),
                           .column = scale.column};
  return extreme;
}

// The server writes an array as text, so its elements must be written as PostgreSQL would.
static Fragment* PickedArray(Translator* translator, const Call* call, const char* sql) {
  const Fragment* x = call->x;
  if (x->kind == KIND_ENUM || x->kind == KIND_BPCHAR || x->float_sql != NULL) {
    return RefuseAggregate(translator, call->source);
  }
  return OfGroups(call, sql);
}

// For a percentile or a mode.
static Fragment* OrderedSet(Translator* translator, const Call* call) {
  const Node* argument = (Node*)FirstArgument(call->source);
  const char* sql = OrderSql(translator, call->x, exprCollation(argument));
  const char* direction =
      SortDirection(translator, linitial(call->source->aggorder), call->x->type);
  if (sql == NULL || direction == NULL || !CanBeReadBack(translator, call->x)) return NULL;
  if (call->x->kind == KIND_INTERVAL && !MayBeRefused(translator)) return NULL;
  char* whole = psprintf("%s(%s) WITHIN GROUP (ORDER BY %s%s)%s", call->name, call->fraction, sql,
                         strstr(direction, "DESC") ? " DESC" : "", call->filter);
  if (type_is_array(call->source->aggtype)) return PickedArray(translator, call, whole);
  Fragment* picked = Picked(call, whole);
  if (picked->scale.variation == NEVER_VARIES) return picked;
  return MayOverflow(translator) ? WithOwnScale(picked) : NULL;
}

static const struct {
  const char* name;
  Handler* handler;
  bool takes_distinct;
} kAggregates[] = {
    {"count", Count, true},
    {"sum", Sum, true},
    {"avg", Average, true},
    {"min", Extreme, true},
    {"max", Extreme, true},
    {"var_pop", Quotient},
    {"var_samp", Quotient},
    {"variance", Quotient},
    {"stddev_pop", Quotient},
    {"stddev_samp", Quotient},
    {"stddev", Quotient},
    {"percentile_cont", OrderedSet},
    {"percentile_disc", OrderedSet},
    {"mode", OrderedSet},
    {"bool_and", Plain, true},
    {"bool_or", Plain, true},
    {"every", Plain, true},
    {"bit_and", Plain, true},
    {"bit_or", Plain, true},
    {"bit_xor", Plain},
    {"corr", Plain},
    {"covar_pop", Plain},
    {"covar_samp", Plain},
    {"regr_avgx", Plain},
    {"regr_avgy", Plain},
    {"regr_count", Plain},
    {"regr_intercept", Plain},
    {"regr_r2", Plain},
    {"regr_slope", Plain},
    {"regr_sxx", Plain},
    {"regr_sxy", Plain},
    {"regr_syy", Plain},
};

static bool TranslateFraction(Translator* translator, Call* call, Expr* fraction) {
  if (!IsRowFree(fraction)) return Refuse(translator, "a fraction differs by group");
  if (exprType((Node*)fraction) == FLOAT8OID) {
    call->fraction = TranslateValue(translator, fraction, PLACEHOLDER_VALUE)->sql;
    return true;
  }
  call->fraction = AddValuePlaceholder(translator, PLACEHOLDER_FRACTIONS, fraction);
  translator->needs_scale = true;
  return MayBeRefused(translator);
}

static bool CanBeDistinct(Translator* translator, const Call* call) {
  if (call->x->kind == KIND_INTERVAL && call->source->aggtype == INTERVALOID) {
    return Refuse(translator, "the server has no %s(DISTINCT) of intervals", call->name);
  }
  return EqualitySql(translator, call->x, call->source->inputcollid) != NULL &&
         IsUsualEquality(translator, linitial(call->source->aggdistinct), call->x->type);
}

static Fragment* TranslateOverRows(Translator* translator, Call* call, Handler* handler) {
  const Aggref* source = call->source;
  if (source->aggorder != NIL && handler != OrderedSet) {
    return Refuse(translator, "%s has an ORDER BY", call->name);
  }
  if (source->aggdirectargs != NIL &&
      !TranslateFraction(translator, call, linitial(source->aggdirectargs))) {
    return NULL;
  }
  if (source->aggfilter != NULL) {
    const Fragment* test = Translate(translator, source->aggfilter);
    if (test == NULL) return NULL;
    call->filter = psprintf(" FILTER (WHERE %s)", test->sql);
    Assume(translator, source->aggfilter, IS_TRUE);
  }
  // Where a column's rows differ in scale, it is far cheaper to set the scale once for each group.
  if (call->needs_scale && (handler == Sum || handler == Average || handler == Extreme)) {
    Expr* x = WithoutRelabel(FirstArgument(source));
    translator->needs_scale = !IsA(x, Var) || BaseTypmod(x) >= VARHDRSZ;
  }
  if (handler == Count && source->aggdistinct != NIL && IsA(FirstArgument(source), RowExpr) &&
      list_length(((RowExpr*)FirstArgument(source))->args) > 1) {
    return CountDistinctRows(translator, call, (RowExpr*)FirstArgument(source));
  }
  ListCell* cell;
  foreach (cell, source->args) {
    Fragment* operand = Translate(translator, lfirst_node(TargetEntry, cell)->expr);
    if (operand == NULL) return NULL;
    call->operands = lappend(call->operands, operand);
    call->x = linitial(call->operands);
  }
  if (source->aggdistinct != NIL && !CanBeDistinct(translator, call)) return NULL;
  return handler(translator, call);
}

Fragment* TranslateAggregate(Translator* translator, Aggref* source) {
  const char* name = source->aggfnoid < FirstGenbkiObjectId ? get_func_name(source->aggfnoid) : "";
  for (size_t i = 0; translator->is_over_groups && i < lengthof(kAggregates); ++i) {
    if (strcmp(kAggregates[i].name, name) != 0) continue;
    if (source->aggdistinct != NIL && !kAggregates[i].takes_distinct) {
      return Refuse(translator, "the server has no %s(DISTINCT)", name);
    }
    Call call = {.source = source,
                 .name = name,
                 .needs_scale = translator->needs_scale,
                 .filter = "",
                 .distinct = source->aggdistinct != NIL ? "DISTINCT " : "",
                 .fraction = ""};
    translator->is_over_groups = false;
    Fragment* result = TranslateOverRows(translator, &call, kAggregates[i].handler);
    translator->is_over_groups = true;
    return result;
  }
  return RefuseAggregate(translator, source);
}

Fragment* TranslateGrouping(Translator* translator, const GroupingFunc* call) {
  List* keys = NIL;
  ListCell* cell;
  foreach (cell, call->args) {
    if (!translator->is_over_groups || !list_member(translator->keys, lfirst(cell))) {
      return Refuse(translator, "GROUPING names a constant");
    }
    const Fragment* key = TranslateWhole(translator, lfirst(cell));
    keys = lappend(keys, (char*)(key->float_sql != NULL ? key->float_sql : key->sql));
  }
  return Combine(INT4OID, psprintf("grouping(%s)", JoinStrings(keys, ", ")), NIL);
}
