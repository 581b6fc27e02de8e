// deparse/ turns PostgreSQL's expressions into the server's SQL.
//
// A Translator holds the state of one query's translation. Each expression becomes a Fragment: its
// SQL, its type, and for a numeric its Scale, the decimal places that PostgreSQL would show. A part
// that is known only when the plan runs is a placeholder (placeholders.h). Fragments are assembled
// into a RemoteQuery (remote_query.h).
//
// Only what is known to give PostgreSQL's answer is translated. Otherwise a function refuses: it
// returns NULL, and leaves the reason in the translator.
#pragma once

#include "base/types.h"
#include "deparse/output_form.h"
#include "deparse/placeholders.h"
#include "nodes/pathnodes.h"

enum { NO_COLUMN = 0, OTHER_COLUMNS = -1 };

// Whether a scale differs from row to row. An operator's variation is the greater of its operands'.
typedef enum Variation { NEVER_VARIES, VARIES_IF_COPY_DOES, VARIES } Variation;

// The decimal places that PostgreSQL shows for a numeric.
typedef struct Scale {
  // The number of places, or negative if that is not known while planning.
  int places;
  // SQL that gives the number of places, as an integer.
  const char* sql;
  Variation variation;
  // The server gives each value PostgreSQL's scale itself, as it does a quotient. Then the fields
  // above say nothing, and a result shows the digits only as text.
  bool is_own;
  // Set if the scale is the one that this column shows, in the row or in some row of the group.
  const Var* column;
} Scale;

typedef struct Fragment {
  // Needs no parentheses to be an operand. For a char(n) it gives the text without its padding.
  const char* sql;
  Kind kind;
  Oid type;
  Scale scale;
  // The n of a char(n), or negative.
  int padded_length;
  // For a numeric that is whole or infinite: the same as a float8. `sql` fails if it is infinite.
  const char* float_sql;

  // The one text column that it reads. A text function of anything else is far harder for the
  // server.
  int text_column;
  bool may_raise;
  // Roughly how many intermediate values the server needs for it at once.
  int registers;

  // For an aggregate that is finished locally, in place of `sql`: the columns that its form reads.
  OutputForm form;
  List* parts;
} Fragment;

// A foreign table or a subquery, in FROM.
typedef struct FromItem {
  Index relid;
  // Empty for a table that is alone in FROM.
  const char* alias;
  // InvalidOid for a subquery, which has a fragment for each of its columns that is read.
  Oid table;
  List* columns;
} FromItem;

typedef struct Translator {
  PlannerInfo* root;
  // The relation whose rows the expressions read, and its FromItems.
  const RelOptInfo* relation;
  List* from;
  bool keeps_arithmetic_local;
  // Set for the scan in a fallback, which must not need one itself.
  bool is_fallback;

  // What the fragments so far need.
  List* placeholders;
  List* placeholder_expressions;
  // The foreign tables, also of subqueries, and their columns, each as its table and its number.
  List* tables;
  List* columns;
  // Whether it has a join or a subquery.
  bool is_compound;
  bool has_arithmetic;
  bool needs_fallback;
  bool uses_session_zone;

  // Whether the current expression must have PostgreSQL's scale on the server, and not only its
  // value. The digits of a quotient depend on the scales of its operands.
  bool needs_scale;
  // Conditions that hold wherever the current expression is evaluated, and read no row.
  List* guards;
  // Once rows are grouped: the keys, and the fragment of each.
  bool is_over_groups;
  List* keys;
  List* key_fragments;

  // Counts that are held to limits: the elements of all constant lists, the nesting of the current
  // expression, and the nodes translated.
  int element_count;
  int depth;
  int work;
  const char* refusal;
} Translator;

// fragments.c

void* Refuse(Translator* translator, const char* format, ...) pg_attribute_printf(2, 3);
// How many of the server's registers a value takes.
int RegistersOf(const Fragment* fragment);
// Makes a fragment, whose text column, registers and `may_raise` follow from its operands, a list
// of fragments.
Fragment* Combine(Oid type, const char* sql, List* operands);
// Sets `may_raise`, and returns the fragment.
Fragment* MayRaise(Fragment* fragment);
// Notes that the server may find a numeric too long. Refuses if the options do not allow that.
bool MayOverflow(Translator* translator);
// Notes that the server may turn the query down when it runs, for some values or some data.
// Refuses in a fallback.
bool MayBeRefused(Translator* translator);
// Marks a numeric that is computed, and so may be too long.
Fragment* Arithmetic(Translator* translator, Fragment* fragment, Scale scale);
// Joins the fragments' SQL, or the strings, with a separator.
char* JoinFragments(List* fragments, const char* separator);
char* JoinStrings(List* strings, const char* separator);

