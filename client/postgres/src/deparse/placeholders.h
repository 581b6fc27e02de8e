// A plan outlives its parameters, the session's time zone, an enum's labels and the copy itself. So
// its SQL has placeholders, written $n, which are filled in each time that it runs.
#pragma once

#include "base/copies.h"
#include "nodes/execnodes.h"

typedef enum PlaceholderKind {
  // Each of the first kinds has an expression, which PostgreSQL evaluates.

  // Any value.
  PLACEHOLDER_VALUE,
  // A value that is only compared; see ValueText.
  PLACEHOLDER_BOUND,
  // The array of an = ANY or a <> ALL.
  PLACEHOLDER_ARRAY,
  // A date or a timestamp, as the bound of a timestamptz.
  PLACEHOLDER_INSTANT,
  // A timestamptz, as the bound of a date; see DateBeside.
  PLACEHOLDER_FIRST_DATE,
  PLACEHOLDER_LAST_DATE,
  // The name of a field, for date_trunc or for date_part.
  PLACEHOLDER_TRUNCATED_FIELD,
  PLACEHOLDER_EXTRACTED_FIELD,
  // The name of a time zone.
  PLACEHOLDER_ZONE,
  // The array of a percentile's fractions.
  PLACEHOLDER_FRACTIONS,

  // Each of the other kinds has details, which its comment lists after the colon.

  // The arms of a CASE that ranks the labels of an enum: the type, in a list.
  PLACEHOLDER_RANKS,
  // The scale that a column shows in a row: what MakeStoredColumn returns.
  PLACEHOLDER_SCALE,
  // The scale of a group: SQL for that of a row, and SQL for a copy whose rows have their own.
  PLACEHOLDER_GROUP_SCALE,
  // The scale of a minimum or maximum: SQL for that of a row, the function, its argument, its
  // filter, and a stored column, whose name is not used, of the table that the scale comes from.
  PLACEHOLDER_EXTREME_SCALE,
  // A number with the scale that a column shows: the stored column, its declared scale or -1, SQL
  // for the number, which has the column's stored scale, and SQL for the scale that it shows.
  PLACEHOLDER_RESCALED,
  // A column that a copy may hold as another type: the stored column, and the Kind that is wanted.
  PLACEHOLDER_COLUMN,
  // A SELECT with placeholders of its own: its SQL, those, and the index that each of its
  // expressions has in the outer query.
  PLACEHOLDER_SUBQUERY,
} PlaceholderKind;

// A placeholder as a plan holds it: its kind, and the index of its expression or else its details.
static inline List* MakePlaceholder(PlaceholderKind kind, void* detail) {
  return list_make2(makeInteger(kind), detail);
}

// A column of a foreign table's copy, with the table's alias in the query or the empty string.
static inline List* MakeStoredColumn(Oid table, const char* alias, const char* name) {
  return list_make3(list_make1_oid(table), makeString(pstrdup(alias)), makeString(pstrdup(name)));
}

// All that is needed to fill in a plan's placeholders.
typedef struct PlaceholderSource {
  List* placeholders;
  // An ExprState for each expression.
  List* expressions;
  ExprContext* context;
  const Remote* remote;
  // The foreign tables, and the Copy of each. There are no copies for EXPLAIN, which evaluates
  // nothing and does not reach the server.
  List* tables;
  List* copies;
  bool uses_session_zone;
  // Whether a value that the server cannot hold gives a `refusal`, and not an error.
  bool has_fallback;
} PlaceholderSource;

typedef struct FilledSql {
  char* sql;
  // The value of each of the SQL's parameters: its text, or NULL.
  List* parameters;
  // The request's time zone, or NULL if any will do.
  const char* zone;
  // Whether the SQL is only right for values like those that the copy has now.
  bool depends_on_rows;
  // The ids of the executor's parameters whose values it holds.
  Bitmapset* executor_parameters;
  // If it is set, the server cannot take one of the values, and the SQL must not be sent.
  const char* refusal;
} FilledSql;

FilledSql FillPlaceholders(const char* sql, const PlaceholderSource* source);
