#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "server/core/block.h"
#include "server/core/device.h"
#include "server/device/arena.h"
#include "server/device/opencl.h"
#include "server/device/packer.h"
#include "server/device/tuning.h"

namespace gpuagg::engine {

// What a device's slots have in common.
struct SlotPlan {
  cl::Context context;
  cl::Device device;
  cl::Program program;
  cl::Buffer pool;
  MemoryMode memory = MemoryMode::kStaged;
  Tuning tuning;
  DeviceInfo info;
};

// All that one launch needs, made and bound once: a queue, a kernel object and its buffers.
class Slot {
 public:
  static absl::StatusOr<std::unique_ptr<Slot>> Make(const SlotPlan& plan);

  // See Device::Run().
  absl::StatusOr<uint64_t> Run(std::span<Block* const> blocks);

 private:
  explicit Slot(const SlotPlan& plan);

  absl::StatusOr<uint64_t> Launch();

  size_t group_size_;
  size_t max_groups_;
  Packer packer_;
  cl::CommandQueue queue_;
  std::unique_ptr<Arena> input_;
  std::unique_ptr<Arena> output_;
  cl::Buffer groups_;
  cl::Buffer pool_;  // a kernel does not keep its arguments alive
  cl::Kernel kernel_;
};

}  // namespace gpuagg::engine
