#pragma once

// The 2.0 declarations are for shared virtual memory, which is used only where a device has it.
#define CL_TARGET_OPENCL_VERSION 200
#define CL_HPP_TARGET_OPENCL_VERSION 120
// So that the bindings make no 1.2 call on an older device, which is listed and then refused.
#define CL_HPP_MINIMUM_OPENCL_VERSION 110

#include <CL/opencl.hpp>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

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

}  // namespace gpuagg::engine
