// Pushes joins. The server joins only to a side whose key is unique, which a plan cannot know, so
// every join has PostgreSQL's own as its fallback.

#include "postgres.h"

#include "deparse/subqueries.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "plan/planner.h"

// How a relation is made from two others.
typedef struct JoinTree {
  JoinType type;
  const RelOptInfo* outer;
  const RelOptInfo* inner;
  // The conditions that decide whether two rows match, and those that filter the joined rows.
  List* matches;
  List* filters;
  // PostgreSQL's own paths, which the relation's list no longer has.
  List* local_paths;
} JoinTree;

// A condition and its translation.
typedef struct Test {
  Expr* condition;
  const char* sql;
} Test;

static const RemoteQuery* QueryOf(const RelOptInfo* rel) { return rel->fdw_private; }

static bool IsSemiOrAnti(JoinType type) { return type == JOIN_SEMI || type == JOIN_ANTI; }

// Whether FROM has more than one item for the relation. A semi or anti join is only a condition.
static bool HasJoinInFrom(const RelOptInfo* rel) {
  const JoinTree* join = QueryOf(rel)->join;
  return join != NULL && (!IsSemiOrAnti(join->type) || HasJoinInFrom(join->outer));
}

// The rows of the first table in FROM.
static double FirstTableRows(const RelOptInfo* rel) {
  const JoinTree* join = QueryOf(rel)->join;
  return join == NULL ? rel->tuples : FirstTableRows(join->outer);
}

static bool AddTests(Translator* translator, List* conditions, List** tests) {
  List* guards = translator->guards;
  ListCell* cell;
  foreach (cell, conditions) {
    const Fragment* fragment = TranslateWhole(translator, lfirst(cell));
    if (fragment == NULL) return false;
    Assume(translator, lfirst(cell), IS_TRUE);
    Test* test = palloc(sizeof(Test));
    *test = (Test){lfirst(cell), fragment->sql};
    *tests = lappend(*tests, test);
  }
  translator->guards = guards;
  return true;
}

static char* Conjunction(List* tests) {
  List* texts = NIL;
  ListCell* cell;
  foreach (cell, tests) texts = lappend(texts, (char*)((Test*)lfirst(cell))->sql);
  return texts == NIL ? "true" : JoinStrings(texts, " AND ");
}

static const char* AddRelation(Translator* translator, const RelOptInfo* rel, List** where);

// Each returns the SQL for FROM, or refuses, and appends to `where` the tests that its rows need.
static const char* AddJoin(Translator* translator, const JoinTree* join, List** where) {
  const char* from = AddRelation(translator, join->outer, where);
  if (from == NULL) return NULL;
  List* outer_items = translator->from;
  List* inner_tests = NIL;
  const char* inner = AddRelation(translator, join->inner, &inner_tests);
  List* on = NIL;
  if (inner == NULL || !AddTests(translator, join->matches, &on)) return NULL;
  if (join->type == JOIN_INNER) {
    *where = list_concat(*where, inner_tests);
  } else {
    on = list_concat(on, inner_tests);
  }
  if (IsSemiOrAnti(join->type)) {
    Test* exists = palloc0(sizeof(Test));
    exists->sql = psprintf("%sEXISTS (SELECT 1 FROM %s WHERE %s)",
                           join->type == JOIN_ANTI ? "NOT " : "", inner, Conjunction(on));
    *where = lappend(*where, exists);
    translator->from = outer_items;
  } else {
    from = psprintf("%s %sJOIN %s ON %s", from, join->type == JOIN_LEFT ? "LEFT " : "",
                    HasJoinInFrom(join->inner) ? psprintf("(%s)", inner) : inner, Conjunction(on));
  }
  return AddTests(translator, join->filters, where) ? from : NULL;
}

