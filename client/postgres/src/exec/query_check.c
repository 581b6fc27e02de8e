#include "postgres.h"

#include "exec/query_check.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "exec/query_analysis.h"
#include "exec/query_types.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parser.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

static const struct {
  const char* name;
  TextUse use;
} kTextUses[] = {
    {"=", USE_EQUALITY},
    {"<>", USE_EQUALITY},
    {"~~", USE_MATCH},
    {"!~~", USE_MATCH},
    {"split_part", USE_MATCH},
    {"replace", USE_MATCH},
    {"strpos", USE_MATCH},
    {"position", USE_MATCH},
    {"||", USE_MATCH},
    {"<", USE_ORDER},
    {"<=", USE_ORDER},
    {">", USE_ORDER},
    {">=", USE_ORDER},
    {"min", USE_ORDER},
    {"max", USE_ORDER},
    {"greatest", USE_ORDER},
    {"least", USE_ORDER},
    {"~~*", USE_CASE},
    {"!~~*", USE_CASE},
    // A regular expression's classes, such as \w, follow the collation as case does.
    {"~", USE_CASE},
    {"!~", USE_CASE},
    {"~*", USE_CASE},
    {"!~*", USE_CASE},
    {"regexp_replace", USE_CASE},
    {"lower", USE_CASE},
    {"upper", USE_CASE},
    {"length", USE_CHARACTERS},
    {"substring", USE_CHARACTERS},
    {"substr", USE_CHARACTERS},
    {"left", USE_CHARACTERS},
    {"right", USE_CHARACTERS},
    {"btrim", USE_CHARACTERS},
    {"ltrim", USE_CHARACTERS},
    {"rtrim", USE_CHARACTERS},
};

// An operator, a function or an aggregate. Any other node has no name.
typedef struct Call {
  const char* name;
  List* args;
} Call;

static Call CallOf(Node* node) {
  switch (nodeTag(node)) {
    case T_OpExpr:
    case T_DistinctExpr:
    case T_NullIfExpr:
      return (Call){get_opname(((OpExpr*)node)->opno), ((OpExpr*)node)->args};
    case T_ScalarArrayOpExpr:
      return (Call){get_opname(((ScalarArrayOpExpr*)node)->opno), ((ScalarArrayOpExpr*)node)->args};
    case T_FuncExpr:
      return (Call){get_func_name(((FuncExpr*)node)->funcid), ((FuncExpr*)node)->args};
    case T_MinMaxExpr:
      return (Call){((MinMaxExpr*)node)->op == IS_GREATEST ? "greatest" : "least",
                    ((MinMaxExpr*)node)->args};
    case T_CoerceViaIO:
      return (Call){"cast", list_make1(((CoerceViaIO*)node)->arg)};
    case T_Aggref:
      return (Call){get_func_name(((Aggref*)node)->aggfnoid),
                    get_tlist_exprs(((Aggref*)node)->args, false)};
    default:
      return (Call){NULL};
  }
}

// A comparison of rows, as the comparisons of their fields.
static List* FieldComparisons(const RowCompareExpr* rows) {
  List* comparisons = NIL;
  for (int i = 0; i < list_length(rows->opnos); ++i) {
    comparisons =
        lappend(comparisons, make_opclause(list_nth_oid(rows->opnos, i), BOOLOID, false,
                                           list_nth(rows->largs, i), list_nth(rows->rargs, i),
                                           InvalidOid, list_nth_oid(rows->inputcollids, i)));
  }
  return comparisons;
}

// Time zones

static bool IsSessionInUtc(void) {
  long offset;
  return pg_get_timezone_offset(session_timezone, &offset) && offset == 0;
}

