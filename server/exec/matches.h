#pragma once

#include <cstddef>
#include <span>

#include "kernels/abi/layout.h"
#include "server/exec/query.h"
#include "server/scheduler/device_set.h"

// A LIKE of a column (a *match*: see server/compiler/pattern.h) is answered in one of two ways. The
// kernel can test the string of each row that reaches it, so the cost follows the rows. Or the host
// tests the dictionary's strings and sends a look-up table, which works for any pattern anywhere.

namespace gpuagg::engine {

// Gives the query the form of its plan in which the kernel runs the matches, if every device can
// do that for every call.
void ChooseHowToMatch(const DeviceSet& devices, Query& query);

// Writes a call's kPatternCells for one match. REQUIRES: the query has such a form.
void WritePatternCells(const Expr& match, const Query& query, size_t call,
                       std::span<kernels::Cell> cells);

}  // namespace gpuagg::engine