// The conditions are translated again, since their columns now need the name of their table.
static const char* AddRelation(Translator* translator, const RelOptInfo* rel, List** where) {
  const RemoteQuery* query = QueryOf(rel);
  if (query->join != NULL) return AddJoin(translator, query->join, where);
  const char* from = query->selects != NIL ? AddSubquery(translator, rel->relid, query->selects)
                                           : AddTable(translator, rel->relid,
                                                      linitial_oid(query->translator.tables), true);
  return from != NULL && AddTests(translator, query->remote_conditions, where) ? from : NULL;
}

// Whether an operator's operands are one from each side.
static bool ComparesSides(const RestrictInfo* condition, const JoinTree* join) {
  Relids left = condition->left_relids;
  Relids right = condition->right_relids;
  return !bms_is_empty(left) && !bms_is_empty(right) &&
         ((bms_is_subset(left, join->outer->relids) && bms_is_subset(right, join->inner->relids)) ||
          (bms_is_subset(left, join->inner->relids) && bms_is_subset(right, join->outer->relids)));
}

// Given `a.tenant = b.tenant AND a.tenant = 1`, PostgreSQL filters each side and drops the join's
// equality. The server needs it, since it is the key or a part of it.
static List* DroppedEqualities(const PlannerInfo* root, const JoinTree* join) {
  if (IS_OUTER_JOIN(join->type)) return NIL;
  List* equalities = NIL;
  ListCell* cell;
  foreach (cell, root->eq_classes) {
    const EquivalenceClass* class = lfirst(cell);
    if (!class->ec_has_const || class->ec_broken) continue;
    ListCell* source;
    foreach (source, class->ec_sources) {
      const RestrictInfo* condition = lfirst(source);
      if (ComparesSides(condition, join)) equalities = lappend(equalities, condition->clause);
    }
  }
  return equalities;
}

// A subquery that is an aggregate with no keys.
static bool HasOneRow(const RelOptInfo* rel) {
  List* selects = QueryOf(rel)->selects;
  const RemoteQuery* query = list_length(selects) == 1 ? ((Select*)linitial(selects))->query : NULL;
  return query != NULL && query->is_grouped && query->group_by == NIL &&
         query->grouping_sets == NIL;
}

// Sorts the join's conditions into its lists, and returns whether it has a key.
static bool SplitJoinConditions(const PlannerInfo* root, JoinTree* join, const RelOptInfo* rel,
                                List* conditions) {
  join->matches = DroppedEqualities(root, join);
  bool has_key = join->matches != NIL;
  ListCell* cell;
  foreach (cell, conditions) {
    const RestrictInfo* condition = lfirst(cell);
    if (IS_OUTER_JOIN(join->type) && RINFO_IS_PUSHED_DOWN(condition, rel->relids)) {
      join->filters = lappend(join->filters, condition->clause);
    } else {
      join->matches = lappend(join->matches, condition->clause);
      has_key |= OidIsValid(condition->hashjoinoperator) && ComparesSides(condition, join);
    }
  }
  return has_key;
}

static bool SelectJoinedColumns(RemoteQuery* query) {
  ListCell* cell;
  foreach (cell, query->relation->reltarget->exprs) {
    if (!IsA(lfirst(cell), Var)) {
      return Refuse(&query->translator, "a subquery's expression is read across an outer join");
    }
    const Fragment* column = TranslateColumn(&query->translator, lfirst(cell));
    if (column == NULL) return false;
    AddScanColumn(query, lfirst(cell), column);
  }
  return true;
}

