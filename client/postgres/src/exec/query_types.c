#include "postgres.h"

#include "exec/query_types.h"

#include "access/transam.h"
#include "base/opaque_text.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

bool SortsAsText(Oid type) {
  type = getBaseType(type);
  return type == UUIDOID || type == TIMEOID || type == BYTEAOID || type == MACADDROID ||
         type == MACADDR8OID;
}

// Whether two values are equal exactly when their texts are. That is not so for 1.0 and 1.00, also
// within a jsonb, for 0 and -0, or for '1 day' and '24 hours'.
static bool EqualsAsText(Oid type) {
  static const Oid kTypes[] = {
      BITOID,  BOOLOID,     CHAROID,         CIDROID,    DATEOID,      INETOID,        INT2OID,
      INT4OID, INT8OID,     MONEYOID,        NAMEOID,    OIDOID,       PG_LSNOID,      TEXTOID,
      TIDOID,  TIMETZOID,   VARBITOID,       VARCHAROID, TIMESTAMPOID, TIMESTAMPTZOID, XID8OID,
      XIDOID,  REGCLASSOID, REGNAMESPACEOID, REGROLEOID, REGTYPEOID};
  type = getBaseType(type);
  for (size_t i = 0; i < lengthof(kTypes); ++i) {
    if (kTypes[i] == type) return true;
  }
  if (type_is_array(type)) return EqualsAsText(get_element_type(type));
  // A range type of the user's may have an equality of its own.
  if (type < FirstGenbkiObjectId && type_is_range(type)) {
    return EqualsAsText(get_range_subtype(type));
  }
  if (type_is_multirange(type)) return EqualsAsText(get_multirange_range(type));
  return SortsAsText(type) || type_is_enum(type);
}

// Whether PostgreSQL has a length, a substring or a trim of the type that is not that of its text.
static bool HasOwnLength(Oid type) {
  type = getBaseType(type);
  return type == BYTEAOID || type == BITOID || type == VARBITOID || type == TSVECTOROID ||
         type == LSEGOID || type == PATHOID;
}

// Adds the expressions whose values this one may pass on unchanged.
static List* AddOrigins(List* origins, Node* node) {
  check_stack_depth();
  node = strip_implicit_coercions(node);
  List* inputs = NIL;
  if (IsA(node, List)) inputs = (List*)node;
  if (IsA(node, CoalesceExpr)) inputs = ((CoalesceExpr*)node)->args;
  if (IsA(node, NullIfExpr)) inputs = ((NullIfExpr*)node)->args;
  if (IsA(node, MinMaxExpr)) inputs = ((MinMaxExpr*)node)->args;
  if (IsA(node, ArrayExpr)) inputs = ((ArrayExpr*)node)->elements;
  if (IsA(node, CaseWhen)) inputs = list_make1(((CaseWhen*)node)->result);
  if (IsA(node, CaseExpr)) {
    inputs = lappend(list_copy(((CaseExpr*)node)->args), ((CaseExpr*)node)->defresult);
  }
  // An aggregate that gives text gives one of its inputs.
  if (IsA(node, Aggref) && OidIsValid(exprCollation(node))) inputs = ((Aggref*)node)->args;
  if (IsA(node, TargetEntry)) inputs = list_make1(((TargetEntry*)node)->expr);
  if (inputs == NIL) return lappend(origins, node);
  ListCell* cell;
  foreach (cell, inputs) origins = AddOrigins(origins, lfirst(cell));
  return origins;
}

// The column that a node is, or NULL if it is any other expression.
static const BatchColumn* ColumnOf(const Node* node, const Batch* batch) {
  if (!IsA(node, Var) || ((Var*)node)->varattno <= 0) return NULL;
  return &batch->columns[((Var*)node)->varattno - 1];
}

static bool IsOpaque(const BatchColumn* column) {
  return IsOpaqueAsText(column->kind) && getBaseType(column->type) != NAMEOID;
}

