// Makes PostgreSQL's values, with its own types and digits, from the columns of a result.
#pragma once

#include "base/types.h"
#include "executor/tuptable.h"

typedef struct RowReader RowReader;

// `outputs` is a list of what MakeOutput returns.
RowReader* NewRowReader(TupleDesc descriptor, List* outputs);

// Reads one row. Attributes with no output are NULL. Allocates in the current memory context.
void ReadRow(RowReader* reader, const gpuagg_result* result, size_t row, Datum* values,
             bool* nulls);

// Fills a cleared slot likewise, from a row whose first columns are the outputs' values.
void CopyOutputs(const RowReader* reader, TupleTableSlot* row, TupleTableSlot* slot);

// Reads a value as the NaturalType of its column. REQUIRES: it is not NULL.
Datum ReadNatural(const gpuagg_result* result, size_t column, size_t row);

// Whether a product has a fixed scale on the server depends on how the copy stores its factors. One
// that has none comes back as a float. AddTextColumns notes such columns, and returns whether any
// is new. From then on, a result must end with the text of each of the TextColumns.
bool AddTextColumns(RowReader* reader, const gpuagg_result* result);
List* TextColumns(const RowReader* reader);
