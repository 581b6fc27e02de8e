#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "nodes/parsenodes.h"
#include "translate.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/typcache.h"

// An aggregate whose arguments and filter have been translated.
typedef struct Call {
  const Aggref* source;
  const char* name;
  OutputForm form;
  List* operands;
  // The first operand, if any.
  const Fragment* x;
  // Empty, or the whole clause.
  const char* filter;
  const char* fraction;
} Call;

typedef Fragment* Recipe(Translator* translator, const Call* call);

static void* RefuseAggregate(Translator* translator, const Aggref* call) {
  return Refuse(translator, "the server has no aggregate %s", format_procedure(call->aggfnoid));
}

static char* Part(const Call* call, const char* function, const char* argument) {
  return psprintf("%s(%s)%s", function, argument, call->filter);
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
  if (fragment->kind == KIND_NUMERIC && fragment->scale.variation == VARIES) {
    Refuse(translator, "the scale of a numeric differs from row to row");
  } else if (fragment->kind == KIND_BPCHAR && fragment->padded_length < 0) {
    Refuse(translator, "the padding of a char differs from row to row");
  } else {
    return true;
  }
  return false;
}

static Fragment* Plain(Translator* translator, const Call* call) {
  if (call->x->kind == KIND_OPAQUE) return RefuseAggregate(translator, call->source);
  return OfGroups(call, Part(call, call->name, JoinFragments(call->operands, ", ")));
}

static Fragment* Count(Translator* translator, const Call* call) {
  if (call->x == NULL) return OfGroups(call, Part(call, "count", "*"));
  if (call->source->aggdistinct == NIL) {
    return OfGroups(call,
                    Part(call, "count", call->x->float_sql ? call->x->float_sql : call->x->sql));
  }
  const char* sql = EqualitySql(translator, call->x, call->source->inputcollid);
  if (sql == NULL ||
      !IsUsualEquality(translator, linitial(call->source->aggdistinct), call->x->type)) {
    return NULL;
  }
  return OfGroups(call, Part(call, "count", psprintf("DISTINCT %s", sql)));
}

// A sum has the greatest scale among its terms.
static Scale ScaleOfSum(Translator* translator, const Call* call) {
  const Fragment* x = call->x;
  const char* scale = psprintf("CASE WHEN %s IS NOT NULL THEN %s END", x->sql, x->scale.sql);
  return GroupScale(translator, x->scale, Part(call, "max", scale));
}

static Fragment* Sum(Translator* translator, const Call* call) {
  if (!IsNumberKind(call->x->kind)) return RefuseAggregate(translator, call->source);
  const char* sql = Part(call, "sum", call->x->sql);
  Fragment* sum = OfGroups(call, call->x->kind == KIND_FLOAT4 ? psprintf("%s::float4", sql) : sql);
  sum->scale = ScaleOfSum(translator, call);
  return sum;
}

static Fragment* Average(Translator* translator, const Call* call) {
  const Fragment* x = call->x;
  if (IsFloatKind(x->kind)) return Plain(translator, call);
  if (!IsNumberKind(x->kind)) return RefuseAggregate(translator, call->source);
  Fragment* average = FinishedLocally(
      call, OUTPUT_AVERAGE, list_make2(Part(call, "sum", x->sql), Part(call, "count", x->sql)));
  average->scale = ScaleOfSum(translator, call);
  return average;
}

static Fragment* Spread(Translator* translator, const Call* call) {
  const Fragment* x = call->x;
  if (IsFloatKind(x->kind)) return Plain(translator, call);
  List* parts = list_make2(Part(call, "count", x->sql), Part(call, "sum", x->sql));
  if (x->kind == KIND_INT2 || x->kind == KIND_INT4) {
    parts = lappend(parts, Part(call, "sum", psprintf("%s::int8 * %s", x->sql, x->sql)));
    return FinishedLocally(call, call->form, parts);
  }
  const bool is_numeric = x->kind == KIND_NUMERIC;
  if (is_numeric && (x->scale.places < 0 || x->scale.places > HALF_ROW_DIGITS)) {
    return Refuse(translator, "%s needs a numeric with a declared scale of at most %d", call->name,
                  HALF_ROW_DIGITS);
  }
  // The square may not fit a row's value, but the products of its halves do.
  const int64 base = is_numeric ? NumericSquareBase(x->scale.places) : INT8_SQUARE_BASE;
  const char* low = psprintf("(%s %% " INT64_FORMAT ")", x->sql, base);
  const char* whole = is_numeric ? psprintf("(%s - %s)::int8", x->sql, low) : x->sql;
  const char* high = psprintf("(%s / " INT64_FORMAT ")", whole, base);
  parts = lappend(parts, Part(call, "sum", psprintf("%s * %s", low, low)));
  parts = lappend(parts, Part(call, "sum", psprintf("%s * %s", high, low)));
  parts = lappend(parts, Part(call, "sum", psprintf("%s * %s", high, high)));
  Fragment* spread = FinishedLocally(call, call->form, parts);
  spread->scale = is_numeric ? x->scale : (Scale){-1, "", .is_as_stored = true};
  return spread;
}

