#pragma once

#include "absl/functional/function_ref.h"

namespace gpuagg::engine {

// Waking a sleeping thread costs more than a small launch does, so a thread that expects work soon
// looks out for it briefly first. It returns at once if that would take a core from other work.
void SpinUntil(absl::FunctionRef<bool()> is_ready);

}  // namespace gpuagg::engine
