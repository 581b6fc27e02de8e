// Pushes what comes after the scan: grouping, DISTINCT, ORDER BY and LIMIT.

#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "plan/planner.h"
#include "utils/selfuncs.h"

// The server limits the keys' bits. It has room for this many columns of any type, or quotients.
enum { MAX_KEYS = 100 };

// The server is faster at each stage, so its path is made clearly cheaper than any that continues
// locally from the stage before.
#define STAGE_COST_FACTOR 0.9

// Starts a stage from a copy of the one before it. Returns NULL if nothing more can be pushed down,
// as when PostgreSQL must still filter the rows.
static RemoteQuery* NextStage(const RemoteQuery* before, const char* clause) {
  RemoteQuery* query = CopyQuery(before);
  query->cost *= STAGE_COST_FACTOR;
  if (query->keeps_all_local) {
    Refuse(&query->translator, "the option pushdown is off");
  } else if (query->local_conditions != NIL) {
    Refuse(&query->translator, "it comes after a local filter");
  } else {
    return query;
  }
  NoteRefusal(query, clause);
  return NULL;
}

// Selects a key of GROUP BY or ORDER BY, unless it is a numeric that the result would hold as a
// float.
static char* SelectKey(RemoteQuery* query, const Fragment* fragment, const char* sql) {
  if (!fragment->scale.is_own) SelectItem(query, sql);
  return (char*)sql;
}

static bool AddKeys(RemoteQuery* query, const PlannerInfo* root, List* clauses) {
  Translator* translator = &query->translator;
  ListCell* cell;
  foreach (cell, clauses) {
    Expr* key = (Expr*)get_sortgroupclause_expr(lfirst(cell), root->processed_tlist);
    if (IsRowFree(key) || list_member(translator->keys, key)) continue;
    Fragment* fragment = TranslateWhole(translator, key);
    if (fragment != NULL && fragment->scale.variation == VARIES) {
      fragment = TranslateWithScale(translator, key);
    }
    if (fragment == NULL) return false;
    const char* sql = EqualitySql(translator, fragment, exprCollation((Node*)key));
    if (sql == NULL || !IsUsualEquality(translator, lfirst(cell), fragment->type) ||
        !CanBeReadBack(translator, fragment)) {
      return false;
    }
    if (list_length(translator->keys) == MAX_KEYS) {
      return Refuse(translator, "more than %d keys may be too wide for the server", MAX_KEYS) !=
             NULL;
    }
    fragment->scale =
        GroupScale(translator, fragment->scale, psprintf("min(%s)", fragment->scale.sql));
    translator->keys = lappend(translator->keys, key);
    translator->key_fragments = lappend(translator->key_fragments, fragment);
    AddScanColumn(query, key, fragment);
    query->group_by = lappend(query->group_by, SelectKey(query, fragment, sql));
  }
  // Keys that are the same in every row make one group, or none.
  if (clauses != NIL && translator->keys == NIL) query->having = list_make1("(count(*) > 0)");
  translator->is_over_groups = true;
  return true;
}

static int KeyIndex(const Query* parse, int reference) {
  ListCell* cell;
  foreach (cell, parse->groupClause) {
    if ((int)lfirst_node(SortGroupClause, cell)->tleSortGroupRef == reference) break;
  }
  return list_cell_number(parse->groupClause, cell);
}

// A set blanks the keys that it lacks, so the server must be able to tell each from the others.
static bool AddGroupingSets(RemoteQuery* query, const Query* parse) {
  List* different = NIL;
  ListCell* cell;
  foreach (cell, query->group_by)
    different = list_append_unique(different, makeString(lfirst(cell)));
  if (list_length(different) != list_length(parse->groupClause)) {
    return Refuse(&query->translator, "a key of a grouping set is a constant, or repeats another");
  }
  // The planner has expanded ROLLUP and CUBE, and each set lists its keys' sort references.
  foreach (cell, parse->groupingSets) {
    List* keys = NIL;
    ListCell* reference;
    foreach (reference, (List*)lfirst(cell)) {
      keys = lappend(keys, list_nth(query->group_by, KeyIndex(parse, lfirst_int(reference))));
    }
    query->grouping_sets = lappend(query->grouping_sets, keys);
  }
  return MayBeRefused(&query->translator);
}

