#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "server/scalar/regex/syntax.h"

// PostgreSQL and RE2 agree on whether a pattern matches, and on where the first match starts. If it
// can match there in several ways, they may choose differently.
//
// PostgreSQL takes the longest match, or the shortest if that is the pattern's first preference. It
// then cuts the pattern into *pieces*, at each group and wherever the preference changes. From left
// to right, each piece gets the longest or the shortest text that lets the others match.
//
// RE2 can find the longest match too. But within a match it takes the first way that a backtracking
// matcher would try. The two agree if that matcher tries each piece's ends in the order of the
// piece's preference.

namespace gpuagg::engine::regex {

// Refuses the pattern unless the two are sure to agree, for every text, on where the match ends and
// on the groups whose bits are in `wanted`. REQUIRES: RE2 looks for the longest match if the
// pattern has no kShortest preference.
absl::Status CheckAgreement(const Node& pattern, uint32_t wanted);

}  // namespace gpuagg::engine::regex
