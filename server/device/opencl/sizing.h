#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "server/device/devices.h"
#include "server/device/opencl/probe.h"

namespace gpuagg::engine {

// What limits a device's buffers.
struct DeviceMemory {
  uint64_t max_buffer_bytes = 0;
  // Whether its memory is the host's.
  bool is_unified = false;
};

// Sets the sizes of the plan's arenas, group buffers and pool, and the host memory that they take.
// Those that the options leave open are fitted to the device. Fails if one that they give is not.
absl::Status SizeBuffers(const DeviceMemory& memory, const DeviceOptions& options,
                         DevicePlan& plan);

}  // namespace gpuagg::engine
