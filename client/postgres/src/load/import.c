#include "postgres.h"

#include "load/import.h"

#include "base/loaded_names.h"
#include "load/declared_types.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#define REMOTE_SCHEMA "gpuagg"

static const char* PrivateOption(const Remote* remote, const Copy* copy) {
  if (copy->is_private) return ", private 'true'";
  // Without the option, a foreign table would not read a shared table that has such a name.
  return HasLoadedName(remote, PrefixedName(remote, copy->name)) ? ", private 'false'" : "";
}

// The options name the copy and its columns, so that the foreign table and its own can be renamed.
static char* CreateStatement(const Remote* remote, const Copy* copy) {
  StringInfo sql = makeStringInfo();
  appendStringInfo(sql, "CREATE FOREIGN TABLE %s (", quote_identifier(copy->name));
  for (int i = 0; i < copy->column_count; ++i) {
    const char* name = copy->columns[i].name;
    const DeclaredType type = DeclaredTypeOf(copy, &copy->columns[i]);
    appendStringInfo(sql, "%s%s %s OPTIONS (column_name %s)", i > 0 ? ", " : "",
                     quote_identifier(name), QualifiedTypeName(type.type, type.typmod),
                     quote_literal_cstr(name));
    if (type.collation != NULL) appendStringInfo(sql, " COLLATE %s", type.collation);
  }
  appendStringInfo(sql, ") SERVER %s OPTIONS (table_name %s%s)",
                   quote_identifier(remote->server->servername), quote_literal_cstr(copy->name),
                   PrivateOption(remote, copy));
  return sql->data;
}

List* ImportCopies(ImportForeignSchemaStmt* statement, Oid server) {
  if (strcmp(statement->remote_schema, REMOTE_SCHEMA) != 0) {
    ereport(ERROR, errcode(ERRCODE_FDW_SCHEMA_NOT_FOUND),
            errmsg("a gpuagg server has only the schema \"%s\"", REMOTE_SCHEMA));
  }
  if (statement->options != NIL) {
    ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
            errmsg("invalid option \"%s\"", linitial_node(DefElem, statement->options)->defname));
  }
  const Remote* remote = OpenRemote(server, GetUserId());
  List* copies = ListCopies(remote);
  List* statements = NIL;
  ListCell* cell;
  foreach (cell, copies) {
    const Copy* copy = lfirst(cell);
    if (copy->name[0] == '\0' || !IsImportableForeignTable(copy->name, statement)) continue;
    statements = lappend(statements, CreateStatement(remote, copy));
  }
  return statements;
}
