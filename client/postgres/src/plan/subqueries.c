// Lets a subquery in FROM, a WITH query or a UNION ALL be joined and grouped on the server, as a
// foreign table is. PostgreSQL asks a wrapper about the joins and groups of a relation that has its
// routines, so a hook gives them to each such relation that the server can compute whole.

#include "postgres.h"

#include "deparse/subqueries.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "plan/planner.h"

static set_rel_pathlist_hook_type next_hook = NULL;

// The planner's state for a WITH query that is computed once.
static PlannerInfo* WithQueryRoot(PlannerInfo* root, const RangeTblEntry* entry) {
  for (Index level = 0; level < entry->ctelevelsup; ++level) root = root->parent_root;
  ListCell* query;
  ListCell* plan;
  forboth (query, root->parse->cteList, plan, root->cte_plan_ids) {
    if (strcmp(lfirst_node(CommonTableExpr, query)->ctename, entry->ctename) != 0) continue;
    return lfirst_int(plan) > 0 ? list_nth(root->glob->subroots, lfirst_int(plan) - 1) : NULL;
  }
  return NULL;
}

// A Select of those `columns` whose numbers the Vars of `read` have.
static Select* MakeSelect(const RemoteQuery* query, List* read, List* columns, int column_count) {
  Select* select = palloc(sizeof(Select));
  *select = (Select){query};
  for (int i = 0; i < column_count; ++i) select->columns = lappend(select->columns, NULL);
  ListCell* variable;
  ListCell* column;
  forboth (variable, read, column, columns) {
    lfirst(list_nth_cell(select->columns, lfirst_node(Var, variable)->varattno - 1)) =
        lfirst(column);
  }
  return select;
}

static bool AreColumnsOf(const RelOptInfo* rel, List* expressions) {
  ListCell* cell;
  foreach (cell, expressions) {
    const Var* column = lfirst(cell);
    if (!IsA(column, Var) || column->varno != (int)rel->relid || column->varattno <= 0)
      return false;
  }
  return true;
}

static List* ConditionsOf(const RelOptInfo* rel) {
  List* conditions = NIL;
  ListCell* cell;
  foreach (cell, rel->baserestrictinfo) {
    conditions = lappend(conditions, lfirst_node(RestrictInfo, cell)->clause);
  }
  return conditions;
}

static List* SubquerySelects(const RelOptInfo* rel, PlannerInfo* inner) {
  const RemoteQuery* query = inner == NULL ? NULL : WholeQuery(inner);
  if (query == NULL) return NIL;
  List* read = pull_var_clause((Node*)list_make2(rel->reltarget->exprs, ConditionsOf(rel)),
                               PVC_INCLUDE_PLACEHOLDERS);
  if (!AreColumnsOf(rel, read)) return NIL;
  List* outputs = OutputsOf(inner);
  List* columns = NIL;
  ListCell* cell;
  foreach (cell, read) {
    columns = lappend(columns, list_nth(outputs, lfirst_node(Var, cell)->varattno - 1));
  }
  return list_make1(MakeSelect(query, read, columns, rel->max_attr));
}

// Each part of a union has been given the union's conditions, and the columns that are read.
static List* UnionSelects(const PlannerInfo* root, const RelOptInfo* rel) {
  if (!AreColumnsOf(rel, rel->reltarget->exprs)) return NIL;
  List* selects = NIL;
  ListCell* cell;
  foreach (cell, root->append_rel_list) {
    const AppendRelInfo* link = lfirst(cell);
    if (link->parent_relid != rel->relid) continue;
    RelOptInfo* part = root->simple_rel_array[link->child_relid];
    if (IS_DUMMY_REL(part)) continue;
    const RemoteQuery* query = IsRemoteRelation(part) ? part->fdw_private : NULL;
    if (query == NULL || query->local_conditions != NIL || query->keeps_all_local) return NIL;
    const RelOptInfo* first = selects == NIL ? part : ((Select*)linitial(selects))->query->relation;
    if (part->serverid != first->serverid || part->userid != first->userid) return NIL;
    selects = lappend(
        selects, MakeSelect(query, rel->reltarget->exprs, part->reltarget->exprs, rel->max_attr));
  }
  return selects;
}

static void AdoptRelation(PlannerInfo* root, RelOptInfo* rel, List* selects, List* conditions) {
  const RemoteQuery* inner = ((Select*)linitial(selects))->query;
  rel->serverid = inner->relation->serverid;
  rel->userid = inner->relation->userid;
  RemoteQuery* query = NewQuery(root, rel);
  query->selects = selects;
  query->from = AddSubquery(&query->translator, rel->relid, selects);
  ListCell* cell;
  foreach (cell, conditions) {
    const Fragment* test =
        query->from == NULL ? NULL : TranslateWhole(&query->translator, lfirst(cell));
    if (test == NULL) query->from = NULL;
    if (test != NULL) AddCondition(root, query, lfirst(cell), test->sql);
  }
  if (query->from == NULL) {
    query->refusals = inner->refusals;
    NoteRefusal(query, "the outer query");
    rel->serverid = InvalidOid;
    return;
  }
  EstimateRequest(query, rel->rows);
  rel->fdwroutine = inner->relation->fdwroutine;
  rel->useridiscurrent = inner->relation->useridiscurrent;
  rel->fdw_private = query;
}

static void OfferSubquery(PlannerInfo* root, RelOptInfo* rel, Index relid, RangeTblEntry* entry) {
  if (next_hook != NULL) next_hook(root, rel, relid, entry);
  // The server may move a condition into a subquery, which a security barrier forbids.
  if (entry->security_barrier || IS_DUMMY_REL(rel) || !bms_is_empty(rel->lateral_relids) ||
      root->rowMarks != NIL) {
    return;
  }
  List* selects = NIL;
  if (entry->rtekind == RTE_SUBQUERY) {
    selects = entry->inh ? UnionSelects(root, rel) : SubquerySelects(rel, rel->subroot);
  } else if (entry->rtekind == RTE_CTE && !entry->self_reference) {
    selects = SubquerySelects(rel, WithQueryRoot(root, entry));
  }
  if (selects != NIL) AdoptRelation(root, rel, selects, entry->inh ? NIL : ConditionsOf(rel));
}

void InstallSubqueryHook(void) {
  next_hook = set_rel_pathlist_hook;
  set_rel_pathlist_hook = OfferSubquery;
}
