// Plans the scan of a foreign table, with its conditions. It never reaches the server.

#include "postgres.h"

#include "plan/planner.h"

#include "access/sysattr.h"
#include "base/options.h"
#include "catalog/pg_type.h"
#include "deparse/remote_query.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/syscache.h"

#define ROWS_BEFORE_ANALYZE 1e6
#define REQUEST_COST 100.0

enum { MAX_WHERE_BYTES = 100 << 10 };

// A fragment for each condition that the server could test, and otherwise NULL.
static List* TranslateConditions(RemoteQuery* query, List* conditions) {
  Translator* translator = &query->translator;
  const bool pushes = IsTurnedOn(translator->table, "pushdown");
  size_t bytes = 0;
  List* fragments = NIL;
  ListCell* cell;
  foreach (cell, conditions) {
    Expr* condition = lfirst_node(RestrictInfo, cell)->clause;
    Fragment* fragment = pushes ? TranslateWhole(translator, condition)
                                : Refuse(translator, "the option pushdown is off");
    if (fragment != NULL) bytes += strlen(fragment->sql);
    if (fragment != NULL && bytes > MAX_WHERE_BYTES) {
      fragment = Refuse(translator, "the query is too large");
    }
    if (fragment == NULL) NoteRefusal(query, "WHERE");
    fragments = lappend(fragments, fragment);
    Assume(translator, condition, IS_TRUE);
  }
  return fragments;
}

static void SplitConditions(RemoteQuery* query, RelOptInfo* rel) {
  // PostgreSQL tests those that read no row before any other.
  List* conditions = NIL;
  int row_free_count = 0;
  ListCell* cell;
  foreach (cell, rel->baserestrictinfo) {
    RestrictInfo* condition = lfirst(cell);
    const int position = condition->pseudoconstant ? row_free_count++ : list_length(conditions);
    conditions = list_insert_nth(conditions, position, condition);
  }
  List* fragments = TranslateConditions(query, conditions);
  const bool has_local = list_member_ptr(fragments, NULL);
  foreach (cell, conditions) {
    RestrictInfo* condition = lfirst(cell);
    const Fragment* fragment = list_nth(fragments, foreach_current_index(cell));
    if (fragment != NULL && fragment->may_raise &&
        (has_local || !restriction_is_securely_promotable(condition, rel))) {
      fragment = Refuse(&query->translator, "it could fail on a row that another test drops");
      NoteRefusal(query, "WHERE");
    }
    if (fragment == NULL) {
      query->local_conditions = lappend(query->local_conditions, condition->clause);
    } else {
      query->remote_conditions = lappend(query->remote_conditions, condition->clause);
      query->where = lappend(query->where, (char*)fragment->sql);
    }
  }
}

static void SelectColumns(RemoteQuery* query, const RelOptInfo* rel) {
  Bitmapset* used = NULL;
  pull_varattnos((Node*)rel->reltarget->exprs, rel->relid, &used);
  pull_varattnos((Node*)query->local_conditions, rel->relid, &used);
  const bool uses_row = bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, used);
  for (AttrNumber column = 1; column <= rel->max_attr; ++column) {
    if (!uses_row && !bms_is_member(column - FirstLowInvalidHeapAttributeNumber, used)) continue;
    HeapTuple attribute = SearchSysCacheAttNum(query->translator.table, column);
    if (attribute == NULL) continue;
    ReleaseSysCache(attribute);
    SelectOutput(query, column, TranslateColumn(&query->translator, column));
  }
}

void PlanConditions(PlannerInfo* root, RelOptInfo* rel, Oid table) {
  RemoteQuery* query = palloc0(sizeof(RemoteQuery));
  query->translator = (Translator){.relid = rel->relid,
                                   .table = table,
                                   .pushes_arithmetic = IsTurnedOn(table, "numeric_arithmetic")};
  query->relation = rel;
  query->refusals = (List**)palloc0(sizeof(List*));
  SplitConditions(query, rel);
  SelectColumns(query, rel);
  rel->fdw_private = query;

  if (rel->tuples < 0) rel->tuples = ROWS_BEFORE_ANALYZE;
  set_baserel_size_estimates(root, rel);
  const Selectivity share =
      clauselist_selectivity(root, query->remote_conditions, rel->relid, JOIN_INNER, NULL);
  query->rows = clamp_row_est(rel->tuples * share);
  // All rows arrive before the first is returned.
  query->cost = REQUEST_COST + query->rows * cpu_tuple_cost;
}

void AddScanPath(PlannerInfo* root, RelOptInfo* rel, Oid table) {
  RemoteQuery* query = rel->fdw_private;
  QualCost tests;
  cost_qual_eval(&tests, query->local_conditions, root);
  const Cost total = query->cost + tests.startup + query->rows * (cpu_tuple_cost + tests.per_tuple);
  add_path(rel, (Path*)create_foreignscan_path(root, rel, NULL, rel->rows, query->cost, total, NIL,
                                               rel->lateral_relids, NULL, list_make1(query)));
}

static Node* PushedCount(const RemoteQuery* query, Node* count) {
  if (query->limit != NULL && count != NULL) return count;
  return (Node*)makeNullConst(INT8OID, -1, InvalidOid);
}

ForeignScan* MakeScanPlan(PlannerInfo* root, RelOptInfo* rel, Oid table, ForeignPath* path,
                          List* tlist, List* scan_clauses, Plan* outer_plan) {
  RemoteQuery* query = linitial(path->fdw_private);
  const Translator* translator = &query->translator;
  List* local = query->local_conditions;
  List* rechecked = NIL;
  if (!query->is_grouped) {
    List* all = extract_actual_clauses(scan_clauses, false);
    local = list_difference(all, query->remote_conditions);
    rechecked = list_difference(all, local);
  }
  const Query* parse = root->parse;
  if ((parse->hasAggs || parse->groupClause != NIL) &&
      (bms_membership(root->all_baserels) == BMS_MULTIPLE || IS_OTHER_REL(rel))) {
    Refuse(&query->translator, "the query reads more than one table");
    NoteRefusal(query, "aggregation");
  }
  List* columns = NIL;
  for (int column = -1; (column = bms_next_member(translator->columns, column)) >= 0;) {
    columns = lappend_int(columns, column);
  }
  RemoteQuery unlimited = *query;
  unlimited.limit = NULL;
  List* expressions = list_copy(translator->placeholder_expressions);
  expressions = lappend(expressions, PushedCount(query, parse->limitCount));
  expressions = lappend(expressions, PushedCount(query, parse->limitOffset));
  List* private =
      list_make5(makeString(RemoteQuerySql(query)), makeString(RemoteQuerySql(&unlimited)),
                 translator->placeholders, query->outputs, columns);
  private = lappend(private, *query->refusals);
  private = lappend(private, makeBoolean(translator->has_arithmetic));
  private = lappend(private, makeBoolean(!query->is_grouped && query->limit == NULL));
  return make_foreignscan(tlist, local, query->is_grouped ? 0 : rel->relid, expressions, private,
                          query->scan_tlist, rechecked, outer_plan);
}
