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
  // A numeric's digits, as text.
  OUTPUT_NUMERIC_TEXT,
  // A numeric that is whole or infinite, as a float8.
  OUTPUT_NUMERIC_FLOAT,
} OutputForm;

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

// Whether a product has a fixed scale on the server depends on how the copy stores its factors. One
// that has none comes back as a float. AddTextColumns notes such columns, and returns whether any
// is new. From then on, a result must end with the text of each of the TextColumns.
bool AddTextColumns(RowReader* reader, const gpuagg_result* result);
List* TextColumns(const RowReader* reader);