static bool IsMutable(Oid function, void* context) {
  return func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

static bool IsInstant(const Node* node) {
  return exprType(node) == TIMESTAMPTZOID || exprType(node) == TIMESTAMPTZARRAYOID;
}

// Whether a stable function of a timestamptz ignores the zone for these arguments, as adding hours
// and extracting the epoch do.
static bool IsSameInEveryZone(Call call) {
  ListCell* cell;
  foreach (cell, call.args) {
    const Const* constant = lfirst(cell);
    if (!IsA(constant, Const) || constant->constisnull) continue;
    if (constant->consttype == INTERVALOID) {
      const Interval* interval = DatumGetIntervalP(constant->constvalue);
      return interval->month == 0 && interval->day == 0;
    }
    if (constant->consttype == TEXTOID) {
      return pg_strcasecmp(TextDatumGetCString(constant->constvalue), "epoch") == 0;
    }
  }
  return false;
}

static bool DependsOnZone(Node* node, void* context) {
  if (node == NULL) return false;
  if (IsA(node, SQLValueFunction)) return true;
  if (IsA(node, RowCompareExpr)) node = (Node*)FieldComparisons((RowCompareExpr*)node);
  const Call call = CallOf(node);
  if (call.name != NULL && check_functions_in_node(node, IsMutable, NULL)) {
    bool has_instant = IsInstant(node);
    ListCell* cell;
    foreach (cell, call.args) has_instant |= IsInstant(lfirst(cell));
    if (has_instant && !IsSameInEveryZone(call)) return true;
  }
  return expression_tree_walker(node, DependsOnZone, context);
}

// Whether a timestamptz constant has no offset. Analysis reads constants in the session's
// zone, so such a query comes out differently when it is analysed in UTC.
static bool HasLocalConstant(const Query* query, const char* sql, const Batch* batch) {
  pg_tz* zone = session_timezone;
  Query* volatile in_utc = NULL;
  session_timezone = pg_tzset_offset(0);
  PG_TRY();
  { in_utc = AnalyzeServerSql(sql, batch); }
  PG_FINALLY();
  { session_timezone = zone; }
  PG_END_TRY();
  return !equal(query, in_utc);
}

// Text

// The C library's C.UTF-8 sorts by code point, and so as UTF-8's bytes do.
static bool IsCodePointLocale(Oid collation) {
  const bool is_default = collation == DEFAULT_COLLATION_OID;
  if (is_default && default_locale.provider != COLLPROVIDER_LIBC) return false;
  const int cache = is_default ? DATABASEOID : COLLOID;
  HeapTuple row = SearchSysCache1(cache, ObjectIdGetDatum(is_default ? MyDatabaseId : collation));
  if (row == NULL) return false;
  bool is_null;
  const Datum locale = SysCacheGetAttr(
      cache, row, is_default ? Anum_pg_database_datcollate : Anum_pg_collation_collcollate,
      &is_null);
  const char* name = is_null ? "" : TextDatumGetCString(locale);
  ReleaseSysCache(row);
  return pg_strcasecmp(name, "C.UTF-8") == 0 || pg_strcasecmp(name, "C.utf8") == 0;
}

static bool HasUtf8Bytes(void) {
  return GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII;
}

static bool AgreesWithServer(Oid collation, TextUse use) {
  if (!OidIsValid(collation) || use == USE_CHARACTERS) return true;
  if (!get_collation_isdeterministic(collation)) return false;
  if (use == USE_CASE) return lc_ctype_is_c(collation);
  if (use != USE_ORDER) return true;
  return HasUtf8Bytes() && (lc_collate_is_c(collation) || IsCodePointLocale(collation));
}

static void CheckCollation(Oid collation, TextUse use, const char* what) {
  if (AgreesWithServer(collation, use)) return;
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
          errmsg("gpuagg_query would evaluate %s in the collation \"C\", but its text has the "
                 "collation \"%s\"%s",
                 what, get_collation_name(collation),
                 HasUtf8Bytes() ? "" : psprintf(" of encoding %s", GetDatabaseEncodingName())),
          errhint("Do that step in the source query, or on the result. If \"C\" is meant, give the "
                  "column COLLATE \"C\" in the source query."));
}

static void CheckKeys(List* clauses, List* targets, const Batch* batch, TextUse use,
                      const char* what) {
  ListCell* cell;
  foreach (cell, clauses) {
    Node* key = get_sortgroupclause_expr(lfirst(cell), targets);
    List* fields = IsA(key, RowExpr) ? ((RowExpr*)key)->args : list_make1(key);
    ListCell* field;
    foreach (field, fields) {
      CheckOperandTypes(list_make1(lfirst(field)), batch, use, what);
      CheckCollation(exprCollation(lfirst(field)), use, what);
    }
  }
}

static bool IsSubstringOfPattern(Call call) {
  return strcmp(call.name, "substring") == 0 && list_length(call.args) > 1 &&
         exprType(lsecond(call.args)) == TEXTOID;
}