static bool TranslateJoin(PlannerInfo* root, RemoteQuery* query, List* conditions) {
  Translator* translator = &query->translator;
  JoinTree* join = query->join;
  const RemoteQuery* outer = QueryOf(join->outer);
  const RemoteQuery* inner = QueryOf(join->inner);
  if (outer->keeps_all_local || inner->keeps_all_local) {
    return Refuse(translator, "the option pushdown is off");
  }
  if (outer->local_conditions != NIL || inner->local_conditions != NIL) {
    return Refuse(translator, "it comes after a local filter");
  }
  if (root->rowMarks != NIL) return Refuse(translator, "the statement locks or changes rows");
  if (!bms_is_empty(query->relation->lateral_relids)) return Refuse(translator, "it is lateral");
  if (join->type == JOIN_FULL) return Refuse(translator, "the server has no FULL JOIN");
  if (!SplitJoinConditions(root, join, query->relation, conditions) && !HasOneRow(join->inner)) {
    return Refuse(translator, "no equality joins the tables");
  }
  translator->is_compound = true;
  List* where = NIL;
  query->from = MayBeRefused(translator) ? AddJoin(translator, join, &where) : NULL;
  if (query->from == NULL || !SelectJoinedColumns(query)) return false;
  ListCell* cell;
  foreach (cell, where) {
    const Test* test = lfirst(cell);
    AddCondition(root, query, test->condition, test->sql);
  }
  EstimateRequest(query, query->relation->rows);
  return FitsServer(query);
}

// PostgreSQL offers each way to split the relation in two. The server wants the largest table
// first, and then one table after another.
static bool IsWorthTrying(const RelOptInfo* rel, const RelOptInfo* outer, const RelOptInfo* inner,
                          JoinType type) {
  if (QueryOf(outer) == NULL || QueryOf(inner) == NULL) return false;
  if (type != JOIN_INNER && type != JOIN_LEFT && type != JOIN_FULL && !IsSemiOrAnti(type)) {
    return false;
  }
  if (type == JOIN_INNER && FirstTableRows(outer) < FirstTableRows(inner)) return false;
  return QueryOf(rel) == NULL ||
         (HasJoinInFrom(QueryOf(rel)->join->inner) && !HasJoinInFrom(inner));
}

// The server's path would crowd out the local ones, among which the fallback must be the best. So
// they are kept aside, and each later split of the relation is planned again among them.
static List* WithLocalPaths(PlannerInfo* root, RelOptInfo* rel, RelOptInfo* outer,
                            RelOptInfo* inner, JoinType type, const JoinPathExtraData* extra) {
  FdwRoutine* routine = rel->fdwroutine;
  rel->fdwroutine = NULL;
  rel->pathlist = QueryOf(rel)->join->local_paths;
  add_paths_to_joinrel(root, rel, outer, inner, type, extra->sjinfo, extra->restrictlist);
  rel->fdwroutine = routine;
  return rel->pathlist;
}

// The list is in order of cost.
static Path* CheapestWholePath(List* paths) {
  ListCell* cell;
  foreach (cell, paths) {
    if (((Path*)lfirst(cell))->param_info == NULL) return lfirst(cell);
  }
  return NULL;
}

void AddJoinPath(PlannerInfo* root, RelOptInfo* rel, RelOptInfo* outer, RelOptInfo* inner,
                 JoinType type, JoinPathExtraData* extra) {
  if (IS_OTHER_REL(rel)) return;
  List* local_paths =
      QueryOf(rel) == NULL ? rel->pathlist : WithLocalPaths(root, rel, outer, inner, type, extra);
  Path* local = CheapestWholePath(local_paths);
  if (local != NULL && IsWorthTrying(rel, outer, inner, type)) {
    RemoteQuery* query = NewQuery(root, rel);
    query->join = palloc(sizeof(JoinTree));
    *query->join = (JoinTree){.type = type, .outer = outer, .inner = inner};
    if (TranslateJoin(root, query, extra->restrictlist)) {
      rel->fdw_private = query;
    } else {
      query->refusals = QueryOf(inner)->refusals;
      NoteRefusal(query, "join");
    }
  }
  RemoteQuery* query = rel->fdw_private;
  if (query == NULL) return;
  query->join->local_paths = local_paths;
  FallBackOn(root, query, local);
  const Cost total = query->cost + query->rows * cpu_tuple_cost;
  rel->pathlist =
      list_make1(create_foreign_join_path(root, rel, NULL, rel->rows, query->cost, total, NIL, NULL,
                                          query->fallback, list_make1(query)));
}
