// The SELECT that one foreign scan sends, as the planner builds it up stage by stage.
#pragma once

#include "deparse/translate.h"
#include "nodes/pathnodes.h"

// A condition `column = value`, whose value comes from the row of an outer query or loop.
typedef struct LookupKey {
  Expr* column;
  Expr* value;
  Oid equality;
  Oid collation;
  const char* column_sql;
  // The condition's entry in the query's `where`.
  const char* condition_sql;
} LookupKey;

typedef struct SortKey {
  const char* sql;
  // Such as " DESC".
  const char* direction;
} SortKey;

// Each stage starts from a CopyQuery of the one before it.
typedef struct RemoteQuery {
  Translator translator;
  // The relation of the table, the join or the subquery, or else the grouped one.
  RelOptInfo* relation;
  // How a join is made (plan/join.c), or the Selects of a subquery (subqueries.h).
  struct JoinTree* join;
  List* selects;
  // Whether the option pushdown is off.
  bool keeps_all_local;
  // Text for EXPLAIN, shared by all stages.
  List** refusals;

  // The conditions that the server tests, and those left to PostgreSQL. If the rows are grouped,
  // the local ones are from HAVING.
  List* remote_conditions;
  List* local_conditions;
  // The remote conditions that are LookupKeys.
  List* lookup_keys;
  // Set for joined or grouped rows, which have these columns in place of the table's.
  List* scan_tlist;
  bool is_grouped;
  // What MakeOutput returns, for each attribute that is read.
  List* outputs;

  // The SQL of each clause: lists of strings, but for `order_by`, which has SortKeys.
  List* items;
  const char* from;
  List* where;
  List* group_by;
  // With grouping sets, a list for each of the strings in `group_by` that it has.
  List* grouping_sets;
  List* having;
  List* order_by;
  const char* limit;

  double rows;
  Cost cost;
  List* pathkeys;
  // Gives the same rows if the server cannot. Set if the translator `needs_fallback`.
  Path* fallback;
} RemoteQuery;

// How a result that is too large for one reply is read.
typedef enum Paging {
  // The query runs on one range of the copy's rows after another.
  PAGES_BY_RANGE,
  // It runs again for each page, with a LIMIT and an OFFSET.
  PAGES_BY_OFFSET,
  // Its fallback runs.
  NO_PAGES,
} Paging;

// What a ForeignScan's fdw_private holds.
enum {
  // Strings with placeholders.
  PLAN_SQL,
  PLAN_SQL_WITHOUT_LIMIT,
  PLAN_HOLES,
  PLAN_OUTPUTS,
  // The translator's lists of the foreign tables and of their columns that the SQL names.
  PLAN_TABLES,
  PLAN_COLUMNS,
  // A list of the user who reads them, which is InvalidOid for the current one.
  PLAN_USER,
  // The reasons why clauses were not pushed down, as strings.
  PLAN_REFUSALS,
  // A boolean: whether a computed numeric may be too long for the server.
  PLAN_HAS_ARITHMETIC,
  // A boolean: whether the request needs the session's time zone.
  PLAN_USES_SESSION_ZONE,
  // An integer: its Paging.
  PLAN_PAGING,
  // A list of the following, or NIL if the query has no lookup keys that can be prefetched.
  PLAN_PREFETCH,
};

enum {
  // SQL for the answers of all keys at once, with no LIMIT.
  PREFETCH_SQL,
  // SQL for the row that an aggregate gives over no rows. Empty for any other query.
  PREFETCH_EMPTY_GROUP_SQL,
  // For each key, a list of its column's type, its operator and its collation.
  PREFETCH_KEYS,
  // For each key, the output that reads its column.
  PREFETCH_OUTPUTS,
};

// A ForeignScan's fdw_exprs are the placeholders' expressions, the lookup keys' values, and then
// these two: the values of LIMIT and OFFSET.
enum { COUNT_EXPRESSIONS = 2 };

// A query that has no clause yet.
RemoteQuery* NewQuery(PlannerInfo* root, RelOptInfo* rel);
// Copies a query, with the lists of its clauses.
RemoteQuery* CopyQuery(const RemoteQuery* query);

// Keeps the translator's reason for leaving a clause to PostgreSQL.
void NoteRefusal(const RemoteQuery* query, const char* clause);

// Gives the index of an item of the select list, which it adds if it is new.
int SelectItem(RemoteQuery* query, const char* sql);
void SelectOutput(RemoteQuery* query, AttrNumber attribute, const Fragment* fragment);
// Adds a column to the `scan_tlist`, with its output.
void AddScanColumn(RemoteQuery* query, Expr* expression, const Fragment* fragment);

// Refuses a query that is past the server's limits.
bool FitsServer(RemoteQuery* query);
char* RemoteQuerySql(const RemoteQuery* query);
