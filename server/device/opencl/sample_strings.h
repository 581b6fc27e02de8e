#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/abi/layout.h"
#include "kernels/abi/strings.h"

namespace gpuagg::engine {

inline constexpr size_t kSampleStrings = 64;

// These append to `pool` a string table (see kernels/abi/strings.h) and its kSampleStrings strings,
// and return the table. A program assumes nothing of its strings, so they are made up.
//
// Some of these match the pattern, and others just miss it. Real ones might have no match at all.
kernels::StringTable AppendStringsToMatch(std::span<const kernels::Cell> pattern,
                                          std::vector<uint64_t>& pool);
// These all differ, in length, in their characters' widths, and in early and late words.
kernels::StringTable AppendVariedStrings(std::vector<uint64_t>& pool);

}  // namespace gpuagg::engine
