#pragma once

#include "absl/functional/function_ref.h"

namespace gpuagg::engine {

// Waking a sleeping thread costs more than a small launch does, so a thread that expects work soon
// polls for it briefly first. This returns at once if polling would take a core from other work.
void SpinUntil(absl::FunctionRef<bool()> is_ready);

}  // namespace gpuagg::engine