// Adds to the scan the aggregates that PostgreSQL needs to evaluate an expression on the groups.
// Returns true if one of them cannot be pushed down.
static bool LacksInputs(Node* node, RemoteQuery* query) {
  if (node == NULL || tlist_member((Expr*)node, query->scan_tlist) != NULL) return false;
  if (IsA(node, Aggref) || IsA(node, Var) || IsA(node, GroupingFunc) || IsA(node, PlaceHolderVar)) {
    const Fragment* fragment = TranslateWhole(&query->translator, (Expr*)node);
    if (fragment != NULL) AddScanColumn(query, (Expr*)node, fragment);
    return fragment == NULL;
  }
  return expression_tree_walker(node, LacksInputs, query);
}

static void SplitHaving(RemoteQuery* query, List* conditions) {
  List* fragments = NIL;
  ListCell* cell;
  foreach (cell, conditions) {
    fragments = lappend(fragments, TranslateWhole(&query->translator, lfirst(cell)));
    if (llast(fragments) == NULL) NoteRefusal(query, "HAVING");
    Assume(&query->translator, lfirst(cell), IS_TRUE);
  }
  const bool has_local = list_member_ptr(fragments, NULL);
  foreach (cell, conditions) {
    const Fragment* fragment = list_nth(fragments, foreach_current_index(cell));
    if (fragment == NULL || (fragment->may_raise && has_local)) {
      query->local_conditions = lappend(query->local_conditions, lfirst(cell));
    } else {
      query->having = lappend(query->having, (char*)fragment->sql);
    }
  }
}

static bool GroupRows(RemoteQuery* query, PlannerInfo* root, List* key_clauses, List* having,
                      const PathTarget* target) {
  query->is_grouped = true;
  query->items = query->outputs = query->scan_tlist = NIL;
  if (!AddKeys(query, root, key_clauses)) return false;
  if (root->parse->groupingSets != NIL && !AddGroupingSets(query, root->parse)) return false;
  if (LacksInputs((Node*)target->exprs, query)) return false;
  // With no keys there is a group even if WHERE is false.
  query->translator.guards = NIL;
  SplitHaving(query, having);
  if (LacksInputs((Node*)query->local_conditions, query)) return false;

  const double groups = estimate_num_groups(root, query->translator.keys, query->rows, NULL, NULL);
  query->cost -= (query->rows - groups) * cpu_tuple_cost * STAGE_COST_FACTOR;
  query->rows = groups;
  return FitsServer(query);
}

static bool SortRows(RemoteQuery* query, const PlannerInfo* root) {
  Translator* translator = &query->translator;
  ListCell* cell;
  foreach (cell, root->parse->sortClause) {
    Expr* key = (Expr*)get_sortgroupclause_expr(lfirst(cell), root->processed_tlist);
    if (IsRowFree(key)) continue;
    const Fragment* fragment = TranslateWhole(translator, key);
    if (fragment != NULL && fragment->form == OUTPUT_AVERAGE) {
      fragment = TranslateWithScale(translator, key);
    }
    if (fragment == NULL) return false;
    const char* sql = fragment->form == OUTPUT_RANK
                          ? linitial(fragment->parts)
                          : OrderSql(translator, fragment, exprCollation((Node*)key));
    const char* direction = SortDirection(translator, lfirst(cell), fragment->type);
    if (sql == NULL || direction == NULL) return false;
    SortKey* sorted = palloc(sizeof(SortKey));
    *sorted = (SortKey){SelectKey(query, fragment, sql), direction};
    query->order_by = lappend(query->order_by, sorted);
  }
  query->pathkeys = root->sort_pathkeys;
  return FitsServer(query);
}

static bool AppendCount(Translator* translator, StringInfo sql, const char* keyword, Node* count) {
  if (count == NULL) return true;
  if (!IsRowFree((Expr*)count)) return Refuse(translator, "it is not a constant or a parameter");
  appendStringInfo(sql, " %s %s", keyword,
                   TranslateValue(translator, (Expr*)count, PLACEHOLDER_BOUND)->sql);
  return true;
}

static bool LimitRows(RemoteQuery* query, const Query* parse, const FinalPathExtraData* extra) {
  Translator* translator = &query->translator;
  if (parse->limitOption == LIMIT_OPTION_WITH_TIES) {
    return Refuse(translator, "the server has no WITH TIES") != NULL;
  }
  // PostgreSQL then never runs the scan, so nothing in it can fail.
  const Const* count = (Const*)parse->limitCount;
  if (count != NULL && IsA(count, Const) && !count->constisnull && count->constvalue == 0) {
    return Refuse(translator, "no row is wanted") != NULL;
  }
  translator->guards = NIL;
  StringInfo sql = makeStringInfo();
  if (!AppendCount(translator, sql, "LIMIT", parse->limitCount) ||
      !AppendCount(translator, sql, "OFFSET", parse->limitOffset)) {
    return false;
  }
  query->limit = sql->data;
  Cost startup = 0;
  Cost total = 0;
  adjust_limit_rows_costs(&query->rows, &startup, &total, extra->offset_est, extra->count_est);
  return true;
}

