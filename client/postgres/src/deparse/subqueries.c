#include "postgres.h"

#include "deparse/subqueries.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

bool IsRemoteRelation(const RelOptInfo* rel) {
  return OidIsValid(rel->serverid) && IsGpuaggWrapper(GetForeignServer(rel->serverid)->fdwid);
}

const RemoteQuery* WholeQuery(PlannerInfo* root) {
  const Path* path = fetch_upper_rel(root, UPPERREL_FINAL, NULL)->cheapest_total_path;
  if (path != NULL && IsA(path, ProjectionPath)) path = ((ProjectionPath*)path)->subpath;
  // The values of a query's own InitPlans cannot be read from outside it.
  if (path == NULL || !IsA(path, ForeignPath) || !IsRemoteRelation(path->parent) ||
      root->init_plans != NIL || contain_volatile_functions((Node*)root->processed_tlist)) {
    return NULL;
  }
  const RemoteQuery* query = linitial(((ForeignPath*)path)->fdw_private);
  return query->local_conditions == NIL && !query->keeps_all_local ? query : NULL;
}

List* OutputsOf(const PlannerInfo* root) { return get_tlist_exprs(root->processed_tlist, false); }

// Makes the SQL of another translator a placeholder of this one.
static const char* Embed(Translator* outer, const Translator* inner, const char* sql) {
  List* positions = NIL;
  ListCell* cell;
  foreach (cell, inner->placeholder_expressions) {
    positions = lappend_int(positions, AddPlaceholderExpression(outer, lfirst(cell)));
  }
  outer->tables = list_union_oid(outer->tables, inner->tables);
  outer->columns = list_union(outer->columns, inner->columns);
  outer->has_arithmetic |= inner->has_arithmetic;
  outer->keeps_arithmetic_local |= inner->keeps_arithmetic_local;
  outer->uses_session_zone |= inner->uses_session_zone;
  outer->is_compound = true;
  return AddPlaceholder(outer, PLACEHOLDER_SUBQUERY,
                        list_make3(makeString(pstrdup(sql)), inner->placeholders, positions));
}

// The outer query cannot tell how a column was made, so it must be just what PostgreSQL has.
static Fragment* TranslateOutput(Translator* translator, Expr* expression) {
  translator->work = 0;
  translator->needs_scale = true;
  Fragment* output = Translate(translator, expression);
  translator->needs_scale = false;
  return output != NULL && CanBeReadBack(translator, output) ? output : NULL;
}

// A name that no table's column is likely to have, since ORDER BY would prefer the output.
static const char* OutputName(int index) { return psprintf("_c%d", index + 1); }

// Returns the SQL of a SELECT of the columns that are read, and appends a fragment that names each
// to `outputs`.
static const char* TranslateSelect(Translator* outer, const Select* select, List** outputs) {
  RemoteQuery* query = CopyQuery(select->query);
  query->items = NIL;
  ListCell* cell;
  foreach (cell, select->columns) {
    if (lfirst(cell) == NULL) continue;
    Fragment* output = TranslateOutput(&query->translator, lfirst(cell));
    if (output == NULL) return Refuse(outer, "%s", query->translator.refusal);
    Fragment* column = Combine(output->type, OutputName(foreach_current_index(cell)), NIL);
    column->scale = output->scale.is_own ? OwnScale() : FixedScale(output->scale.places);
    column->padded_length = output->padded_length;
    *outputs = lappend(*outputs, column);
    query->items = lappend(query->items, psprintf("%s AS %s", output->sql, column->sql));
  }
  if (!FitsServer(query)) return Refuse(outer, "%s", query->translator.refusal);
  return Embed(outer, &query->translator, RemoteQuerySql(query));
}

// Makes each of a union's columns cover the next part's too. Refuses if no column can.
static bool Unite(Translator* translator, List* columns, List* others) {
  ListCell* column;
  ListCell* other;
  forboth (column, columns, other, others) {
    Fragment* a = lfirst(column);
    const Fragment* b = lfirst(other);
    if (a->padded_length != b->padded_length) {
      return Refuse(translator, "the padding of a char differs from row to row");
    }
    if (a->scale.places != b->scale.places) a->scale = OwnScale();
  }
  return true;
}

const char* AddSubquery(Translator* translator, Index relid, List* selects) {
  if (!MayBeRefused(translator)) return NULL;
  List* texts = NIL;
  List* outputs = NIL;
  ListCell* cell;
  foreach (cell, selects) {
    List* own = NIL;
    const char* sql = TranslateSelect(translator, lfirst(cell), &own);
    if (sql == NULL) return NULL;
    if (!Unite(translator, own, outputs)) return NULL;
    outputs = own;
    texts = lappend(texts, psprintf("(%s)", sql));
  }
  FromItem* item = AddFromItem(translator, relid, true);
  int read_count = 0;
  foreach (cell, ((Select*)linitial(selects))->columns) {
    Fragment* column = NULL;
    if (lfirst(cell) != NULL) {
      column = list_nth(outputs, read_count++);
      column->sql = ColumnSql(item->alias, column->sql);
    }
    item->columns = lappend(item->columns, column);
  }
  const char* sql = JoinStrings(texts, " UNION ALL ");
  return WithAlias(list_length(texts) == 1 ? sql : psprintf("(%s)", sql), item->alias);
}

// Returns `x` if the test is `x = <the subquery's output>`, with a built-in operator on one kind.
static Expr* TestedValue(const SubPlan* subquery) {
  const OpExpr* test = (OpExpr*)subquery->testexpr;
  if (subquery->subLinkType != ANY_SUBLINK || !IsA(test, OpExpr) ||
      test->opno >= FirstGenbkiObjectId || strcmp(get_opname(test->opno), "=") != 0 ||
      !IsA(WithoutRelabel(lsecond(test->args)), Param)) {
    return NULL;
  }
  const Kind left = KindOf(linitial(test->args));
  const Kind right = KindOf(lsecond(test->args));
  const bool is_alike = left == right || (IsIntegerKind(left) && IsIntegerKind(right));
  return is_alike && !IsRowFree(linitial(test->args)) ? linitial(test->args) : NULL;
}

Fragment* TranslateSubPlan(Translator* translator, SubPlan* subquery) {
  const RelOptInfo* rel = translator->relation;
  PlannerInfo* root = list_nth(translator->root->glob->subroots, subquery->plan_id - 1);
  Expr* tested = TestedValue(subquery);
  const bool is_plain =
      tested != NULL && subquery->parParam == NIL && translator->root->rowMarks == NIL;
  const RemoteQuery* query = is_plain ? WholeQuery(root) : NULL;
  if (query == NULL || query->relation->serverid != rel->serverid ||
      query->relation->userid != rel->userid) {
    return Refuse(translator, "it has a subquery");
  }
  Fragment* value = MayBeRefused(translator) ? Translate(translator, tested) : NULL;
  if (value == NULL) return NULL;
  if (value->scale.is_own) return Refuse(translator, "it looks a quotient up in a subquery");
  if (EqualitySql(translator, value, ((OpExpr*)subquery->testexpr)->inputcollid) == NULL)
    return NULL;
  List* outputs = NIL;
  const char* sql = TranslateSelect(translator, &(Select){query, OutputsOf(root)}, &outputs);
  if (sql == NULL) return NULL;
  return Combine(BOOLOID, psprintf("(%s IN (%s))", value->sql, sql), list_make1(value));
}
