#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/result/groups.h"

// Partial states, version 2. Users store them, so any change needs a new version. In the terms of
// encoding.h:
//
//   part   "GAPS", unsigned version, word Fingerprint(), blocks, word Checksum() of all before it
//   block  unsigned scan, unsigned n from 1 to 64, the keys of n groups, then their states
//   keys   unsigned with a bit set for each NULL key, then a value for each of the others
//   value  text for text and, written as in PostgreSQL, for an unconstrained numeric; otherwise
//          signed: as in a Column, but a float as by ToOrdered()
//
// and a state, by its StateForm:
//
//   count        unsigned
//   integer sum  signed
//   long sum     signed low, from 0 to 2^64 - 1; signed high
//   wide sum     unsigned NonFinite flags, or for unconstrained numerics the display scale;
//                unsigned 2 * limbs, plus 1 if negative; signed exponent; a word for each limb
//   any other    unsigned 0 if it is empty, or 1 and a value
//
// Version 1 has the same form, with another fingerprint and other types: see version_1.h.

namespace gpuagg::engine::result {

// What the parts of each version hold for one plan and its parameters, which must outlive it.
class StateFormats {
 public:
  // In place of a first use: the version lacks this state, which is the maximum of a constant.
  static constexpr size_t kNotStored = ~size_t{0};

  struct Format {
    uint64_t fingerprint;
    std::span<const Stage> scans;  // for the types of the keys and states
    // For each state of each scan, the first that is stored as it is. Only that one is in a part.
    std::vector<std::vector<size_t>> first_uses;
  };

  StateFormats(const Plan& plan, std::span<const Value> parameters);

  uint64_t fingerprint() const { return current_.fingerprint; }
  // For a version that is known.
  const Format& Of(uint64_t version);

 private:
  const Plan& plan_;
  std::span<const Value> parameters_;
  Format current_;
  Format version_1_{};  // worked out when first needed
  std::vector<Stage> version_1_scans_;
};

// See Accumulator. `fingerprint` is that of the groups' plan and parameters.
absl::Status ExportParts(const Groups& groups, uint64_t fingerprint, size_t part_bytes,
                         ResultRoom room, std::vector<std::string>& parts);

// A part that is damaged by accident changes nothing. One whose checksum was forged, or that passes
// a limit, may have been merged in part.
absl::Status MergePart(absl::string_view part, StateFormats& formats, Groups& groups);

}  // namespace gpuagg::engine::result
