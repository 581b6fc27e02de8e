#include "postgres.h"

#include "deparse/remote_query.h"

#include "access/htup_details.h"
#include "base/options.h"
#include "utils/builtins.h"

// Of the server's 256 KiB, the rest is left for placeholders.
enum { MAX_QUERY_BYTES = 160 << 10 };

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
  String* note = makeString(psprintf("%s: %s", clause, query->translator.refusal));
  *query->refusals = list_append_unique(*query->refusals, note);
}

int SelectItem(RemoteQuery* query, const char* sql) {
  ListCell* cell;
  foreach (cell, query->items) {
    if (strcmp(lfirst(cell), sql) == 0) return foreach_current_index(cell);
  }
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

char* RemoteQuerySql(const RemoteQuery* query) {
  const Oid table = query->translator.table;
  const char* prefix = PrefixOf(GetForeignServer(GetForeignTable(table)->serverid));
  StringInfo sql = makeStringInfo();
  appendStringInfo(sql, "SELECT %s FROM %s",
                   query->items != NIL ? JoinStrings(query->items, ", ")
                   : query->is_grouped ? "count(*)"
                                       : "true",
                   quote_identifier(psprintf("%s%s", prefix, CopyNameOf(table))));
  AppendClause(sql, "WHERE", query->where, " AND ");
  AppendClause(sql, "GROUP BY", query->group_by, ", ");
  AppendClause(sql, "HAVING", query->having, " AND ");
  AppendClause(sql, "ORDER BY", query->order_by, ", ");
  if (query->limit != NULL) appendStringInfoString(sql, query->limit);
  return sql->data;
}
