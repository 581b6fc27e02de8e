#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/result/groups.h"

// Partial states, version 1. Users store them, so any change needs a new version. In the terms of
// encoding.h:
//
//   part   "GAPS", unsigned version, word Fingerprint(), blocks, word Checksum() of all before it
//   block  unsigned scan, unsigned n from 1 to 64, the keys of n groups, then their states
//   keys   unsigned with a bit set for each NULL key, then a value for each of the others
//   value  text for text, otherwise signed: as in a Column, but a float as by ToOrdered()
//
// and a state, by its StateForm:
//
//   count          unsigned
//   integer sum    signed
//   wide sum       unsigned NonFinite flags; unsigned 2 * limbs, plus 1 if negative; signed
//   exponent;
//                  a word for each limb, as in an Exact
//   any other      unsigned 0 if it is empty, or 1 and a value

namespace gpuagg::engine::result {

// See Accumulator. `fingerprint` is that of the groups' plan and parameters.
absl::Status ExportParts(const Groups& groups, uint64_t fingerprint, size_t part_bytes,
                         ResultRoom room, std::vector<std::string>& parts);

// A part that is damaged by accident changes nothing. One whose checksum was forged, or that passes
// a limit, may have been merged in part.
absl::Status MergePart(absl::string_view part, uint64_t fingerprint, Groups& groups);

}  // namespace gpuagg::engine::result