// The aggregate picks one of its argument's values, by their order.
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
  Fragment* extreme = Picked(call, Part(call, call->name, sql));
  if (extreme->scale.variation == VARIES_IF_COPY_DOES) {
    List* texts =
        list_make4(makeString(pstrdup(extreme->scale.sql)), makeString(pstrdup(call->name)),
                   makeString(pstrdup(sql)), makeString(pstrdup(call->filter)));
    extreme->scale = (Scale){-1, AddHole(translator, HOLE_EXTREME_SCALE, texts)};
  }
  return extreme;
}

static Fragment* Percentile(Translator* translator, const Call* call) {
  const Node* argument = (Node*)linitial_node(TargetEntry, call->source->args)->expr;
  const char* sql = OrderSql(translator, call->x, exprCollation(argument));
  const char* direction =
      SortDirection(translator, linitial(call->source->aggorder), call->x->type);
  if (sql == NULL || direction == NULL || !CanBeReadBack(translator, call->x)) return NULL;
  if (call->x->scale.variation != NEVER_VARIES) {
    return Refuse(translator, "%s needs a numeric with a declared scale", call->name);
  }
  return Picked(call, psprintf("%s(%s) WITHIN GROUP (ORDER BY %s%s)%s", call->name, call->fraction,
                               sql, strstr(direction, "DESC") ? " DESC" : "", call->filter));
}

static const struct {
  const char* name;
  Recipe* recipe;
  OutputForm form;
} kAggregates[] = {
    {"count", Count},
    {"sum", Sum},
    {"avg", Average},
    {"min", Extreme},
    {"max", Extreme},
    {"var_pop", Spread, OUTPUT_VAR_POP},
    {"var_samp", Spread, OUTPUT_VAR_SAMP},
    {"variance", Spread, OUTPUT_VAR_SAMP},
    {"stddev_pop", Spread, OUTPUT_STDDEV_POP},
    {"stddev_samp", Spread, OUTPUT_STDDEV_SAMP},
    {"stddev", Spread, OUTPUT_STDDEV_SAMP},
    {"percentile_cont", Percentile},
    {"percentile_disc", Percentile},
    {"bool_and", Plain},
    {"bool_or", Plain},
    {"every", Plain},
    {"bit_and", Plain},
    {"bit_or", Plain},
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

static Fragment* TranslateOverRows(Translator* translator, Call* call, Recipe* recipe) {
  const Aggref* source = call->source;
  if (source->aggdistinct != NIL && recipe != Count && recipe != Extreme) {
    return Refuse(translator, "the server has no %s(DISTINCT)", call->name);
  }
  if (source->aggorder != NIL && recipe != Percentile) {
    return Refuse(translator, "%s has an ORDER BY", call->name);
  }
  if (recipe == Percentile) {
    Expr* fraction = linitial(source->aggdirectargs);
    if (!IsRowFree(fraction) || exprType((Node*)fraction) != FLOAT8OID) {
      return Refuse(translator, "%s has more than one fraction", call->name);
    }
    call->fraction = TranslateValue(translator, fraction, HOLE_VALUE)->sql;
  }
  if (source->aggfilter != NULL) {
    const Fragment* test = Translate(translator, source->aggfilter);
    if (test == NULL) return NULL;
    call->filter = psprintf(" FILTER (WHERE %s)", test->sql);
    Assume(translator, source->aggfilter, IS_TRUE);
  }
  ListCell* cell;
  foreach (cell, source->args) {
    Fragment* operand = Translate(translator, lfirst_node(TargetEntry, cell)->expr);
    if (operand == NULL) return NULL;
    call->operands = lappend(call->operands, operand);
    call->x = linitial(call->operands);
  }
  return recipe(translator, call);
}

Fragment* TranslateAggregate(Translator* translator, Aggref* source) {
  const char* name = source->aggfnoid < FirstGenbkiObjectId ? get_func_name(source->aggfnoid) : "";
  for (size_t i = 0; translator->is_over_groups && i < lengthof(kAggregates); ++i) {
    if (strcmp(kAggregates[i].name, name) != 0) continue;
    Call call = {.source = source, .name = name, .form = kAggregates[i].form, .filter = ""};
    translator->is_over_groups = false;
    Fragment* result = TranslateOverRows(translator, &call, kAggregates[i].recipe);
    translator->is_over_groups = true;
    return result;
  }
  return RefuseAggregate(translator, source);
}
