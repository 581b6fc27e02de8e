#pragma once

#include <cstdint>

#include "server/compiler/cutoff.h"
#include "server/exec/query.h"

// When rows are sorted by a text column, its *leading texts* are the first few of its dictionary in
// that order. Once the cutoff is among them, a row's code tells whether it can be kept, and the
// kernel need not read its string. They are cached with the dictionary, and an append extends them.

namespace gpuagg::engine {

// Gives the cutoff its leading texts, if it is among them and if `rows` are enough to repay finding
// them.
void FindLeadingTexts(const Query& query, uint64_t rows, Cutoff& cutoff);

}  // namespace gpuagg::engine
