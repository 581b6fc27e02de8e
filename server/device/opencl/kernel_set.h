#pragma once

#include <array>

#include "absl/synchronization/mutex.h"
#include "kernels/abi/layout.h"
#include "server/device/opencl/arena.h"

namespace gpuagg::engine {

enum KernelArgument : cl_uint {
  kInputArgument,
  kOutputArgument,
  kGroupsArgument,
  kPoolArgument,
  kScratchArgument,
  kNumberArgument,  // which of the input's kernels::Launch it runs
};

// The lean kernel stands in for the generic one, in the scan phase and in the rescan phase.
inline constexpr int kLeanKernel = kernels::kEndOfPhases;
inline constexpr int kLeanRescanKernel = kLeanKernel + 1;
inline constexpr int kKernelsPerSlot = kLeanRescanKernel + 1;

// The name, in its program, of the kernel with this number.
const char* KernelName(int number);

// One slot's kernel objects, by number. It keeps their arguments bound while the group buffer and
// the pool are replaced by larger ones, so that a launch sets none.
class KernelSet {
 public:
  // Binds a kernel of the program. Thread-safe. REQUIRES: no launch uses that number.
  absl::Status Install(int number, const cl::Program& program, Arena& input, Arena& output,
                       const cl::Buffer& scratch);

  // These bind the buffer to every kernel, present and future. A kernel that the driver fails to
  // bind is dropped, so its next launch fails. REQUIRES: the slot is not launching.
  void BindGroups(const cl::Buffer& buffer) { Bind(kGroupsArgument, groups_, buffer); }
  void BindPool(const cl::Buffer& buffer) { Bind(kPoolArgument, pool_, buffer); }

  const cl::Kernel& operator[](int number) const { return kernels_[number]; }
  const cl::Buffer& groups() const { return groups_; }
  const cl::Buffer& pool() const { return pool_; }

 private:
  void Bind(KernelArgument argument, cl::Buffer& held, const cl::Buffer& buffer);

  absl::Mutex mutex_;  // orders Install() and Bind(); launches need no lock
  // A kernel does not keep its arguments alive.
  cl::Buffer groups_;
  cl::Buffer pool_;
  std::array<cl::Kernel, kKernelsPerSlot> kernels_;
};

}  // namespace gpuagg::engine