// The values of a constant of text, or of an array of text, but for NULLs. NIL for any other node.
static List* TextsOf(const Node* node) {
  const Const* constant = (Const*)node;
  if (!IsA(node, Const) || constant->constisnull) return NIL;
  const Oid element = get_element_type(constant->consttype);
  const Kind kind = KindOfType(OidIsValid(element) ? element : constant->consttype);
  if (kind != KIND_TEXT && kind != KIND_BPCHAR) return NIL;
  if (!OidIsValid(element)) return list_make1(TextDatumGetCString(constant->constvalue));
  ArrayIterator elements = array_create_iterator(DatumGetArrayTypeP(constant->constvalue), 0, NULL);
  List* texts = NIL;
  Datum value;
  bool is_null;
  while (array_iterate(elements, &value, &is_null)) {
    if (!is_null) texts = lappend(texts, TextDatumGetCString(value));
  }
  return texts;
}

static void SuggestText(void* column) {
  errhint("If the column's text is meant, write %s::text.", quote_identifier(column));
}

// Fails as PostgreSQL would if the text is no value of the column's type.
static void CheckSpelling(const char* text, const BatchColumn* column) {
  const Oid type = getBaseType(column->type);
  Oid input;
  Oid input_parameter;
  getTypeInputInfo(type, &input, &input_parameter);
  ErrorContextCallback context = {error_context_stack, SuggestText, (void*)column->name};
  error_context_stack = &context;
  const Datum value = OidInputFunctionCall(input, (char*)text, input_parameter, -1);
  error_context_stack = context.previous;
  const char* sent = WriteOpaque((FmgrInfo*)&column->output, value);
  if (strcmp(text, sent) == 0) return;
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
          errmsg("gpuagg_query would take \"%s\" as text, but column \"%s\" spells that %s as "
                 "\"%s\"",
                 text, column->name, format_type_be(type), sent),
          errhint("Spell the constant that way, or do that step in the source query."));
}

// Checks the constants among these against the types of the columns among them. With
// `allows_labels`, one that is too short for a uuid is meant as text: coalesce(id, 'none').
static void CheckSpellings(List* origins, const Batch* batch, bool allows_labels) {
  List* types = NIL;
  ListCell* cell;
  foreach (cell, origins) {
    const BatchColumn* column = ColumnOf(lfirst(cell), batch);
    if (column == NULL || list_member_oid(types, column->type)) continue;
    if (column->kind != KIND_UUID && !(IsOpaque(column) && EqualsAsText(column->type))) continue;
    types = lappend_oid(types, column->type);
    List* texts = NIL;
    ListCell* other;
    foreach (other, origins) texts = list_concat(texts, TextsOf(lfirst(other)));
    foreach (other, texts) {
      const bool is_label = column->kind == KIND_UUID && strlen(lfirst(other)) < 2UL * UUID_LEN;
      if (!(allows_labels && is_label)) CheckSpelling(lfirst(other), column);
    }
  }
}

// Equal values of two types, such as inet and cidr, may be spelled differently.
static bool AreOfType(List* origins, const Batch* batch, Oid type) {
  ListCell* cell;
  foreach (cell, origins) {
    const BatchColumn* column = ColumnOf(lfirst(cell), batch);
    if (IsA(lfirst(cell), Const)) continue;
    if (column == NULL || getBaseType(column->type) != getBaseType(type)) return false;
  }
  return true;
}

static bool ActsAsText(const BatchColumn* column, List* origins, const Batch* batch, TextUse use) {
  if (column->kind == KIND_ENUM) return use != USE_ORDER;
  if (!IsOpaque(column)) return true;
  if (use == USE_CHARACTERS) return !HasOwnLength(column->type);
  return ((use == USE_EQUALITY && EqualsAsText(column->type)) ||
          (use == USE_ORDER && SortsAsText(column->type))) &&
         AreOfType(origins, batch, column->type);
}

