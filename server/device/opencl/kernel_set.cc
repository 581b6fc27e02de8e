#include "server/device/opencl/kernel_set.h"

#include <utility>

#include "kernels/source.h"

namespace gpuagg::engine {

const char* KernelName(int number) {
  switch (number) {
    case kernels::kClearPhase:
      return "clear_phase";
    case kernels::kPlacePhase:
      return "place_phase";
    case kernels::kScatterPhase:
      return "scatter_phase";
    case kernels::kSelectPhase:
      return "select_phase";
    case kernels::kNarrowPhase:
      return "narrow_phase";
    case kernels::kCountPhase:
      return "count_phase";
    case kernels::kPrunePhase:
      return "prune_phase";
    default:
      return kernels::kKernelName;
  }
}

absl::Status KernelSet::Install(int number, const cl::Program& program, Arena& input, Arena& output,
                                const cl::Buffer& scratch) {
  ASSIGN_OR_RETURN(auto kernel, Create<cl::Kernel>(program, KernelName(number)));
  const cl_uint launch = number == kLeanKernel         ? 0
                         : number == kLeanRescanKernel ? kernels::kRescanPhase
                                                       : number;
  RETURN_IF_ERROR(Check(kernel.setArg(kNumberArgument, launch), "clSetKernelArg"));
  RETURN_IF_ERROR(Check(kernel.setArg(kScratchArgument, scratch), "clSetKernelArg"));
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
