#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/abi/layout.h"

namespace gpuagg::engine {

inline constexpr size_t kSampleStrings = 64;

// Appends to `pool` a string table (see kernels/abi/strings.h) and its kSampleStrings strings,
// which are made up so that some match the pattern and others just miss it. A program assumes
// nothing of its strings, and a sample of the real ones might have no match at all.
void AppendSampleStrings(std::span<const kernels::Cell> pattern, std::vector<uint64_t>& pool);

}  // namespace gpuagg::engine
