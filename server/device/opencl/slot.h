#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/device/device.h"
#include "server/device/opencl/arena.h"
#include "server/device/opencl/device_config.h"
#include "server/device/opencl/kernel_set.h"
#include "server/device/opencl/packer.h"
#include "server/device/opencl/queue.h"
#include "server/device/opencl/shared_context.h"
#include "server/device/opencl/specializer.h"
#include "server/device/opencl/trace.h"

namespace gpuagg::engine {

// All that one launch needs, made and bound once: a queue, kernel objects and their buffers.
class Slot {
 public:
  // REQUIRES: `config`, `shared` and `timeline`, which may be null, outlive the slot.
  static absl::StatusOr<std::unique_ptr<Slot>> Make(const DeviceConfig& config,
                                                    SharedContext& shared,
                                                    const cl::Program& generic, int index,
                                                    size_t group_buffer_bytes, Timeline* timeline);
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot();

  // Gives the program's kernel this number. Thread-safe. REQUIRES: no launch uses the number.
  absl::Status Install(int number, const cl::Program& program);

  // Runs each kernel that is installed, on no work. Drivers put off allocating buffers, and
  // compiling for a launch's shape, until then.
  absl::Status WarmUp();

  // See Device. Without a specializer, every task runs on the generic kernel.
  absl::StatusOr<uint64_t> Run(std::span<Block* const> blocks, RevocableAccess& access,
                               Specializer* specializer);
  absl::Status WritePool(size_t offset, absl::string_view bytes, RevocableAccess& access);
  // After a failure the buffer is as it was.
  absl::Status GrowGroupBuffer(size_t bytes);

 private:
  // A task that runs on the generic kernel, but could be given a specialised one.
  struct UnspecializedScan {
    std::string defines;
    const Block* block;
    Block::TaskRef task;
  };

  Slot(const DeviceConfig& config, SharedContext& shared, Queue queue, int index,
       Timeline* timeline);

  absl::Status LayOut(std::span<Block* const> blocks, RevocableAccess& access,
                      Specializer* specializer);
  int ChooseKernel(const Block& block, const Block::TaskRef& task, Specializer& specializer);
  // Shares the time among the unspecialised scans, and submits those that are worth compiling.
  absl::Status ChargeScans(uint64_t nanoseconds, RevocableAccess& access, Specializer& specializer);
  absl::StatusOr<ScanSample> Sample(const UnspecializedScan& scan, RevocableAccess& access);
  // Enqueues a kernel by its number, or a phase.
  absl::Status Enqueue(int number);
  absl::StatusOr<uint64_t> Launch(RevocableAccess& access, bool runs_every_phase = false);
  // Waits for the queue, adds its commands to the trace, and returns the kernels' time.
  absl::StatusOr<uint64_t> Wait();

  const DeviceConfig& config_;
  SharedContext& shared_;
  const int index_;
  Timeline* const timeline_;
  std::array<cl_kernel, kKernelsPerSlot> launched_{};  // the last one launched, by number
  Packer packer_;
  Queue queue_;
  std::unique_ptr<Arena> input_;
  std::unique_ptr<Arena> output_;
  cl::Buffer scratch_;
  KernelSet kernels_;

  // Of the current launch.
  bool is_lean_ = false;
  std::vector<std::shared_ptr<const SpecializedKernel>> specialized_kernels_;
  std::vector<UnspecializedScan> unspecialized_scans_;
};

}  // namespace gpuagg::engine
