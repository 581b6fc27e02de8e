#pragma once

#include "absl/status/status.h"
#include "server/device/device.h"
#include "server/device/opencl/arena.h"
#include "server/device/opencl/packer.h"

namespace gpuagg::engine {

// Fills the arena with the launch that `packer` has laid out, and hands it to the kernel.
//
// One core copies several times slower than a discrete GPU's bus. So several threads copy a large
// input, a *piece* at a time, and the first pieces cross the bus while the later ones are copied.
absl::Status WriteInput(const Packer& packer, Arena& arena, RevocableAccess& access);

}  // namespace gpuagg::engine
