#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/block.h"
#include "server/core/loan.h"
#include "server/device/arena.h"
#include "server/device/board.h"
#include "server/device/packer.h"
#include "server/device/probe.h"
#include "server/device/queue.h"
#include "server/device/specializer.h"
#include "server/device/trace.h"

namespace gpuagg::engine {

// All that one launch needs, made and bound once: a queue, a kernel object and its buffers.
class Slot {
 public:
  // The plan, and the timeline if there is one, must outlive it.
  static absl::StatusOr<std::unique_ptr<Slot>> Make(const DevicePlan& plan,
                                                    const Board::Handles& board,
                                                    const cl::Program& program, int index,
                                                    Timeline* timeline);
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot();

  // A kernel object of the program, with this slot's buffers bound. Any thread may call it.
  absl::StatusOr<cl::Kernel> MakeKernel(const cl::Program& program) const;

  // See Device. Without a specializer, every task runs on the generic kernel.
  absl::StatusOr<uint64_t> Run(std::span<Block* const> blocks, Loan& loan,
                               Specializer* specializer);
  absl::Status WritePool(size_t offset, absl::string_view bytes, Loan& loan,
                         absl::Mutex& pool_turn);

 private:
  Slot(const DevicePlan& plan, cl::CommandQueue queue, int index, Timeline* timeline);

  int ChooseKernel(const Block& block, const Block::TaskRef& task, Specializer& specializer);
  absl::Status Enqueue(const cl::Kernel& kernel, int number);
  absl::StatusOr<uint64_t> Launch(Loan& loan);
  absl::StatusOr<uint64_t> DrainedIfFailed(absl::StatusOr<uint64_t> outcome);
  // Returns the kernels' time.
  absl::StatusOr<uint64_t> Settle();

  const DevicePlan& plan_;
  const int index_;
  Timeline* const timeline_;
  std::array<cl_kernel, kernels::kMaxKernels> launched_{};  // the latest of each number
  Packer packer_;
  Queue queue_;
  std::unique_ptr<Arena> input_;
  std::unique_ptr<Arena> output_;
  cl::Buffer groups_;
  cl::Buffer pool_;  // a kernel does not keep its arguments alive
  cl::Kernel kernel_;

  // Of the current launch.
  std::vector<std::shared_ptr<const SpecialKernel>> special_kernels_;
  std::vector<std::string> unspecialized_scans_;
};

}  // namespace gpuagg::engine
