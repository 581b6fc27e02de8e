// Plans the scan of a foreign table, with its conditions. It never reaches the server.

#include "postgres.h"

#include "plan/planner.h"

#include "access/sysattr.h"
#include "base/options.h"
#include "catalog/pg_type.h"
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
static List* TranslateConditions(PlannerInfo* root, RemoteQuery* query, List* conditions) {
  Translator* translator = &query->translator;
  size_t bytes = 0;
  List* fragments = NIL;
  ListCell* cell;
  foreach (cell, conditions) {
    Expr* condition = lfirst_node(RestrictInfo, cell)->clause;
    Fragment* fragment = NULL;
    if (query->keeps_all_local) {
      Refuse(translator, "the option pushdown is off");
    } else if (HindersPrefetch(root, query->relation, condition)) {
      Refuse(translator, "it differs for each outer row, whose key leaves few rows");
    } else {
      fragment = TranslateWhole(translator, condition);
    }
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

static void SplitConditions(PlannerInfo* root, RemoteQuery* query, List* given) {
  // PostgreSQL tests those that read no row before any other.
  List* conditions = NIL;
  int row_free_count = 0;
  ListCell* cell;
  foreach (cell, given) {
    RestrictInfo* condition = lfirst(cell);
    const int position = condition->pseudoconstant ? row_free_count++ : list_length(conditions);
    conditions = list_insert_nth(conditions, position, condition);
  }
  List* fragments = TranslateConditions(root, query, conditions);
  const bool has_local = list_member_ptr(fragments, NULL);
  foreach (cell, conditions) {
    RestrictInfo* condition = lfirst(cell);
    const Fragment* fragment = list_nth(fragments, foreach_current_index(cell));
    if (fragment != NULL && fragment->may_raise &&
        (has_local || !restriction_is_securely_promotable(condition, query->relation))) {
      fragment = Refuse(&query->translator, "it could fail on a row that another test drops");
      NoteRefusal(query, "WHERE");
    }
    if (fragment == NULL) {
      query->local_conditions = lappend(query->local_conditions, condition->clause);
    } else {
      AddCondition(root, query, condition->clause, fragment->sql);
    }
  }
}

static void SelectColumns(RemoteQuery* query, Oid table, List* expressions) {
  const RelOptInfo* rel = query->relation;
  Bitmapset* used = NULL;
  pull_varattnos((Node*)expressions, rel->relid, &used);
  pull_varattnos((Node*)query->local_conditions, rel->relid, &used);
  const bool uses_row = bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, used);
  for (AttrNumber column = 1; column <= rel->max_attr; ++column) {
    if (!uses_row && !bms_is_member(column - FirstLowInvalidHeapAttributeNumber, used)) continue;
    HeapTuple attribute = SearchSysCacheAttNum(table, column);
    if (attribute == NULL) continue;
    ReleaseSysCache(attribute);
    SelectOutput(query, column,
                 TranslateColumn(&query->translator, TableColumn(rel->relid, table, column)));
  }
}

void EstimateRequest(RemoteQuery* query, double rows) {
  query->rows = clamp_row_est(rows);
  // All rows arrive before the first is returned.
  query->cost = REQUEST_COST + query->rows * cpu_tuple_cost;
}

// A query for the columns that `wanted` reads, in the rows that pass the conditions.
static RemoteQuery* PlanScan(PlannerInfo* root, RelOptInfo* rel, Oid table, List* conditions,
                             List* wanted, bool is_fallback) {
  RemoteQuery* query = NewQuery(root, rel);
  query->translator.is_fallback = is_fallback;
  query->keeps_all_local = !IsTurnedOn(table, "pushdown");
  query->from = AddTable(&query->translator, rel->relid, table, false);
  SplitConditions(root, query, conditions);
  SelectColumns(query, table, wanted);
  EstimateRequest(query, rel->tuples * clauselist_selectivity(root, query->remote_conditions,
                                                              rel->relid, JOIN_INNER, NULL));
  return query;
}

Path* ScanPath(PlannerInfo* root, RemoteQuery* query, double rows, Relids outer) {
  QualCost tests;
  cost_qual_eval(&tests, query->local_conditions, root);
  const Cost total = query->cost + tests.startup + query->rows * (cpu_tuple_cost + tests.per_tuple);
  return (Path*)create_foreignscan_path(root, query->relation, NULL, rows, query->cost, total, NIL,
                                        outer, query->fallback, list_make1(query));
}

// The fallback tests the conditions that the server would have. The scan still tests the others.
static void AddFallback(PlannerInfo* root, RemoteQuery* query, Oid table) {
  RelOptInfo* rel = query->relation;
  List* conditions = NIL;
  ListCell* cell;
  foreach (cell, rel->baserestrictinfo) {
    if (list_member_ptr(query->remote_conditions, lfirst_node(RestrictInfo, cell)->clause)) {
      conditions = lappend(conditions, lfirst(cell));
    }
  }
  List* wanted = list_concat_copy(rel->reltarget->exprs, query->local_conditions);
  RemoteQuery* plain = PlanScan(root, rel, table, conditions, wanted, true);
  FallBackOn(root, query, ScanPath(root, plain, query->rows, rel->lateral_relids));
}

void PlanConditions(PlannerInfo* root, RelOptInfo* rel, Oid table) {
  if (rel->tuples < 0) rel->tuples = ROWS_BEFORE_ANALYZE;
  set_baserel_size_estimates(root, rel);
  rel->fdw_private =
      PlanScan(root, rel, table, rel->baserestrictinfo, rel->reltarget->exprs, false);
}

void AddScanPath(PlannerInfo* root, RelOptInfo* rel, Oid table) {
  RemoteQuery* query = rel->fdw_private;
  if (query->translator.needs_fallback) AddFallback(root, query, table);
  add_path(rel, ScanPath(root, query, rel->rows, rel->lateral_relids));
  if (query->fallback == NULL && !query->keeps_all_local) AddLookupPaths(root, rel);
}

static Node* PushedCount(const RemoteQuery* query, Node* count) {
  if (query->limit != NULL && count != NULL) return count;
  return (Node*)makeNullConst(INT8OID, -1, InvalidOid);
}

static Paging PagingOf(const RemoteQuery* query) {
  if (query->translator.is_compound || query->grouping_sets != NIL) return NO_PAGES;
  return query->is_grouped || query->limit != NULL ? PAGES_BY_OFFSET : PAGES_BY_RANGE;
}

static List* PlanExpressions(const RemoteQuery* query, const Query* parse) {
  List* expressions = list_copy(query->translator.placeholder_expressions);
  ListCell* cell;
  foreach (cell, query->lookup_keys) {
    expressions = lappend(expressions, ((LookupKey*)lfirst(cell))->value);
  }
  expressions = lappend(expressions, PushedCount(query, parse->limitCount));
  return lappend(expressions, PushedCount(query, parse->limitOffset));
}

static List* PlanPrivate(const RemoteQuery* query) {
  const Translator* translator = &query->translator;
  RemoteQuery unlimited = *query;
  unlimited.limit = NULL;
  void* const fields[] = {
      [PLAN_SQL] = makeString(RemoteQuerySql(query)),
      [PLAN_SQL_WITHOUT_LIMIT] = makeString(RemoteQuerySql(&unlimited)),
      [PLAN_HOLES] = translator->placeholders,
      [PLAN_OUTPUTS] = query->outputs,
      [PLAN_TABLES] = translator->tables,
      [PLAN_COLUMNS] = translator->columns,
      [PLAN_USER] = list_make1_oid(query->relation->userid),
      [PLAN_REFUSALS] = *query->refusals,
      [PLAN_HAS_ARITHMETIC] = makeBoolean(translator->has_arithmetic),
      [PLAN_USES_SESSION_ZONE] = makeBoolean(translator->uses_session_zone),
      [PLAN_PAGING] = makeInteger(PagingOf(query)),
      [PLAN_PREFETCH] = PlanPrefetch(query),
  };
  List* private = NIL;
  for (size_t i = 0; i < lengthof(fields); ++i) private = lappend(private, fields[i]);
  return private;
}

ForeignScan* MakeScanPlan(PlannerInfo* root, RelOptInfo* rel, Oid table, ForeignPath* path,
                          List* tlist, List* scan_clauses, Plan* outer_plan) {
  RemoteQuery* query = linitial(path->fdw_private);
  List* local = query->local_conditions;
  List* rechecked = NIL;
  if (IS_SIMPLE_REL(rel)) {
    List* all = extract_actual_clauses(scan_clauses, false);
    local = query->translator.is_fallback ? list_intersection(all, query->local_conditions)
                                          : list_difference(all, query->remote_conditions);
    if (root->rowMarks != NIL) rechecked = list_intersection(all, query->remote_conditions);
  }
  const Query* parse = root->parse;
  if ((parse->hasAggs || parse->groupClause != NIL) && !query->is_grouped &&
      !bms_equal(rel->relids, root->all_baserels)) {
    Refuse(&query->translator, "it comes after a local join or union");
    NoteRefusal(query, "aggregation");
  }
  return make_foreignscan(tlist, local, IS_SIMPLE_REL(rel) ? rel->relid : 0,
                          PlanExpressions(query, parse), PlanPrivate(query), query->scan_tlist,
                          rechecked, outer_plan);
}
