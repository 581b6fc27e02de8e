// Puts a query that has been pushed down whole inside another: in FROM, in a UNION ALL or after IN.
// PostgreSQL has already planned the inner query, so its RemoteQuery is taken from that plan.
#pragma once

#include "deparse/remote_query.h"

// One SELECT of a subquery. `columns` has an expression for each column of the subquery, or NULL
// for one that is not read.
typedef struct Select {
  const RemoteQuery* query;
  List* columns;
} Select;

// Whether a relation's tables are all on one gpuagg server, and are read as one user.
bool IsRemoteRelation(const RelOptInfo* rel);

// Returns NULL unless the best plan of the query is just one foreign scan.
const RemoteQuery* WholeQuery(PlannerInfo* root);
// The outputs of such a query.
List* OutputsOf(const PlannerInfo* root);

// Adds a UNION ALL of one or more Selects to FROM, and returns its SQL, or refuses.
const char* AddSubquery(Translator* translator, Index relid, List* selects);
