#include "postgres.h"

#include "exec/query_analysis.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "exec/query_types.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/lsyscache.h"
#include "utils/queryenvironment.h"

typedef struct Analysis {
  TupleDesc columns;
  QueryEnvironment* tables;
} Analysis;

static TupleDesc ColumnsOf(const Batch* batch) {
  TupleDesc columns = CreateTemplateTupleDesc(batch->column_count);
  for (int i = 0; i < batch->column_count; ++i) {
    const BatchColumn* column = &batch->columns[i];
    const bool is_text = column->stored == GPUAGG_TEXT;
    const bool keeps_type = !is_text || column->kind == KIND_TEXT || column->kind == KIND_BPCHAR;
    TupleDescInitEntry(columns, i + 1, column->name,
                       keeps_type ? getBaseType(column->type) : VARCHAROID, -1, 0);
    const Oid collation = SortsAsText(column->type) ? C_COLLATION_OID : column->collation;
    if (is_text && OidIsValid(collation)) TupleDescInitEntryCollation(columns, i + 1, collation);
  }
  return columns;
}

// Makes the FROM name stand for the batch's columns, whatever table has that name.
static void StandForColumns(RangeVar* table, const Analysis* analysis) {
  table->catalogname = table->schemaname = NULL;
  if (get_ENR(analysis->tables, table->relname) != NULL) return;
  EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));
  relation->md = (EphemeralNamedRelationMetadataData){
      .name = table->relname, .tupdesc = analysis->columns, .enrtype = ENR_NAMED_TUPLESTORE};
  register_ENR(analysis->tables, relation);
}

// The server has median(x) and round(float8, n), and PostgreSQL has not. What replaces them takes
// the same arguments and also gives a number.
static void ReplaceOwnFunction(FuncCall* call) {
  const char* name = strVal(llast(call->funcname));
  if (strcmp(name, "median") == 0) call->funcname = SystemFuncName("avg");
  if (strcmp(name, "round") == 0 && list_length(call->args) == 2) {
    TypeCast* cast = makeNode(TypeCast);
    cast->arg = linitial(call->args);
    cast->typeName = SystemTypeName("numeric");
    cast->location = -1;
    linitial(call->args) = cast;
  }
}

static bool Adapt(Node* node, Analysis* analysis) {
  if (node == NULL) return false;
  if (IsA(node, RangeVar)) StandForColumns((RangeVar*)node, analysis);
  if (IsA(node, FuncCall)) ReplaceOwnFunction((FuncCall*)node);
  return raw_expression_tree_walker(node, Adapt, analysis);
}

// On the server, a name with no exact match matches regardless of case.
static Node* FindColumnInAnyCase(ParseState* state, ColumnRef* reference, Node* found) {
  if (found != NULL || state->p_namespace == NIL || !IsA(llast(reference->fields), String)) {
    return NULL;
  }
  ParseNamespaceItem* table = linitial(state->p_namespace);
  ListCell* cell;
  foreach (cell, table->p_names->colnames) {
    const char* name = strVal(lfirst(cell));
    if (pg_strcasecmp(name, strVal(llast(reference->fields))) == 0) {
      return scanNSItemForColumn(state, table, 0, name, reference->location);
    }
  }
  return NULL;
}

static void SetHooks(ParseState* state, void* context) {
  state->p_post_columnref_hook = FindColumnInAnyCase;
}

// Makes an error's position refer to this SQL, not to the statement that called gpuagg_query.
static void PointIntoSql(void* sql) {
  const int position = geterrposition();
  errposition(0);
  internalerrposition(position);
  internalerrquery(sql);
}

Query* AnalyzeServerSql(const char* sql, const Batch* batch) {
  ErrorContextCallback context = {error_context_stack, PointIntoSql, (void*)sql};
  error_context_stack = &context;
  List* statements = raw_parser(sql, RAW_PARSE_DEFAULT);
  RawStmt* statement = list_length(statements) == 1 ? linitial(statements) : NULL;
  if (statement != NULL && IsA(statement->stmt, ExplainStmt)) {
    statement->stmt = ((ExplainStmt*)statement->stmt)->query;
  }
  if (statement == NULL || !IsA(statement->stmt, SelectStmt)) {
    ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("the SQL must be one SELECT"));
  }
  Analysis analysis = {ColumnsOf(batch), create_queryEnv()};
  Adapt(statement->stmt, &analysis);
  Query* query = parse_analyze_withcb(statement, sql, SetHooks, NULL, analysis.tables);
  error_context_stack = context.previous;
  return query;
}