static Path* UpperPath(PlannerInfo* root, RemoteQuery* query, PathTarget* target) {
  const Selectivity share =
      clauselist_selectivity(root, query->local_conditions, 0, JOIN_INNER, NULL);
  return (Path*)create_foreign_upper_path(
      root, query->relation, target, clamp_row_est(query->rows * share), query->cost, query->cost,
      query->pathkeys, query->fallback, list_make1(query));
}

// Gives the query, which has just had a stage added, a fallback that has that stage too.
static bool AddFallback(PlannerInfo* root, UpperRelationKind stage, RemoteQuery* before,
                        RemoteQuery* query, RelOptInfo* output, void* extra) {
  if (stage == UPPERREL_GROUP_AGG || stage == UPPERREL_DISTINCT) {
    // The fallback tests all of HAVING, and the scan then tests the local part again.
    if (contain_volatile_functions((Node*)query->local_conditions)) {
      return Refuse(&query->translator, "HAVING has a volatile function") != NULL;
    }
    return FallBackOnLocalGroups(root, query, output);
  }
  if (query->fallback == NULL) {
    FallBackOn(root, query, UpperPath(root, before, before->relation->reltarget));
  }
  if (stage == UPPERREL_ORDERED) SortFallback(root, query);
  if (stage == UPPERREL_FINAL) LimitFallback(root, query, extra);
  return true;
}

// The name of a stage that could go to the server, or NULL.
static const char* ClauseOf(UpperRelationKind stage, const Query* parse, const RemoteQuery* before,
                            const void* extra) {
  if (stage == UPPERREL_GROUP_AGG) return "aggregation";
  // Set-returning functions and row locks come between the scan and the later stages.
  if (parse->hasTargetSRFs || parse->rowMarks != NIL) return NULL;
  // A subquery's own rows have no foreign scan to sort or to limit.
  if (before->selects != NIL && !before->is_grouped && stage != UPPERREL_DISTINCT) return NULL;
  switch (stage) {
    case UPPERREL_DISTINCT:
      return before->is_grouped || parse->hasDistinctOn ? NULL : "DISTINCT";
    case UPPERREL_ORDERED:
      return before->is_grouped || parse->limitCount != NULL ? "ORDER BY" : NULL;
    case UPPERREL_FINAL:
      return ((const FinalPathExtraData*)extra)->limit_needed ? "LIMIT" : NULL;
    default:
      return NULL;
  }
}

void AddUpperPath(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input, RelOptInfo* output,
                  void* extra) {
  const Query* parse = root->parse;
  RemoteQuery* before = input->fdw_private;
  if (before == NULL || output->fdw_private != NULL || IS_OTHER_REL(input)) return;
  const char* clause = ClauseOf(stage, parse, before, extra);
  RemoteQuery* query = clause == NULL ? NULL : NextStage(before, clause);
  if (query == NULL) return;

  PathTarget* target = stage == UPPERREL_GROUP_AGG ? output->reltarget : root->upper_targets[stage];
  bool is_pushed;
  if (stage == UPPERREL_GROUP_AGG) {
    List* having = (List*)((GroupPathExtraData*)extra)->havingQual;
    is_pushed = GroupRows(query, root, parse->groupClause, having, target);
  } else if (stage == UPPERREL_DISTINCT) {
    is_pushed = GroupRows(query, root, parse->distinctClause, NIL, target);
  } else {
    is_pushed = stage == UPPERREL_ORDERED ? SortRows(query, root) : LimitRows(query, parse, extra);
  }
  if (query->is_grouped && !before->is_grouped) query->relation = output;
  if (is_pushed && query->translator.needs_fallback) {
    is_pushed = AddFallback(root, stage, before, query, output, extra);
  }
  if (!is_pushed) {
    NoteRefusal(query, clause);
    return;
  }
  output->fdw_private = query;
  // Rows are only worth sorting on the server together with their LIMIT.
  if (query->is_grouped || stage == UPPERREL_FINAL)
    add_path(output, UpperPath(root, query, target));
}
