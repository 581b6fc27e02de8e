#include "postgres.h"

#include "declared_types.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/ruleutils.h"

enum { NOTE_TABLE, NOTE_COLUMN, NOTE_TYPE, NOTE_COLLATION, NOTE_FIELDS };

static const char* const kFieldNames[NOTE_FIELDS] = {"table_name", "column_name", "type_name",
                                                     "collation_name"};

char* QualifiedTypeName(Oid type, int32 typmod) {
  return format_type_extended(type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
}

static bool HasOwnCollation(const BatchColumn* column) {
  return OidIsValid(column->collation) && column->collation != get_typcollation(column->type);
}

static bool NeedsNote(const BatchColumn* column) {
  int32 typmod;
  const Oid natural = NaturalType(column->stored, &typmod);
  return get_typtype(column->type) != TYPTYPE_PSEUDO &&
         (column->type != natural || column->typmod != typmod || HasOwnCollation(column));
}

static gpuagg_error* PutNotes(const Remote* remote, const gpuagg_batch* notes, const char* table) {
  Handles* handles = NewHandles();
  const int mode = table == NULL ? GPUAGG_PUT_CREATE : GPUAGG_PUT_REPLACE_RANGE;
  CheckRemote(remote, gpuagg_put_new(ClientOf(remote), TYPES_TABLE, mode, &handles->put));
  // No other name sorts between these.
  if (table != NULL) {
    gpuagg_put_set_range(handles->put, kFieldNames[NOTE_TABLE], table, psprintf("%s\x01", table));
  }
  gpuagg_error* error = gpuagg_put_write(handles->put, notes);
  if (error == NULL) error = gpuagg_put_commit(handles->put);
  ClearHandles(handles);
  return error;
}

void StoreDeclaredTypes(const Remote* remote, const char* name, const Batch* batch) {
  const char* table = PrefixedName(remote, name);
  const int column_count = batch == NULL ? 0 : batch->column_count;
  StringInfoData texts[NOTE_FIELDS];
  int32* offsets[NOTE_FIELDS];
  for (int field = 0; field < NOTE_FIELDS; ++field) {
    initStringInfo(&texts[field]);
    offsets[field] = palloc0((column_count + 1) * sizeof(int32));
  }
  int count = 0;
  for (int i = 0; i < column_count; ++i) {
    const BatchColumn* column = &batch->columns[i];
    if (!NeedsNote(column)) continue;
    const char* note[NOTE_FIELDS] = {
        table, column->name, QualifiedTypeName(column->type, column->typmod),
        HasOwnCollation(column) ? generate_collation_name(column->collation) : ""};
    ++count;
    for (int field = 0; field < NOTE_FIELDS; ++field) {
      appendStringInfoString(&texts[field], ToUtf8(note[field]));
      offsets[field][count] = texts[field].len;
    }
  }
  Handles* handles = NewHandles();
  handles->batch = gpuagg_batch_new(count);
  for (int field = 0; field < NOTE_FIELDS; ++field) {
    gpuagg_batch_add_text(handles->batch, kFieldNames[field], offsets[field], texts[field].data,
                          NULL);
  }
  // The first note makes the table, unless another load is quicker.
  for (bool creates = false;; creates = !creates) {
    gpuagg_error* error = PutNotes(remote, handles->batch, creates ? NULL : ToUtf8(table));
    if (gpuagg_error_code(error) != (creates ? GPUAGG_ALREADY_EXISTS : GPUAGG_NOT_FOUND)) {
      CheckRemote(remote, error);
      break;
    }
    gpuagg_error_free(error);
    if (count == 0) break;
  }
  ClearHandles(handles);
}

static char* NoteField(const gpuagg_result* notes, size_t row, int field) {
  size_t size;
  const char* text = gpuagg_result_text(notes, field, row, &size);
  return text == NULL ? "" : FromUtf8(text, size);
}

// Does nothing if this database lacks the type, or the copy has since been replaced by other means.
// Only what the catalog gives goes into SQL, never the note's own text.
static void ApplyNote(const gpuagg_result* notes, size_t row, gpuagg_type stored,
                      DeclaredType* declared) {
  Oid type;
  int32 typmod;
  parseTypeString(NoteField(notes, row, NOTE_TYPE), &type, &typmod, true);
  if (!OidIsValid(type) || !IsStoredAs(type, typmod, stored)) return;
  declared->type = type;
  declared->typmod = typmod;
  const char* collation_name = NoteField(notes, row, NOTE_COLLATION);
  if (collation_name[0] == '\0') return;
  const Oid collation = get_collation_oid(stringToQualifiedNameList(collation_name), true);
  if (OidIsValid(collation)) declared->collation = generate_collation_name(collation);
}

List* FetchDeclaredTypes(const Remote* remote, const Copy* copy) {
  Handles* handles = NewHandles();
  const char* table = ToUtf8(PrefixedName(remote, copy->name));
  handles->request = gpuagg_request_new("SELECT * FROM " TYPES_TABLE " WHERE table_name = $1");
  gpuagg_request_add_text(handles->request, table, strlen(table));
  gpuagg_error* error = gpuagg_aggregate(ClientOf(remote), handles->request, &handles->result);
  if (gpuagg_error_code(error) == GPUAGG_NOT_FOUND) {
    gpuagg_error_free(error);
  } else {
    CheckRemote(remote, error);
  }
  List* types = NIL;
  // The notes are in the order of their columns.
  size_t row = 0;
  for (int i = 0; i < copy->column_count; ++i) {
    const CopyColumn* column = &copy->columns[i];
    DeclaredType* declared = palloc0(sizeof(DeclaredType));
    declared->type = NaturalType(column->type, &declared->typmod);
    if (row < gpuagg_result_row_count(handles->result) &&
        strcmp(NoteField(handles->result, row, NOTE_COLUMN), column->name) == 0) {
      ApplyNote(handles->result, row++, column->type, declared);
    }
    types = lappend(types, declared);
  }
  ClearHandles(handles);
  return types;
}
