// A result holds a numeric with no fixed scale, such as an average, as the nearest float8. Its text
// has every digit, so gpuagg_query and a scan ask for that too.
#pragma once

#include "load/batch.h"

// Adds the text of some outputs to the end of the select list, where it changes no position or name
// that another clause refers to. `outputs` count from 0 and ascend. Any that is known to be a true
// float may be dropped from them. REQUIRES: the server has accepted the SQL for this batch,
// which may be NULL if the SQL has no * and no SELECT DISTINCT.
const char* WithOutputsAsText(const char* sql, const Batch* batch, List** outputs);
