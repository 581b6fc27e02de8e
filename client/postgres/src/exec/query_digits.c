#include "postgres.h"

#include "exec/query_digits.h"

#include "catalog/pg_type.h"
#include "common/keywords.h"
#include "exec/query_analysis.h"
#include "nodes/nodeFuncs.h"
#include "parser/gramparse.h"
#include "parser/parser.h"

// A parse tree says where an item starts, but not where it ends. The tokens around it do.
typedef struct Token {
  int code;
  int start;
} Token;

static List* TokensOf(const char* sql) {
  core_yy_extra_type state;
  core_yyscan_t scanner = scanner_init(sql, &state, &ScanKeywords, ScanKeywordTokens);
  List* tokens = NIL;
  core_YYSTYPE value;
  for (Token token; (token.code = core_yylex(&value, &token.start, scanner)) != 0;) {
    tokens = lappend(tokens, memcpy(palloc(sizeof token), &token, sizeof token));
  }
  scanner_finish(scanner);
  return tokens;
}

static const Token* TokenAt(List* tokens, int index) { return list_nth(tokens, index); }

// The index of the last token with this code that starts before a place in the SQL.
static int LastBefore(List* tokens, int code, int place) {
  for (int i = list_length(tokens) - 1; i >= 0; --i) {
    if (TokenAt(tokens, i)->code == code && TokenAt(tokens, i)->start < place) return i;
  }
  elog(ERROR, "could not find the end of an item of the select list");
}

// The index of the FROM that ends the select list, and is not that of IS DISTINCT FROM or a call.
static int FromToken(List* tokens) {
  int depth = 0;
  int least_depth = -1;
  for (int i = 0; i < list_length(tokens); ++i) {
    const int code = TokenAt(tokens, i)->code;
    depth += (code == '(') - (code == ')');
    if (code == SELECT && least_depth < 0) least_depth = depth;
    if (code == FROM && depth == least_depth && TokenAt(tokens, i - 1)->code != DISTINCT) return i;
  }
  elog(ERROR, "could not find the end of the select list");
}

// `end` is the index of the token after the item.
static char* ExpressionOf(const char* sql, List* tokens, const ResTarget* item, int end) {
  if (item->name != NULL) end -= TokenAt(tokens, end - 2)->code == AS ? 2 : 1;
  return pnstrdup(sql + item->location, TokenAt(tokens, end)->start - item->location);
}

static bool IsStar(const ResTarget* item) {
  return IsA(item->val, ColumnRef) && IsA(llast(((ColumnRef*)item->val)->fields), A_Star);
}

// Under DISTINCT an output's text cannot be added, since 1.5 and 1.50 would become two rows.
static void RefuseDistinctNumerics(const char* sql, const Batch* batch, List* outputs) {
  const Query* query = AnalyzeServerSql(sql, batch);
  ListCell* cell;
  foreach (cell, outputs) {
    const TargetEntry* output = list_nth(query->targetList, lfirst_int(cell));
    if (exprType((Node*)output->expr) != NUMERICOID) continue;
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("gpuagg_query would lose digits of column %d, a numeric with no fixed scale "
                   "under DISTINCT",
                   lfirst_int(cell) + 1),
            errhint("Write GROUP BY, round the column, or apply DISTINCT to the result."));
  }
}

const char* WithOutputsAsText(const char* sql, const Batch* batch, List** outputs) {
  if (*outputs == NIL) return sql;
  const SelectStmt* select =
      castNode(SelectStmt, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt);
  if (select->distinctClause != NIL) {
    RefuseDistinctNumerics(sql, batch, *outputs);
    *outputs = NIL;
    return sql;
  }
  List* tokens = TokensOf(sql);
  const int from_token = FromToken(tokens);
  StringInfo texts = makeStringInfo();
  List* added = NIL;
  int output = 0;
  ListCell* cell;
  foreach (cell, select->targetList) {
    const ResTarget* item = lfirst(cell);
    const ListCell* next = lnext(select->targetList, cell);
    if (!IsStar(item) && list_member_int(*outputs, output)) {
      const int end =
          next != NULL ? LastBefore(tokens, ',', exprLocation(lfirst(next))) : from_token;
      appendStringInfo(texts, ", (%s)::text AS \"gpuagg_fdw_text(%d)\" ",
                       ExpressionOf(sql, tokens, item, end), output);
      added = lappend_int(added, output);
    }
    output += IsStar(item) ? batch->column_count : 1;
  }
  *outputs = added;
  if (added == NIL) return sql;
  const int from = TokenAt(tokens, from_token)->start;
  return psprintf("%.*s%s%s", from, sql, texts->data, sql + from);
}
