// Makes PostgreSQL's values, with its own types and digits, from the columns of a result.
#pragma once

#include "executor/tuptable.h"
#include "types.h"

// Each comment gives the columns that it reads.
typedef enum OutputForm {
  // The value, and perhaps a numeric's scale.
  OUTPUT_VALUE,
  // An enum value's place in its type, from 0.
  OUTPUT_RANK,
  // The sum, the count, and perhaps the sum's scale.
  OUTPUT_AVERAGE,
  // The count, the sum of x, and either that of x² or, with x = high * base + low, those of low²,
  // high * low and high².
  OUTPUT_VAR_POP,
  OUTPUT_VAR_SAMP,
  OUTPUT_STDDEV_POP,
  OUTPUT_STDDEV_SAMP,
} OutputForm;

// With this base, neither half of a bigint has a square that overflows one.
#define INT8_SQUARE_BASE INT64CONST(3037000500)
// Likewise for a numeric, with the base 10^(HALF_ROW_DIGITS - scale).
#define HALF_ROW_DIGITS (MAX_ROW_DIGITS / 2)
int64 NumericSquareBase(int scale);

// Says how one attribute of a row is made, in a form that a plan can hold. `width` is as for
// DeclaredWidth, and `columns` count from 0.
List* MakeOutput(AttrNumber attribute, OutputForm form, int width, List* columns);

typedef struct RowReader RowReader;

RowReader* NewRowReader(TupleDesc descriptor, List* outputs);

// Attributes with no output are NULL. Allocates in the current memory context.
void ReadRow(RowReader* reader, const gpuagg_result* result, size_t row, Datum* values,
             bool* nulls);

// A value that is not NULL, as the NaturalType of its column.
Datum ReadNatural(const gpuagg_result* result, size_t column, size_t row);
