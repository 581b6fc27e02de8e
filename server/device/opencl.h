#pragma once

// The 2.0 declarations are for shared virtual memory, which is used only where a device has it.
#define CL_TARGET_OPENCL_VERSION 200
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120

#include <CL/opencl.hpp>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace gpuagg::engine {

inline absl::Status Check(cl_int code, const char* call) {
  if (code == CL_SUCCESS) [[likely]]
    return absl::OkStatus();
  const char* advice =
      code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_INVALID_BUFFER_SIZE
          ? ": the device lacks the memory; lower --pool-bytes or --group-buffer-bytes"
          : "";
  return absl::UnavailableError(absl::StrCat(call, " failed with OpenCL error ", code, advice));
}

}  // namespace gpuagg::engine
