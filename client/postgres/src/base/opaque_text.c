#include "postgres.h"

#include "base/opaque_text.h"

#include "base/identity.h"
#include "base/types.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/typcache.h"
#include "utils/xml.h"

typedef struct Styles {
  int date;
  int interval;
  int float_digits;
  int bytea;
  int xml;
  bool array_nulls;
} Styles;

static const Styles kFixedStyles = {USE_ISO_DATES,    INTSTYLE_POSTGRES, 1,
                                    BYTEA_OUTPUT_HEX, XMLOPTION_CONTENT, true};

// Sets the session's styles, and returns those that were in use.
static Styles UseStyles(Styles styles) {
  const Styles before = {DateStyle,    IntervalStyle, extra_float_digits,
                         bytea_output, xmloption,     Array_nulls};
  DateStyle = styles.date;
  IntervalStyle = styles.interval;
  extra_float_digits = styles.float_digits;
  bytea_output = styles.bytea;
  xmloption = styles.xml;
  Array_nulls = styles.array_nulls;
  return before;
}

char* WriteOpaque(FmgrInfo* output, Datum value) {
  char* volatile text = NULL;
  const Styles session = UseStyles(kFixedStyles);
  PG_TRY();
  { text = OutputFunctionCall(output, value); }
  PG_FINALLY();
  { UseStyles(session); }
  PG_END_TRY();
  return text;
}

Datum ReadOpaque(FmgrInfo* input, char* text, Oid input_parameter) {
  volatile Datum value = 0;
  const Styles session = UseStyles(kFixedStyles);
  PG_TRY();
  { value = InputFunctionCall(input, text, input_parameter, -1); }
  PG_FINALLY();
  { UseStyles(session); }
  PG_END_TRY();
  return value;
}

bool IsOidAlias(Oid type) {
  switch (getBaseType(type)) {
    case REGCLASSOID:
    case REGCOLLATIONOID:
    case REGCONFIGOID:
    case REGDICTIONARYOID:
    case REGNAMESPACEOID:
    case REGOPERATOROID:
    case REGOPEROID:
    case REGPROCEDUREOID:
    case REGPROCOID:
    case REGROLEOID:
    case REGTYPEOID:
      return true;
    default:
      return false;
  }
}

// Adds the base type, and then those of all that it is made of.
static List* AddParts(List* parts, Oid type) {
  check_stack_depth();
  type = getBaseType(type);
  if (list_member_oid(parts, type)) return parts;
  parts = lappend_oid(parts, type);
  const char kind = get_typtype(type);
  if (kind == TYPTYPE_RANGE) return AddParts(parts, get_range_subtype(type));
  if (kind == TYPTYPE_MULTIRANGE) return AddParts(parts, get_multirange_range(type));
  if (type_is_array(type)) return AddParts(parts, get_element_type(type));
  if (kind != TYPTYPE_COMPOSITE) return parts;
  TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);
  for (int i = 0; i < fields->natts; ++i) {
    const FormData_pg_attribute* field = TupleDescAttr(fields, i);
    if (!field->attisdropped) parts = AddParts(parts, field->atttypid);
  }
  return parts;
}

bool EmbedsNames(Oid type) {
  if (IsOidAlias(type)) return false;
  List* parts = AddParts(NIL, type);
  ListCell* cell;
  foreach (cell, parts) {
    if (IsOidAlias(lfirst_oid(cell)) || lfirst_oid(cell) == ACLITEMOID) return true;
  }
  return false;
}

// Fields are written by position, so their names do not matter.
static char* FieldsOf(Oid type) {
  TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);
  StringInfo text = makeStringInfo();
  for (int i = 0; i < fields->natts; ++i) {
    const FormData_pg_attribute* field = TupleDescAttr(fields, i);
    if (field->attisdropped) continue;
    appendStringInfo(text, "(%d,%u,%d)", field->attnum, field->atttypid, field->atttypmod);
  }
  return text->data;
}

static List* AddDependency(List* list, const char* key, const char* value,
                           const char* description) {
  TextDependency* dependency = palloc(sizeof(TextDependency));
  *dependency = (TextDependency){key, value, description};
  return lappend(list, dependency);
}

List* TextDependencies(Oid type) {
  List* parts = AddParts(NIL, type);
  List* list = NIL;
  ListCell* cell;
  foreach (cell, parts) {
    const Oid part = lfirst_oid(cell);
    if (part == MONEYOID) {
      list = AddDependency(list, "lc_monetary", locale_monetary, "the setting lc_monetary");
    } else if (get_typtype(part) == TYPTYPE_COMPOSITE) {
      list = AddDependency(list, psprintf("fields %s/%u", DatabaseId(), part), FieldsOf(part),
                           psprintf("the list of fields of type %s", format_type_be(part)));
    } else if (type_is_enum(part)) {
      const char* description = psprintf("a label of enum %s", format_type_be(part));
      const char* database = DatabaseId();
      List* values = EnumValues(part);
      ListCell* value;
      foreach (value, values) {
        list = AddDependency(list, psprintf("label %s/%u", database, lfirst_oid(value)),
                             EnumLabel(lfirst_oid(value)), description);
      }
    }
  }
  return list;
}