static bool CheckText(Node* node, void* batch) {
  if (node == NULL) return false;
  if (IsA(node, RowCompareExpr)) node = (Node*)FieldComparisons((RowCompareExpr*)node);
  const Call call = CallOf(node);
  for (size_t i = 0; call.name != NULL && i < lengthof(kTextUses); ++i) {
    if (strcmp(call.name, kTextUses[i].name) != 0) continue;
    const char* what = strstr(call.name, "~~*") != NULL  ? "ILIKE"
                       : strstr(call.name, "~~") != NULL ? "LIKE"
                                                         : psprintf("\"%s\"", call.name);
    const TextUse use = IsSubstringOfPattern(call) ? USE_CASE : kTextUses[i].use;
    CheckOperandTypes(call.args, batch, use, what);
    if (strchr(call.name, '~') != NULL) CheckPattern(call.args, strstr(call.name, "~~"), what);
    CheckCollation(exprInputCollation(node), use, what);
  }
  if (IsA(node, Aggref)) {
    const Aggref* aggregate = (Aggref*)node;
    CheckKeys(aggregate->aggdistinct, aggregate->args, batch, USE_EQUALITY, "DISTINCT");
    CheckKeys(aggregate->aggorder, aggregate->args, batch, USE_ORDER, "ORDER BY");
  }
  // CASE x WHEN compares x through a CaseTestExpr, which hides its type.
  if (IsA(node, CaseExpr) && ((CaseExpr*)node)->arg != NULL) {
    List* operands = list_make1(((CaseExpr*)node)->arg);
    ListCell* cell;
    foreach (cell, ((CaseExpr*)node)->args) {
      const Call test = CallOf((Node*)lfirst_node(CaseWhen, cell)->expr);
      if (test.args != NIL) operands = lappend(operands, llast(test.args));
    }
    CheckOperandTypes(operands, batch, USE_EQUALITY, "CASE");
  }
  CheckConversions(node, batch);
  return expression_tree_walker(node, CheckText, batch);
}

static bool IsLikeC(Oid collation) {
  return AgreesWithServer(collation, USE_ORDER) && AgreesWithServer(collation, USE_CASE);
}

static bool MayDiffer(const Batch* batch) {
  if (!IsSessionInUtc() || !IsLikeC(DEFAULT_COLLATION_OID)) return true;
  for (int i = 0; i < batch->column_count; ++i) {
    const BatchColumn* column = &batch->columns[i];
    if (!column->is_sent) continue;
    if (column->stored == GPUAGG_TEXT && column->kind != KIND_TEXT) return true;
    if (!IsLikeC(column->collation)) return true;
  }
  return false;
}

// Counts the SELECTs and the tables.
static bool CountSources(Node* node, int* count) {
  if (node == NULL) return false;
  *count += IsA(node, SelectStmt) || IsA(node, RangeVar);
  return raw_expression_tree_walker(node, CountSources, count);
}

// The other checks trace each value to a column of the one table.
static void CheckOneTable(const char* sql) {
  Node* statement = linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt;
  if (IsA(statement, ExplainStmt)) statement = ((ExplainStmt*)statement)->query;
  int count = 0;
  CountSources(statement, &count);
  if (count == 2 && list_length(castNode(SelectStmt, statement)->fromClause) == 1) return;
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
          errmsg("gpuagg_query takes one SELECT on one table, with no join or subquery"),
          errhint("Do that step in the source query, or on the result."));
}

bool CheckSameMeaning(const char* sql, const Batch* batch) {
  CheckOneTable(sql);
  if (!MayDiffer(batch)) return false;
  Query* query = AnalyzeServerSql(sql, batch);
  query_tree_walker(query, CheckText, (void*)batch, QTW_IGNORE_RANGE_TABLE);
  CheckKeys(query->groupClause, query->targetList, batch, USE_EQUALITY, "GROUP BY");
  CheckKeys(query->distinctClause, query->targetList, batch, USE_EQUALITY, "DISTINCT");
  CheckKeys(query->sortClause, query->targetList, batch, USE_ORDER, "ORDER BY");
  return !IsSessionInUtc() &&
         (query_tree_walker(query, DependsOnZone, NULL, QTW_IGNORE_RANGE_TABLE) ||
          HasLocalConstant(query, sql, batch));
}
