#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/block.h"
#include "server/core/device.h"
#include "server/device/arena.h"
#include "server/device/opencl.h"
#include "server/device/packer.h"
#include "server/device/specializer.h"
#include "server/device/tuning.h"

namespace gpuagg::engine {

// What a device's slots have in common.
struct SlotPlan {
  cl::Context context;
  cl::Device device;
  std::string build_options;
  cl::Program program;
  cl::Buffer pool;
  MemoryMode memory = MemoryMode::kStaged;
  Tuning tuning;
  DeviceInfo info;
  uint64_t min_specialized_rows = 0;
};

// All that one launch needs, made and bound once: a queue, a kernel object and its buffers.
class Slot {
 public:
  static absl::StatusOr<std::unique_ptr<Slot>> Make(const SlotPlan& plan, int index);

  // A kernel object of the program, with this slot's buffers bound. Any thread may call it.
  absl::StatusOr<cl::Kernel> MakeKernel(const cl::Program& program) const;

  // See Device::Run(). Without a specializer, every task runs on the generic kernel.
  absl::StatusOr<uint64_t> Run(std::span<Block* const> blocks, Specializer* specializer);

 private:
  Slot(const SlotPlan& plan, int index);

  int ChooseKernel(const Block& block, const Block::TaskRef& task, Specializer& specializer);
  absl::Status Enqueue(const cl::Kernel& kernel, int number);

  absl::StatusOr<uint64_t> Launch();

  int index_;
  Tuning tuning_;
  uint64_t min_specialized_rows_;
  size_t max_groups_;
  Packer packer_;
  cl::CommandQueue queue_;
  std::unique_ptr<Arena> input_;
  std::unique_ptr<Arena> output_;
  cl::Buffer groups_;
  cl::Buffer pool_;  // a kernel does not keep its arguments alive
  cl::Kernel kernel_;

  // Of the current launch.
  std::vector<std::shared_ptr<const SpecialKernel>> special_kernels_;
  std::vector<std::string> unspecialized_scans_;
  std::vector<cl::Event> events_;
};

}  // namespace gpuagg::engine
