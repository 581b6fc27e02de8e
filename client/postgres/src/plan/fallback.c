// Builds the plan that a scan falls back on. It yields the scan's own rows, with a column for each
// of the query's outputs, so the nodes above the scan cannot tell which of the two has run.

#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "plan/planner.h"

// The executor allocates a hash table for the expected groups even if it never runs the plan.
enum { FIRST_GROUPS = 256 };

static List* OutputExpressions(const RemoteQuery* query) {
  if (!IS_SIMPLE_REL(query->relation)) return get_tlist_exprs(query->scan_tlist, true);
  List* columns = NIL;
  ListCell* cell;
  foreach (cell, query->outputs) {
    columns =
        lappend(columns, TableColumn(query->relation->relid, linitial_oid(query->translator.tables),
                                     linitial_int(lfirst(cell))));
  }
  return columns;
}

static Path* Project(PlannerInfo* root, Path* path, List* expressions) {
  PathTarget* target = create_empty_pathtarget();
  target->exprs = expressions;
  return (Path*)create_projection_path(root, path->parent, path, target);
}

void FallBackOn(PlannerInfo* root, RemoteQuery* query, Path* path) {
  query->fallback = Project(root, path, OutputExpressions(query));
}

// Whether the path's own node forms the groups, and so can give any key or aggregate.
static bool FormsGroups(const Path* path) {
  return IsA(path, AggPath) || IsA(path, GroupPath) || IsA(path, GroupingSetsPath) ||
         IsA(path, UpperUniquePath);
}

bool FallBackOnLocalGroups(PlannerInfo* root, RemoteQuery* query, RelOptInfo* groups) {
  ListCell* cell;
  foreach (cell, groups->pathlist) {
    Path* path = lfirst(cell);
    if (!FormsGroups(path)) continue;
    // add_path would free it, since the server's path is cheaper.
    groups->pathlist = list_delete_cell(groups->pathlist, cell);
    if (IsA(path, AggPath)) {
      ((AggPath*)path)->numGroups = Min(((AggPath*)path)->numGroups, FIRST_GROUPS);
    }
    FallBackOn(root, query, path);
    return true;
  }
  return Refuse(&query->translator, "there is no local plan to fall back on") != NULL;
}

void SortFallback(PlannerInfo* root, RemoteQuery* query) {
  if (root->sort_pathkeys == NIL) return;
  List* keys = get_sortgrouplist_exprs(root->parse->sortClause, root->processed_tlist);
  Path* rows = Project(root, query->fallback, list_concat(OutputExpressions(query), keys));
  query->fallback = (Path*)create_sort_path(root, rows->parent, rows, root->sort_pathkeys, -1);
}

void LimitFallback(PlannerInfo* root, RemoteQuery* query, const FinalPathExtraData* extra) {
  const Query* parse = root->parse;
  query->fallback = (Path*)create_limit_path(
      root, query->fallback->parent, query->fallback, parse->limitOffset, parse->limitCount,
      parse->limitOption, extra->offset_est, extra->count_est);
}
