#pragma once

#include <cstddef>

#include "server/device/devices.h"
#include "server/device/opencl/opencl.h"
#include "server/device/opencl/tuning.h"

namespace gpuagg::engine {

// How one device is to be used: all that can be settled without a context.
struct DeviceConfig {
  cl::Device device;
  Tuning tuning;
  MemoryMode memory = MemoryMode::kStaged;
  Specializing specializing = Specializing::kAuto;
  bool shares_host_memory = false;
  DeviceInfo info;  // of its pool, only the sizes are set

  // The widest grid of any launch.
  size_t max_work_groups() const;
};

// Fails if the device is older than OpenCL 1.2.
absl::Status CheckVersion(const cl::Device& device);
bool HasUnifiedMemory(const cl::Device& device);
bool HasExtension(const cl::Device& device, const char* name);

// Fits to the device whatever the options leave open. Fails if they ask for a memory mode that it
// lacks, or for a larger buffer than it allows.
absl::StatusOr<DeviceConfig> ConfigureDevice(const cl::Device& device,
                                             const DeviceOptions& options);

// Times plain OpenCL calls for `gpuagg devices --measure`, in a context of its own.
absl::StatusOr<DeviceCosts> MeasureCosts(const cl::Device& device);

}  // namespace gpuagg::engine
