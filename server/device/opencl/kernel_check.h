#pragma once

#include "server/device/opencl/device_config.h"
#include "server/device/opencl/scan_sample.h"

namespace gpuagg::engine {

// The known-answer test of a specialised kernel: it must give the generic kernel's groups, states
// and errors for the sample. This is also its first launch, at which some drivers compile, so it
// runs on a queue and in buffers of its own. Fails with RESOURCE_EXHAUSTED if there is no memory
// for those, which says nothing about the kernel.
absl::Status CheckAgainstGeneric(const DeviceConfig& config, const cl::Program& generic,
                                 const cl::Program& specialized, const ScanSample& sample);

}  // namespace gpuagg::engine
