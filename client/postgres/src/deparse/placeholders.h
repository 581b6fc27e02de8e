// A plan outlives its parameters, the session's time zone, an enum's labels and the copy itself. So
// its SQL has holes, written $n, which are filled each time that it runs.
#pragma once

#include "copies.h"
#include "nodes/execnodes.h"
#include "utils/date.h"

typedef enum HoleKind {
  // These have an expression, which PostgreSQL evaluates.
  HOLE_VALUE,
  // As for ValueText.
  HOLE_BOUND,
  HOLE_ARRAY,
  // A date or a timestamp, as the bound of a timestamptz.
  HOLE_INSTANT,
  // A timestamptz, as the first date that does not start before it or the last that does not after.
  HOLE_FIRST_DATE,
  HOLE_LAST_DATE,

  // These have details. The arms of a CASE that ranks the labels of an enum: the type, in a list.
  HOLE_RANKS,
  // The scale that a column shows in a row: its name.
  HOLE_SCALE,
  // The scale of a group: SQL for that of a row, and SQL for a copy whose rows have their own.
  HOLE_GROUP_SCALE,
  // That of a minimum or maximum: SQL for that of a row, the function, its argument and its filter.
  HOLE_EXTREME_SCALE,
  // A number with the scale that a column shows: the column's name, its declared scale or -1, SQL
  // for the number, which has the column's stored scale, and SQL for the scale that it shows.
  HOLE_RESCALED,
  // A ZonedExpression.
  HOLE_ZONED,
} HoleKind;

// As a plan holds it: the kind, and the index of the expression or else the details.
static inline List* MakeHole(HoleKind kind, void* detail) {
  return list_make2(makeInteger(kind), detail);
}

typedef struct HoleSource {
  List* holes;
  // An ExprState for each expression.
  List* expressions;
  ExprContext* context;
  const Remote* remote;
  Oid table;
  // NULL for EXPLAIN, which evaluates nothing and does not reach the server.
  const Copy* copy;
} HoleSource;

typedef struct FilledSql {
  char* sql;
  // Text, or NULL.
  List* parameters;
  // Whether it is only right for values like those that the copy has now.
  bool depends_on_rows;
} FilledSql;

FilledSql FillHoles(const char* sql, const HoleSource* source);

// The first date that does not start before the instant, or for -1 the last that does not after.
DateADT DateBeside(TimestampTz instant, int direction);

// Says how to turn off the table's option.
char* TurnOffHint(Oid table, const char* option);
void pg_attribute_noreturn() RaiseNumericOverflow(Oid table);
