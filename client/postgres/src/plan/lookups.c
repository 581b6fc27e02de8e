// Plans scans that run once for each row of an outer query or of a nested loop, and look up that
// row's key. Each run is a request, so the plan also has SQL that fetches the answers for all keys
// at once; see exec/prefetch.h.

#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "plan/planner.h"
#include "utils/lsyscache.h"

// PostgreSQL tests this many rows in less time than a request takes.
enum { FEW_ROWS = 1000 };

// Whether it reads a value of an outer query's row.
static bool IsCorrelated(const PlannerInfo* root, Expr* expression) {
  if (root->parent_root == NULL || expression == NULL) return false;
  const Bitmapset* used = pull_paramids(expression);
  for (root = root->parent_root; root != NULL; root = root->parent_root) {
    ListCell* cell;
    foreach (cell, root->plan_params) {
      if (bms_is_member(lfirst_node(PlannerParamItem, cell)->paramId, used)) return true;
    }
  }
  return false;
}

static bool IsColumnOf(Expr* expression, Relids tables) {
  const Var* column = (Var*)WithoutRelabel(expression);
  return IsA(column, Var) && bms_is_member(column->varno, tables);
}

// Returns NULL unless the condition says that a column of these tables equals something.
static LookupKey* AsEquality(Expr* condition, Relids tables) {
  const OpExpr* test = (OpExpr*)condition;
  if (!IsA(test, OpExpr) || list_length(test->args) != 2) return NULL;
  const int side = IsColumnOf(linitial(test->args), tables) ? 0 : 1;
  LookupKey* key = palloc(sizeof(LookupKey));
  *key = (LookupKey){.column = list_nth(test->args, side),
                     .value = list_nth(test->args, 1 - side),
                     .equality = side == 0 ? test->opno : get_commutator(test->opno),
                     .collation = test->inputcollid};
  const bool is_key = IsColumnOf(key->column, tables) && OidIsValid(key->equality) &&
                      op_hashjoinable(key->equality, exprType((Node*)key->column));
  return is_key ? key : NULL;
}

static LookupKey* AsCorrelatedKey(const PlannerInfo* root, Expr* condition, Relids tables) {
  LookupKey* key = IsCorrelated(root, condition) ? AsEquality(condition, tables) : NULL;
  return key != NULL && IsRowFree(key->value) ? key : NULL;
}

bool HindersPrefetch(PlannerInfo* root, const RelOptInfo* rel, Expr* condition) {
  if (!IsCorrelated(root, condition) || AsCorrelatedKey(root, condition, rel->relids) != NULL) {
    return false;
  }
  List* keys = NIL;
  ListCell* cell;
  foreach (cell, rel->baserestrictinfo) {
    RestrictInfo* other = lfirst(cell);
    if (AsCorrelatedKey(root, other->clause, rel->relids) != NULL) keys = lappend(keys, other);
  }
  return keys != NIL &&
         rel->tuples * clauselist_selectivity(root, keys, rel->relid, JOIN_INNER, NULL) <= FEW_ROWS;
}

static void AddKeyedCondition(RemoteQuery* query, Expr* condition, const char* sql,
                              LookupKey* key) {
  query->remote_conditions = lappend(query->remote_conditions, condition);
  query->where = lappend(query->where, (char*)sql);
  if (key == NULL) return;
  key->condition_sql = sql;
  key->column_sql = TranslateWhole(&query->translator, key->column)->sql;
  query->lookup_keys = lappend(query->lookup_keys, key);
}

void AddCondition(PlannerInfo* root, RemoteQuery* query, Expr* condition, const char* sql) {
  AddKeyedCondition(query, condition, sql,
                    AsCorrelatedKey(root, condition, query->relation->relids));
}