void CheckOperandTypes(List* operands, const Batch* batch, TextUse use, const char* what) {
  List* origins = AddOrigins(NIL, (Node*)operands);
  ListCell* cell;
  foreach (cell, origins) {
    const BatchColumn* column = ColumnOf(lfirst(cell), batch);
    if (column == NULL || ActsAsText(column, origins, batch, use)) continue;
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("gpuagg_query would evaluate %s on the text of column \"%s\", not as its type "
                   "%s does",
                   what, column->name, format_type_be(column->type)),
            errhint("Do that step in the source query, or on the result. If its text is meant, "
                    "write %s::text.",
                    quote_identifier(column->name)));
  }
  const bool is_comparison = (use == USE_EQUALITY || use == USE_ORDER) && list_length(operands) > 1;
  if (is_comparison) CheckSpellings(origins, batch, false);
}

// A char(n) is sent without its padding, but other text that PostgreSQL takes as one keeps its own.
static void CheckTrailingSpaces(Node* node) {
  if (!IsA(node, Const) && !IsA(node, RelabelType)) return;
  if (exprType(node) != BPCHAROID && exprType(node) != BPCHARARRAYOID) return;
  if (IsA(node, RelabelType)) node = (Node*)((RelabelType*)node)->arg;
  bool may_have_spaces = !IsA(node, Const);
  List* texts = TextsOf(node);
  ListCell* cell;
  foreach (cell, texts) {
    const char* text = lfirst(cell);
    may_have_spaces |= text[0] != '\0' && text[strlen(text) - 1] == ' ';
  }
  if (!may_have_spaces) return;
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
          errmsg("gpuagg_query would count the trailing spaces of text that is used with a "
                 "char(n), which PostgreSQL ignores"),
          errhint("Leave them out of a constant. For a column, write rtrim(column), and cast the "
                  "char(n) to text."));
}

// An inet's cast to text always shows the netmask, and the text that is sent does not.
static void CheckCast(const RelabelType* cast, const Batch* batch) {
  if (cast->relabelformat != COERCE_EXPLICIT_CAST) return;
  List* origins = AddOrigins(NIL, (Node*)cast->arg);
  ListCell* cell;
  foreach (cell, origins) {
    const BatchColumn* column = ColumnOf(lfirst(cell), batch);
    if (column == NULL || getBaseType(column->type) != INETOID) continue;
    ereport(
        ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
        errmsg("gpuagg_query would cast column \"%s\" to text without its netmask", column->name),
        errhint("Cast it in the source query."));
  }
}

void CheckConversions(Node* node, const Batch* batch) {
  CheckTrailingSpaces(node);
  if (IsA(node, RelabelType)) CheckCast((RelabelType*)node, batch);
  if (IsA(node, CoalesceExpr) || IsA(node, CaseExpr)) {
    CheckSpellings(AddOrigins(NIL, node), batch, true);
  }
}

// Whether a LIKE pattern matches the same with and without a char(n)'s padding. It does if its last
// % takes all of the padding, as in 'ab%' but not in 'a_%' or 'a %'.
static bool IgnoresPadding(const char* pattern) {
  size_t end = strlen(pattern);
  if (end == 0 || pattern[end - 1] != '%') return false;
  while (end > 0 && pattern[end - 1] == '%') --end;
  return end == 0 || strchr("_ \\", pattern[end - 1]) == NULL;
}

void CheckPattern(List* operands, bool is_like, const char* what) {
  if (exprType(linitial(operands)) != BPCHAROID) return;
  List* origins = AddOrigins(NIL, lsecond(operands));
  bool is_safe = is_like;
  ListCell* cell;
  foreach (cell, origins) {
    is_safe &= IsA(lfirst(cell), Const);
    List* patterns = TextsOf(lfirst(cell));
    ListCell* pattern;
    foreach (pattern, patterns) is_safe &= IgnoresPadding(lfirst(pattern));
  }
  if (is_safe) return;
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
          errmsg("gpuagg_query would evaluate %s on a char(n) without its padding", what),
          errhint("Do that test in the source query. If the padding is not meant, cast the column "
                  "to text."));
}
