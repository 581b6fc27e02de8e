#pragma once

// The 2.0 declarations are for shared virtual memory, which is used only where a device has it.
#define CL_TARGET_OPENCL_VERSION 200
#define CL_HPP_TARGET_OPENCL_VERSION 120
// So that the bindings make no 1.2 call on an older device, which is listed and then refused.
#define CL_HPP_MINIMUM_OPENCL_VERSION 110

#include <CL/opencl.hpp>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"

// server/device/opencl implements Device (device.h), and is the only code that calls OpenCL.
//
// An *OpenClDevice* (opencl_device.h) is a physical device, or one *part* of a device that
// --sub-devices splits. Its *DeviceConfig* (device_config.h) holds its buffer sizes and its
// *Tuning*, which is the shape of its kernel. The parts of one device have one *SharedContext*,
// which owns the pool. Each *Slot* (slot.h) has a *Queue*, two *Arenas*, a *KernelSet* and a
// *Packer*, which copies a launch's blocks into the input arena and cuts them into *units* of work.
// launch_input.h spreads that copying over threads.
//
// The *generic kernel* interprets any bytecode. A GPU also has a *lean kernel*, which leaves out
// 128-bit numerics to save registers. The *Specializer* (specializer.h) compiles a *specialised
// kernel* for a scan that runs often, and uses it once it has passed a test on a *ScanSample*.

namespace gpuagg::engine {

inline const char* CauseOf(cl_int code) {
  switch (code) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
      return ": the device lacks the memory; lower --pool-bytes or --group-buffer-bytes";
    // NVIDIA's driver gives this one too when other programs have filled the card.
    case CL_OUT_OF_HOST_MEMORY:
      return ": the host or the device lacks the memory; lower --pool-bytes or "
             "--group-buffer-bytes";
    case CL_OUT_OF_RESOURCES:
      return ": the device lacks memory or other resources, or a kernel faulted";
    default:
      return "";
  }
}

inline absl::Status Check(cl_int code, const char* call) {
  if (code == CL_SUCCESS) [[likely]]
    return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat(call, " failed with OpenCL error ", code, CauseOf(code)));
}

inline const char* CreatingCall(const cl::Buffer&) { return "clCreateBuffer"; }
inline const char* CreatingCall(const cl::CommandQueue&) { return "clCreateCommandQueue"; }
inline const char* CreatingCall(const cl::Context&) { return "clCreateContext"; }
inline const char* CreatingCall(const cl::Kernel&) { return "clCreateKernel"; }

// Constructs an OpenCL object from all the constructor's arguments but the error code.
template <typename T, typename... Arguments>
absl::StatusOr<T> Create(const Arguments&... arguments) {
  cl_int code = CL_SUCCESS;
  T object(arguments..., &code);
  RETURN_IF_ERROR(Check(code, CreatingCall(object)));
  return object;
}

}  // namespace gpuagg::engine
