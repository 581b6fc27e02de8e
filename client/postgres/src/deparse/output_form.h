// An output is an attribute of a scan's rows, which is made from one or more columns of the
// server's result. The planner records how, and exec/outputs.c does it.
#pragma once

#include "access/attnum.h"
#include "nodes/pg_list.h"

// Each comment lists the result columns that the form is made from.
typedef enum OutputForm {
  // The value, and perhaps a numeric's scale.
  OUTPUT_VALUE,
  // An enum value's place in its type, from 0.
  OUTPUT_RANK,
  // The sum, the count, and perhaps the sum's scale.
  OUTPUT_AVERAGE,
  // A numeric's digits, as text.
  OUTPUT_NUMERIC_TEXT,
  // A numeric that is whole or infinite, as a float8.
  OUTPUT_NUMERIC_FLOAT,
} OutputForm;

// Describes an output as a list of integers, which a plan can hold. `width` is as for
// DeclaredWidth, and `columns` count from 0.
static inline List* MakeOutput(AttrNumber attribute, OutputForm form, int width, List* columns) {
  return list_concat(list_make3_int(attribute, form, width), columns);
}
