#include "postgres.h"

#include "deparse/remote_query.h"

#include "access/htup_details.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

// Of the server's 256 KiB, the rest is left for placeholders.
enum { MAX_QUERY_BYTES = 160 << 10 };

RemoteQuery* NewQuery(PlannerInfo* root, RelOptInfo* rel) {
  RemoteQuery* query = palloc(sizeof(RemoteQuery));
  *query = (RemoteQuery){.translator = {.root = root, .relation = rel},
                         .relation = rel,
                         .refusals = (List**)palloc0(sizeof(List*))};
  return query;
}

RemoteQuery* CopyQuery(const RemoteQuery* query) {
  RemoteQuery* copy = palloc(sizeof(RemoteQuery));
  *copy = *query;
  copy->remote_conditions = list_copy(query->remote_conditions);
  copy->lookup_keys = list_copy(query->lookup_keys);
  copy->items = list_copy(query->items);
  copy->where = list_copy(query->where);
  copy->group_by = list_copy(query->group_by);
  return copy;
}

void NoteRefusal(const RemoteQuery* query, const char* clause) {
  // The genetic planner frees the memory of each join order that it has tried.
  MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext((void*)query->refusals));
  String* note = makeString(psprintf("%s: %s", clause, query->translator.refusal));
  *query->refusals = list_append_unique(*query->refusals, note);
  MemoryContextSwitchTo(caller);
}

static int FindItem(const RemoteQuery* query, const char* sql) {
  ListCell* cell;
  foreach (cell, query->items) {
    if (strcmp(lfirst(cell), sql) == 0) return foreach_current_index(cell);
  }
  return -1;
}

int SelectItem(RemoteQuery* query, const char* sql) {
  const int known = FindItem(query, sql);
  if (known >= 0) return known;
  query->items = lappend(query->items, (char*)sql);
  return list_length(query->items) - 1;
}

void SelectOutput(RemoteQuery* query, AttrNumber attribute, const Fragment* fragment) {
  OutputForm form = fragment->form;
  List* parts = fragment->parts;
  if (fragment->scale.is_own) {
    form = OUTPUT_NUMERIC_TEXT;
    parts = list_make1(psprintf("%s::text", fragment->sql));
  } else if (fragment->float_sql != NULL) {
    form = OUTPUT_NUMERIC_FLOAT;
    parts = list_make1((char*)fragment->float_sql);
  } else if (parts == NIL) {
    parts = list_make1((char*)fragment->sql);
  }
  List* columns = NIL;
  ListCell* cell;
  foreach (cell, parts) columns = lappend_int(columns, SelectItem(query, lfirst(cell)));
  const bool is_numeric = fragment->kind == KIND_NUMERIC;
  if (is_numeric && fragment->scale.places < 0 && !fragment->scale.is_own) {
    columns = lappend_int(columns, SelectItem(query, fragment->scale.sql));
  }
  const int width = is_numeric ? fragment->scale.places : fragment->padded_length;
  query->outputs = lappend(query->outputs, MakeOutput(attribute, form, width, columns));
}

void AddScanColumn(RemoteQuery* query, Expr* expression, const Fragment* fragment) {
  const AttrNumber attribute = list_length(query->scan_tlist) + 1;
  query->scan_tlist =
      lappend(query->scan_tlist, makeTargetEntry(copyObject(expression), attribute, NULL, false));
  SelectOutput(query, attribute, fragment);
}

bool FitsServer(RemoteQuery* query) {
  if (list_length(query->items) <= MaxHeapAttributeNumber &&
      strlen(RemoteQuerySql(query)) <= MAX_QUERY_BYTES) {
    return true;
  }
  Refuse(&query->translator, "the query is too large");
  return false;
}

static void AppendClause(StringInfo sql, const char* keyword, List* parts, const char* separator) {
  if (parts != NIL) appendStringInfo(sql, " %s %s", keyword, JoinStrings(parts, separator));
}

// Names an expression in GROUP BY or ORDER BY. A bare name would be taken for that of an output, as
// `x` is for `x::text`, so a key that is selected goes by its position.
static char* KeyReference(const RemoteQuery* query, const char* sql, const char* direction) {
  const int item = FindItem(query, sql);
  return item < 0 ? psprintf("%s%s", sql, direction) : psprintf("%d%s", item + 1, direction);
}

static List* KeyReferences(const RemoteQuery* query, List* keys) {
  List* references = NIL;
  ListCell* cell;
  foreach (cell, keys) references = lappend(references, KeyReference(query, lfirst(cell), ""));
  return references;
}

static List* GroupByItems(const RemoteQuery* query) {
  if (query->grouping_sets == NIL) return KeyReferences(query, query->group_by);
  List* sets = NIL;
  ListCell* cell;
  foreach (cell, query->grouping_sets) {
    sets = lappend(sets, psprintf("(%s)", JoinStrings(KeyReferences(query, lfirst(cell)), ", ")));
  }
  return list_make1(psprintf("GROUPING SETS (%s)", JoinStrings(sets, ", ")));
}

char* RemoteQuerySql(const RemoteQuery* query) {
  List* order_by = NIL;
  ListCell* cell;
  foreach (cell, query->order_by) {
    const SortKey* key = lfirst(cell);
    order_by = lappend(order_by, KeyReference(query, key->sql, key->direction));
  }
  StringInfo sql = makeStringInfo();
  appendStringInfo(sql, "SELECT %s FROM %s",
                   query->items != NIL ? JoinStrings(query->items, ", ")
                   : query->is_grouped ? "count(*)"
                                       : "true",
                   query->from);
  AppendClause(sql, "WHERE", query->where, " AND ");
  AppendClause(sql, "GROUP BY", GroupByItems(query), ", ");
  AppendClause(sql, "HAVING", query->having, " AND ");
  AppendClause(sql, "ORDER BY", order_by, ", ");
  if (query->limit != NULL) appendStringInfoString(sql, query->limit);
  return sql->data;
}
