// The items of FROM, and their columns.

#include "postgres.h"

#include "access/htup_details.h"
#include "base/options.h"
#include "deparse/translate.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

Var* TableColumn(Index relid, Oid table, AttrNumber column) {
  Oid type;
  int32 typmod;
  Oid collation;
  get_atttypetypmodcoll(table, column, &type, &typmod, &collation);
  return makeVar(relid, column, type, typmod, collation, 0);
}

FromItem* AddFromItem(Translator* translator, Index relid, bool has_alias) {
  FromItem* item = palloc(sizeof(FromItem));
  *item = (FromItem){.relid = relid, .alias = has_alias ? psprintf("t%u", relid) : ""};
  translator->from = lappend(list_copy(translator->from), item);
  return item;
}

const char* AddTable(Translator* translator, Index relid, Oid table, bool has_alias) {
  FromItem* item = AddFromItem(translator, relid, has_alias);
  item->table = table;
  translator->tables = list_append_unique_oid(list_copy(translator->tables), table);
  translator->keeps_arithmetic_local |= !IsTurnedOn(table, "numeric_arithmetic");
  const char* prefix = PrefixOf(GetForeignServer(GetForeignTable(table)->serverid));
  return WithAlias(quote_identifier(psprintf("%s%s", prefix, CopyNameOf(table))), item->alias);
}

const FromItem* FindFromItem(const Translator* translator, const Var* column) {
  ListCell* cell;
  foreach (cell, translator->from) {
    const FromItem* item = lfirst(cell);
    if ((int)item->relid == column->varno && column->varlevelsup == 0) return item;
  }
  return NULL;
}

List* StoredColumn(const Translator* translator, const Var* column) {
  const FromItem* item = FindFromItem(translator, column);
  return MakeStoredColumn(item->table, item->alias,
                          RemoteColumnName(item->table, column->varattno));
}

static Fragment* TranslateTableColumn(Translator* translator, const FromItem* item,
                                      const Var* given) {
  const Var* column = TableColumn(item->relid, item->table, given->varattno);
  translator->columns = list_append_unique(list_copy(translator->columns),
                                           list_make2_oid(item->table, column->varattno));
  const char* name = RemoteColumnName(item->table, column->varattno);
  Fragment* value = Combine(column->vartype, ColumnSql(item->alias, name), NIL);
  const int width = DeclaredWidth(column->vartype, column->vartypmod);
  if (value->kind == KIND_BPCHAR) value->padded_length = width;
  if (HasTextForm(StoredId(value->kind))) {
    List* details = list_make2(StoredColumn(translator, column), makeInteger(value->kind));
    value->sql = AddPlaceholder(translator, PLACEHOLDER_COLUMN, details);
  }
  if (value->kind != KIND_NUMERIC) return value;
  if (width >= 0) {
    value->scale = FixedScale(width);
  } else {
    const char* shown =
        AddPlaceholder(translator, PLACEHOLDER_SCALE, StoredColumn(translator, column));
    value->scale = (Scale){-1, shown, VARIES_IF_COPY_DOES};
  }
  value->scale.column = column;
  return value;
}

Fragment* TranslateColumn(Translator* translator, const Var* column) {
  const FromItem* item = FindFromItem(translator, column);
  if (item == NULL) return Refuse(translator, "it reads another table");
  if (column->varattno <= 0) return Refuse(translator, "it reads a system column or a whole row");
  Fragment* value;
  if (OidIsValid(item->table)) {
    value = TranslateTableColumn(translator, item, column);
  } else {
    value = palloc(sizeof(Fragment));
    *value = *(Fragment*)list_nth(item->columns, column->varattno - 1);
  }
  value->text_column = StoredId(value->kind) == GPUAGG_TEXT
                           ? column->varno * MaxTupleAttributeNumber + column->varattno
                           : OTHER_COLUMNS;
  return value;
}
