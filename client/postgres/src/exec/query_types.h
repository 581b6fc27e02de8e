// gpuagg_query sends a uuid, a char(n), an enum or an opaque type as text. These checks refuse the
// SQL for which that text would give another answer than the type.
#pragma once

#include "load/batch.h"
#include "nodes/primnodes.h"

// What an operation asks of its text.
typedef enum TextUse { USE_EQUALITY, USE_MATCH, USE_ORDER, USE_CASE, USE_CHARACTERS } TextUse;

// Whether the type's values sort as the bytes of their text do.
bool SortsAsText(Oid type);

// Checks the operands of one operation, or one key. `what` names it in the error.
void CheckOperandTypes(List* operands, const Batch* batch, TextUse use, const char* what);

// Checks that the constants and casts at one node of the query mean the same when taken as text.
void CheckConversions(Node* node, const Batch* batch);

// Checks the operands of a LIKE, an ILIKE or a ~, which in PostgreSQL sees the padding of a
// char(n).
void CheckPattern(List* operands, bool is_like, const char* what);
