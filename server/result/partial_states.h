#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/plan/version_1_plan.h"
#include "server/result/encoding.h"
#include "server/result/groups.h"

// Partial states, version 2. Users store them, so any change needs a new version. In the terms of
// encoding.h:
//
//   part   "GAPS", unsigned version, word Fingerprint(), blocks, word Checksum() of all before it
//   block  unsigned scan, unsigned n from 1 to 64, the keys of n groups, then their states
//   keys   for each run of up to 64, and once if there are none: unsigned with a bit set for each
//          NULL key, then a value for each of the others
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
// Version 1 has the same form, but was written for another plan: see plan/version_1_plan.h. A part
// of version 2 that holds keys which version 1 rounded has the complement of the fingerprint.

namespace gpuagg::engine::result {

// Writes and reads the partial states of one call's groups, which must outlive it.
class PartialStates {
 public:
  explicit PartialStates(Groups& groups);

  // See Accumulator::ExportPartialStates().
  absl::Status Export(size_t part_bytes, ResultRoom room, std::vector<std::string>& parts) const;

  // A part that is damaged by accident changes nothing. One whose checksum was forged, or that
  // passes a limit, may have been merged in part.
  absl::Status Merge(absl::string_view part);

  // Fails if keys that version 1 rounded have met exact ones, which would split their groups.
  // `has_scanned` says whether the groups also come from rows.
  absl::Status CheckKeysAgree(bool has_scanned) const;

 private:
  absl::Status CheckVersion1(uint64_t fingerprint);

  Groups& groups_;
  const uint64_t fingerprint_;
  std::optional<Version1Plan> version_1_;  // made when the first such part comes
  uint64_t version_1_fingerprint_ = 0;
  bool has_rounded_keys_ = false;
  bool has_exact_keys_ = false;
};

// Reads one block of partial states of version 1, and appends the blocks of version 2 that hold
// the same for `plan`. Bad bytes fail the decoder; any other error is of a value that does not fit
// today's type. Sets `has_rounded_keys` if a key may differ from the one that its rows have today.
// REQUIRES: no index in `stored` is kMissing.
absl::Status UpgradeBlock(Decoder& in, const Version1Plan& stored, const Plan& plan,
                          std::string& out, bool& has_rounded_keys);

}  // namespace gpuagg::engine::result
