#include "server/device/opencl/kernel_set.h"

#include <utility>

#include "kernels/source.h"
#include "server/base/status.h"

namespace gpuagg::engine {

absl::Status KernelSet::Install(int number, const cl::Program& program, Arena& input,
                                Arena& output) {
  cl_int code = CL_SUCCESS;
  cl::Kernel kernel(program, kernels::kKernelName, &code);
  RETURN_IF_ERROR(Check(code, "clCreateKernel"));
  RETURN_IF_ERROR(input.Bind(kernel, kInputArgument));
  RETURN_IF_ERROR(output.Bind(kernel, kOutputArgument));
  const absl::MutexLock lock(&mutex_);
  RETURN_IF_ERROR(Check(kernel.setArg(kGroupsArgument, groups_), "clSetKernelArg"));
  RETURN_IF_ERROR(Check(kernel.setArg(kPoolArgument, pool_), "clSetKernelArg"));
  // The kernel that had this number is released after the lock, since that can be slow.
  std::swap(kernels_[number], kernel);
  return absl::OkStatus();
}

void KernelSet::Bind(KernelArgument argument, cl::Buffer& held, const cl::Buffer& buffer) {
  const absl::MutexLock lock(&mutex_);
  for (cl::Kernel& kernel : kernels_) {
    if (kernel() != nullptr && kernel.setArg(argument, buffer) != CL_SUCCESS) kernel = cl::Kernel();
  }
  held = buffer;
}

}  // namespace gpuagg::engine
