#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/abi/layout.h"
#include "server/exec/query.h"
#include "server/scheduler/device_set.h"

// A string read, such as a LIKE or a minimum (see server/compiler/string_reads.h), is answered in
// one of two ways. The kernel can read the string of each row that reaches it, so the cost follows
// the rows. Or the host works on the dictionary and gives the kernel a look-up table, which is
// possible for any pattern anywhere, and pays where the rows far outnumber the strings.

namespace gpuagg::engine {

// A kernel reads the strings of this many rows in the time that the host takes for one string.
double RowsWorthString(const Query& query);

// Sets the query's `common_pool` and `runs_on_cpu`. ChooseStringForm() does so too.
void FindCommonPool(const DeviceSet& devices, Query& query);

// Gives the query the form of its plan in which the kernel reads strings, as far as every device
// can do that for every call.
void ChooseStringForm(const DeviceSet& devices, Query& query);

// The form of the query's plan for a large call that has so many rows. With 0 it is the query's
// own.
const PreparedPlan& FormForRows(const Query& query, uint64_t rows);

// Writes a call's cells for a constant of a string read, from the first of `cells` on.
// REQUIRES: the query has such a form.
void WriteStringCells(const Constant& constant, const Query& query, size_t call,
                      std::span<kernels::Cell> cells);

// Adds EXPLAIN's lines on where the string reads are done. `inputs` are the first scan's.
void ExplainStringWork(const Query& query, const ScanInputs& inputs,
                       std::vector<std::string>& lines);

}  // namespace gpuagg::engine