// Pushes a join condition, if it compares a column with a value of the loop's outer row.
static void AddOuterKey(PlannerInfo* root, RemoteQuery* query, Expr* condition) {
  LookupKey* key = AsEquality(condition, query->relation->relids);
  if (key == NULL || bms_overlap(pull_varnos(root, (Node*)key->value), query->relation->relids) ||
      contain_volatile_functions((Node*)key->value) || contain_subplans((Node*)key->value)) {
    return;
  }
  // The outer row's columns become parameters only when the plan is made.
  Param* stand_in = makeNode(Param);
  stand_in->paramkind = PARAM_EXEC;
  stand_in->paramid = -1;
  stand_in->paramtype = exprType((Node*)key->value);
  Translator translator = query->translator;
  const Fragment* test = TranslateOperator(&translator, key->equality,
                                           list_make2(key->column, stand_in), key->collation);
  if (test == NULL || translator.needs_fallback) return;
  llast(translator.placeholder_expressions) = key->value;
  query->translator = translator;
  AddKeyedCondition(query, condition, test->sql, key);
}

static bool IsMember(PlannerInfo* root, RelOptInfo* rel, EquivalenceClass* class,
                     EquivalenceMember* member, void* column) {
  return equal(WithoutRelabel(member->em_expr), column);
}

static List* JoinConditions(PlannerInfo* root, RelOptInfo* rel) {
  List* conditions = list_copy(rel->joininfo);
  if (!rel->has_eclass_joins) return conditions;
  ListCell* cell;
  foreach (cell, rel->reltarget->exprs) {
    conditions =
        list_concat(conditions, generate_implied_equalities_for_column(
                                    root, rel, IsMember, lfirst(cell), rel->lateral_referencers));
  }
  return conditions;
}

void AddLookupPaths(PlannerInfo* root, RelOptInfo* rel) {
  const RemoteQuery* whole = rel->fdw_private;
  List* conditions = JoinConditions(root, rel);
  List* outer_sides = NIL;
  ListCell* cell;
  foreach (cell, conditions) {
    RestrictInfo* condition = lfirst(cell);
    if (!join_clause_is_movable_to(condition, rel)) continue;
    Relids outer =
        bms_difference(bms_union(condition->clause_relids, rel->lateral_relids), rel->relids);
    if (bms_is_empty(outer)) continue;
    outer_sides = list_append_unique_ptr(outer_sides, get_baserel_parampathinfo(root, rel, outer));
  }
  foreach (cell, outer_sides) {
    const ParamPathInfo* outer = lfirst(cell);
    RemoteQuery* query = CopyQuery(whole);
    ListCell* clause;
    foreach (clause, outer->ppi_clauses) {
      AddOuterKey(root, query, lfirst_node(RestrictInfo, clause)->clause);
    }
    List* keys = list_difference_ptr(query->remote_conditions, whole->remote_conditions);
    if (keys == NIL) continue;
    EstimateRequest(query,
                    whole->rows * clauselist_selectivity(root, keys, rel->relid, JOIN_INNER, NULL));
    add_path(rel, ScanPath(root, query, outer->ppi_rows, outer->ppi_req_outer));
  }
}

List* PlanPrefetch(const RemoteQuery* query) {
  // Such a query has a row even for a key that no row has, unless HAVING drops it.
  const bool is_one_group = query->is_grouped && query->group_by == NIL;
  if (query->lookup_keys == NIL || query->grouping_sets != NIL ||
      (is_one_group && query->having != NIL))
    return NIL;
  RemoteQuery* all = CopyQuery(query);
  all->limit = NULL;
  List* keys = NIL;
  List* outputs = NIL;
  ListCell* cell;
  foreach (cell, query->lookup_keys) {
    const LookupKey* key = lfirst(cell);
    all->where = list_delete_ptr(all->where, (char*)key->condition_sql);
    const int item = SelectItem(all, key->column_sql);
    if (query->is_grouped) all->group_by = lappend(all->group_by, (char*)key->column_sql);
    keys =
        lappend(keys, list_make3_oid(exprType((Node*)key->column), key->equality, key->collation));
    outputs =
        lappend(outputs, MakeOutput(list_length(keys), OUTPUT_VALUE, -1, list_make1_int(item)));
  }
  RemoteQuery* none = CopyQuery(query);
  none->where = list_make1("false");
  none->limit = NULL;
  return list_make4(makeString(RemoteQuerySql(all)),
                    makeString(is_one_group ? RemoteQuerySql(none) : ""), keys, outputs);
}
