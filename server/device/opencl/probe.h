#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "server/device/device.h"
#include "server/device/devices.h"
#include "server/device/opencl/opencl.h"
#include "server/device/opencl/tuning.h"

namespace gpuagg::engine {

// How one device is to be used: all that can be settled without a context.
struct DevicePlan {
  cl::Device device;
  Capabilities capabilities;
  Tuning tuning;
  MemoryMode memory = MemoryMode::kStaged;
  Specializing specializing = Specializing::kAuto;
  bool shares_host_memory = false;
  DeviceInfo info;  // of its pool, only the sizes

  // The widest grid of any launch.
  size_t max_work_groups() const;
};

// Fails if the device is older than OpenCL 1.2.
absl::Status CheckVersion(const cl::Device& device);
bool HasUnifiedMemory(const cl::Device& device);
Capabilities CapabilitiesOf(const cl::Device& device, const CapabilityMask& mask);

// Fails if the device lacks the memory mode that is asked for.
absl::StatusOr<DevicePlan> PlanDevice(const cl::Device& device, const DeviceOptions& options);

}  // namespace gpuagg::engine