Scale FixedScale(int places);
Scale OwnScale(void);
Scale SumOfScales(Scale a, Scale b);
Scale GreaterScale(Scale a, Scale b);
// The scale of a group. `aggregate` is SQL that finds it if the rows' scales differ.
Scale GroupScale(Translator* translator, Scale of_rows, const char* aggregate);

// The same number, which has PostgreSQL's scale on the server. REQUIRES: its scale names a column,
// or else its operands were translated with `needs_scale`.
Fragment* WithShownScale(Translator* translator, const Fragment* number);

// Each returns the placeholder's name, such as $1. Equal placeholders share a name.
char* AddPlaceholder(Translator* translator, PlaceholderKind kind, void* detail);
char* AddValuePlaceholder(Translator* translator, PlaceholderKind kind, Expr* value);

// Returns the index of an expression among the `placeholder_expressions`.
int AddPlaceholderExpression(Translator* translator, Expr* value);

// EqualitySql gives SQL whose values are equal exactly where PostgreSQL's are. The values of
// OrderSql's also sort as PostgreSQL's do.
const char* EqualitySql(Translator* translator, const Fragment* fragment, Oid collation);
const char* OrderSql(Translator* translator, const Fragment* fragment, Oid collation);

// columns.c

Var* TableColumn(Index relid, Oid table, AttrNumber column);
FromItem* AddFromItem(Translator* translator, Index relid, bool has_alias);
// Adds a foreign table to FROM, and returns its SQL.
const char* AddTable(Translator* translator, Index relid, Oid table, bool has_alias);
// Returns NULL if the column is of none of the translator's items.
const FromItem* FindFromItem(const Translator* translator, const Var* column);
// Returns what MakeStoredColumn does. REQUIRES: the column is a foreign table's.
List* StoredColumn(const Translator* translator, const Var* column);
// Translates a column as it is stored, so a foreign table's char(n) has its padding.
Fragment* TranslateColumn(Translator* translator, const Var* column);

// subqueries.c

Fragment* TranslateSubPlan(Translator* translator, SubPlan* subquery);

// expression.c

Kind KindOf(const Expr* expression);
// Whether PostgreSQL may evaluate it once for all rows.
bool IsRowFree(Expr* expression);
Fragment* Translate(Translator* translator, Expr* expression);
// Returns a fragment for each expression, or NIL if any is refused.
List* TranslateAll(Translator* translator, List* expressions);
// Translates a whole condition, key or output. Unlike Translate, it may return an aggregate that is
// finished locally, and it starts the count of `work` again.
Fragment* TranslateWhole(Translator* translator, Expr* expression);
// Translates with `needs_scale`. An average is then not left to be finished locally.
Fragment* TranslateWithScale(Translator* translator, Expr* expression);
// Translates an expression as a literal or a placeholder. REQUIRES: IsRowFree(expression).
Fragment* TranslateValue(Translator* translator, Expr* expression, PlaceholderKind kind);
// Adds the condition to the translator's `guards`, if it reads no row.
void Assume(Translator* translator, Expr* condition, BoolTestType test);
Expr* WithoutRelabel(Expr* expression);

// operators.c

Fragment* TranslateOperator(Translator* translator, Oid opno, List* args, Oid collation);
Fragment* TranslateIsDistinct(Translator* translator, DistinctExpr* test);
Fragment* TranslateRowComparison(Translator* translator, RowCompareExpr* test);
Fragment* TranslateQuantified(Translator* translator, ScalarArrayOpExpr* test);
Fragment* TranslateArithmetic(Translator* translator, const char* name, List* args, Oid type);

// functions.c

Fragment* TranslateFunction(Translator* translator, FuncExpr* call);
// Refuses a power or a logarithm, which PostgreSQL does not always round as the server does.
void* RefuseInexact(Translator* translator, const char* function);
Fragment* TranslateConcatenation(Translator* translator, List* args);
// For a cast that goes through the text of its operand.
Fragment* TranslateTextCast(Translator* translator, Expr* operand, Oid type);
Fragment* TranslateLike(Translator* translator, const char* name, List* args, Oid collation);

// times.c

// For a function or an operator with an IsTemporalKind among its arguments.
Fragment* TranslateTimeFunction(Translator* translator, FuncExpr* call, const char* name);
Fragment* TranslateTimeArithmetic(Translator* translator, const char* name, List* args, Oid type);
// Notes that the request needs the session's time zone, or refuses.
bool UseSessionZone(Translator* translator);

// aggregates.c

Fragment* TranslateAggregate(Translator* translator, Aggref* call);
Fragment* TranslateGrouping(Translator* translator, const GroupingFunc* call);
// Both refuse any operator but the type's own. SortDirection returns SQL, such as " DESC".
bool IsUsualEquality(Translator* translator, const SortGroupClause* clause, Oid type);
const char* SortDirection(Translator* translator, const SortGroupClause* clause, Oid type);
// Refuses a value whose padding would be lost as a key, a minimum or the like.
bool CanBeReadBack(Translator* translator, const Fragment* fragment);
