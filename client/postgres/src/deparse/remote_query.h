// The SELECT that one foreign scan sends, as the planner builds it up stage by stage.
#pragma once

#include "deparse/translate.h"
#include "nodes/pathnodes.h"

// Each stage starts from a copy of the one before it, and copies any list that it adds to.
typedef struct RemoteQuery {
  Translator translator;
  // The table's relation, or else the grouped one.
  RelOptInfo* relation;
  // Text for EXPLAIN, shared by all stages.
  List** refusals;

  // The conditions that the server tests, and those left to PostgreSQL. If the rows are grouped,
  // the local ones are from HAVING.
  List* remote_conditions;
  List* local_conditions;
  // Set for grouped rows, which have these columns in place of the table's.
  List* scan_tlist;
  bool is_grouped;
  // What MakeOutput returns, for each attribute that is read.
  List* outputs;

  // The SQL of each clause, as lists of strings.
  List* items;
  List* where;
  List* group_by;
  List* having;
  List* order_by;
  const char* limit;

  double rows;
  Cost cost;
  List* pathkeys;
} RemoteQuery;

// What a ForeignScan's fdw_private holds.
enum {
  // Strings with placeholders. The values of LIMIT and OFFSET are also the plan's last two
  // expressions.
  PLAN_SQL,
  PLAN_SQL_WITHOUT_LIMIT,
  PLAN_HOLES,
  PLAN_OUTPUTS,
  // The numbers of the table's columns that the SQL names.
  PLAN_COLUMNS,
  // The reasons why clauses were not pushed down, as strings.
  PLAN_REFUSALS,
  // A boolean: whether a computed numeric may be too long for the server.
  PLAN_HAS_ARITHMETIC,
  // A boolean: whether the query can be run on one range of the copy's rows after another.
  PLAN_PAGES_BY_RANGE,
};

// Keeps the translator's reason for leaving a clause to PostgreSQL.
void NoteRefusal(const RemoteQuery* query, const char* clause);

// Gives the index of an item of the select list, which it adds if it is new.
int SelectItem(RemoteQuery* query, const char* sql);
void SelectOutput(RemoteQuery* query, AttrNumber attribute, const Fragment* fragment);

// Refuses a query that is past the server's limits.
bool FitsServer(RemoteQuery* query);
char* RemoteQuerySql(const RemoteQuery* query);
