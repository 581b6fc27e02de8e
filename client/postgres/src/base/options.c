#include "postgres.h"

#include "base/options.h"

#include "access/reloptions.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

typedef enum { OPTION_TEXT, OPTION_FLAG, OPTION_FILE } OptionType;

static const struct {
  const char* name;
  Oid catalog;
  OptionType type;
  bool is_for_client;
} kOptions[] = {
    {"address", ForeignServerRelationId, OPTION_TEXT, true},
    {"tls", ForeignServerRelationId, OPTION_FLAG, true},
    {"tls_ca", ForeignServerRelationId, OPTION_FILE, true},
    {"tls_cert", ForeignServerRelationId, OPTION_FILE, true},
    {"tls_key", ForeignServerRelationId, OPTION_FILE, true},
    {"tls_server_name", ForeignServerRelationId, OPTION_TEXT, true},
    {"insecure", ForeignServerRelationId, OPTION_FLAG, true},
    {"max_message_bytes", ForeignServerRelationId, OPTION_TEXT, true},
    {"prefix", ForeignServerRelationId, OPTION_TEXT},
    {"shared", ForeignServerRelationId, OPTION_FLAG},
    {"pushdown", ForeignServerRelationId, OPTION_FLAG},
    {"numeric_arithmetic", ForeignServerRelationId, OPTION_FLAG},
    {"token", UserMappingRelationId, OPTION_TEXT, true},
    {"table_name", ForeignTableRelationId, OPTION_TEXT},
    {"private", ForeignTableRelationId, OPTION_FLAG},
    {"pushdown", ForeignTableRelationId, OPTION_FLAG},
    {"numeric_arithmetic", ForeignTableRelationId, OPTION_FLAG},
    {"column_name", AttributeRelationId, OPTION_TEXT},
};

// No error quotes a value, which may be a token under the wrong name.
static void ValidateOption(DefElem* option, Oid catalog) {
  StringInfo valid = makeStringInfo();
  for (size_t i = 0; i < lengthof(kOptions); ++i) {
    if (kOptions[i].catalog != catalog) continue;
    appendStringInfo(valid, "%s%s", valid->len > 0 ? ", " : "", kOptions[i].name);
    if (strcmp(kOptions[i].name, option->defname) != 0) continue;
    bool flag;
    if (kOptions[i].type == OPTION_FLAG && !parse_bool(defGetString(option), &flag)) {
      ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
              errmsg("option \"%s\" must be true or false", option->defname));
    }
    if (kOptions[i].type == OPTION_FILE &&
        !has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES)) {
      ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
              errmsg("only a role with the privileges of pg_read_server_files may set \"%s\"",
                     option->defname));
    }
    return;
  }
  ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
          errmsg("invalid option \"%s\"", option->defname),
          valid->len > 0 ? errhint("The options here are: %s.", valid->data)
                         : errhint("There are no options here."));
}

PG_FUNCTION_INFO_V1(gpuagg_fdw_validator);
Datum gpuagg_fdw_validator(PG_FUNCTION_ARGS) {
  List* options = untransformRelOptions(PG_GETARG_DATUM(0));
  ListCell* cell;
  foreach (cell, options) ValidateOption(lfirst(cell), PG_GETARG_OID(1));
  PG_RETURN_VOID();
}

const char* FindOption(List* options, const char* name) {
  ListCell* cell;
  foreach (cell, options) {
    DefElem* option = lfirst(cell);
    if (strcmp(option->defname, name) != 0) continue;
    // The client knows fewer spellings of a flag than PostgreSQL does.
    for (size_t i = 0; i < lengthof(kOptions); ++i) {
      bool flag;
      if (kOptions[i].type == OPTION_FLAG && strcmp(kOptions[i].name, name) == 0 &&
          parse_bool(defGetString(option), &flag)) {
        return flag ? "true" : "false";
      }
    }
    return defGetString(option);
  }
  return NULL;
}

bool IsClientOption(const char* name) {
  for (size_t i = 0; i < lengthof(kOptions); ++i) {
    if (strcmp(kOptions[i].name, name) == 0) return kOptions[i].is_for_client;
  }
  return false;
}

bool IsTurnedOn(Oid table, const char* name) {
  const ForeignTable* foreign = GetForeignTable(table);
  const char* value = FindOption(foreign->options, name);
  if (value == NULL) value = FindOption(GetForeignServer(foreign->serverid)->options, name);
  return value == NULL || strcmp(value, "true") == 0;
}

char* TurnOffHint(Oid table, const char* option) {
  const char* name =
      quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)), get_rel_name(table));
  return psprintf("To compute it locally: ALTER FOREIGN TABLE %s OPTIONS (ADD %s 'false').", name,
                  option);
}

const char* PrefixOf(const ForeignServer* server) {
  const char* prefix = FindOption(server->options, "prefix");
  return prefix != NULL ? prefix : "";
}

const char* CopyNameOf(Oid table) {
  const char* name = FindOption(GetForeignTable(table)->options, "table_name");
  return name != NULL ? name : get_rel_name(table);
}

const char* RemoteColumnName(Oid table, AttrNumber column) {
  const char* name = FindOption(GetForeignColumnOptions(table, column), "column_name");
  return name != NULL ? name : get_attname(table, column, false);
}
