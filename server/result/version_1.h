#pragma once

#include <string>

#include "absl/status/status.h"
#include "server/plan/version_1_plan.h"
#include "server/result/encoding.h"

namespace gpuagg::engine::result {

// Reads one block of partial states of version 1, and appends the blocks of version 2 that hold
// the same for `plan`. Bad bytes fail the decoder; any other error is of a value that does not fit
// today's type. Sets `has_rounded_keys` if a key may differ from the one that its rows have today.
// REQUIRES: no index in `stored` is kMissing.
absl::Status UpgradeBlock(Decoder& in, const Version1Plan& stored, const Plan& plan,
                          std::string& out, bool& has_rounded_keys);

}  // namespace gpuagg::engine::result
