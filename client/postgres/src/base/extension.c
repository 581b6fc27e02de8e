#include "postgres.h"

#include "base/extension.h"

#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "utils/lsyscache.h"

Oid FindExtensionRelation(const ForeignServer* server, const char* name) {
  const Oid schema = get_func_namespace(GetForeignDataWrapper(server->fdwid)->fdwhandler);
  const Oid relation = get_relname_relid(name, schema);
  if (!OidIsValid(relation)) return InvalidOid;
  // Until the extension is updated, anyone may have taken the name.
  const Oid owner = getExtensionOfObject(RelationRelationId, relation);
  return owner == get_extension_oid("gpuagg_fdw", false) ? relation : InvalidOid;
}
