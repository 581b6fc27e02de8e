#include "server/device/slot.h"

#include <algorithm>
#include <utility>

#include "kernels/source.h"
#include "server/core/status.h"
#include "server/device/specialization.h"

namespace gpuagg::engine {
namespace {

// Past this many work-items PoCL would compile the kernel again, in the middle of a launch.
constexpr size_t kMaxCpuGrid = 65535;
constexpr size_t kMaxGroupsPerComputeUnit = 64;

enum KernelArgument : cl_uint { kInput, kOutput, kGroups, kPool };

}  // namespace

Slot::Slot(const DevicePlan& plan, cl::CommandQueue queue, int index, Timeline* timeline)
    : plan_(plan),
      index_(index),
      timeline_(timeline),
      packer_(plan.tuning),
      queue_(std::move(queue)) {}

// The last unmapping is never waited for.
Slot::~Slot() { queue_->finish(); }

absl::StatusOr<std::unique_ptr<Slot>> Slot::Make(const DevicePlan& plan,
                                                 const Board::Handles& board,
                                                 const cl::Program& program, int index,
                                                 Timeline* timeline) {
  cl_int code = CL_SUCCESS;
  cl::CommandQueue queue(board.context, plan.device, CL_QUEUE_PROFILING_ENABLE, &code);
  RETURN_IF_ERROR(Check(code, "clCreateCommandQueue"));
  std::unique_ptr<Slot> slot(new Slot(plan, std::move(queue), index, timeline));
  const size_t bytes = plan.info.arena_bytes + Packer::kOverheadBytes;
  ASSIGN_OR_RETURN(slot->input_, MakeArena(plan.memory, slot->queue_, CL_MEM_READ_ONLY, bytes));
  ASSIGN_OR_RETURN(slot->output_, MakeArena(plan.memory, slot->queue_, CL_MEM_READ_WRITE, bytes));
  slot->groups_ = cl::Buffer(board.context, CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS,
                             plan.info.group_buffer_bytes, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));
  slot->pool_ = board.pool;
  ASSIGN_OR_RETURN(slot->kernel_, slot->MakeKernel(program));
  return slot;
}

absl::StatusOr<cl::Kernel> Slot::MakeKernel(const cl::Program& program) const {
  cl_int code = CL_SUCCESS;
  cl::Kernel kernel(program, kernels::kKernelName, &code);
  RETURN_IF_ERROR(Check(code, "clCreateKernel"));
  RETURN_IF_ERROR(input_->Bind(kernel, kInput));
  RETURN_IF_ERROR(output_->Bind(kernel, kOutput));
  RETURN_IF_ERROR(Check(kernel.setArg(kGroups, groups_), "clSetKernelArg"));
  RETURN_IF_ERROR(Check(kernel.setArg(kPool, pool_), "clSetKernelArg"));
  return kernel;
}

absl::StatusOr<uint64_t> Slot::Run(std::span<Block* const> blocks, Loan& loan,
                                   Specializer* specializer) {
  unspecialized_scans_.clear();
  RETURN_IF_ERROR(loan.Use([&] {
    packer_.LayOut(blocks, [&](const Block& block, const Block::TaskRef& task) {
      return specializer != nullptr ? ChooseKernel(block, task, *specializer) : 0;
    });
  }));
  ASSIGN_OR_RETURN(const uint64_t nanoseconds, DrainedIfFailed(Launch(loan)));
  for (const std::string& defines : unspecialized_scans_) {
    specializer->Charge(defines, nanoseconds / unspecialized_scans_.size());
  }
  special_kernels_.clear();
  return nanoseconds;
}

int Slot::ChooseKernel(const Block& block, const Block::TaskRef& task, Specializer& specializer) {
  // Another kernel is another enqueue, which only a task that fills the device by itself is worth.
  const uint64_t min_rows =
      plan_.specializing == Specializing::kAuto ? plan_.info.rows_to_fill() : 0;
  std::string defines = SpecializationFor(block, task, plan_.tuning, min_rows);
  if (defines.empty()) return 0;
  const std::shared_ptr<const SpecialKernel> kernel = specializer.Find(defines);
  if (kernel == nullptr) {
    unspecialized_scans_.push_back(std::move(defines));
    return 0;
  }
  if (std::ranges::count(special_kernels_, kernel) == 0) special_kernels_.push_back(kernel);
  return kernel->number;
}

absl::Status Slot::Enqueue(const cl::Kernel& kernel, int number) {
  const size_t size = plan_.tuning.group_size;
  size_t most = plan_.info.compute_units * kMaxGroupsPerComputeUnit;
  if (plan_.info.kind == "cpu") most = std::min(most, kMaxCpuGrid / size);
  size_t groups = std::clamp<size_t>(packer_.unit_count(number), 1, most);
  // PoCL 3.1 loads a kernel anew for a wider grid than any before, and can then abort if another
  // queue is running it. So each kernel starts with the widest.
  if (plan_.info.kind == "cpu" && std::exchange(launched_[number], kernel()) != kernel()) {
    groups = most;
  }
  cl::Event* event =
      queue_.Record(number == 0 ? Command::Kind::kKernel : Command::Kind::kSpecialKernel);
  return Check(
      queue_->enqueueNDRangeKernel(kernel, cl::NullRange, groups * size, size, nullptr, event),
      "clEnqueueNDRangeKernel");
}

absl::StatusOr<uint64_t> Slot::Launch(Loan& loan) {
  ASSIGN_OR_RETURN(char* input, input_->BeginWrite(packer_.input_bytes()));
  RETURN_IF_ERROR(loan.Use([&] { packer_.Pack(input); }));
  RETURN_IF_ERROR(input_->EndWrite(packer_.input_bytes()));
  if (const auto [offset, size] = packer_.cleared_bytes(); size > 0) {
    RETURN_IF_ERROR(output_->Clear(offset, size));
  }

  if (packer_.unit_count(0) > 0 || special_kernels_.empty()) RETURN_IF_ERROR(Enqueue(kernel_, 0));
  for (const auto& special : special_kernels_) {
    RETURN_IF_ERROR(Enqueue(special->of_slot[index_], special->number));
  }

  // The wait also flushes the queue.
  ASSIGN_OR_RETURN(const char* output,
                   output_->BeginRead(std::max(packer_.output_bytes(), kWordBytes)));
  ASSIGN_OR_RETURN(const uint64_t nanoseconds, Settle());
  RETURN_IF_ERROR(loan.Use([&] { packer_.Unpack(output); }));
  RETURN_IF_ERROR(output_->EndRead());
  return nanoseconds;
}

// What was enqueued before a failure may still be using the pool, which is about to be given up.
absl::StatusOr<uint64_t> Slot::DrainedIfFailed(absl::StatusOr<uint64_t> outcome) {
  if (!outcome.ok()) queue_->finish();
  return outcome;
}

absl::StatusOr<uint64_t> Slot::Settle() {
  ASSIGN_OR_RETURN(const std::span<const Command> commands, queue_.Settle(timeline_ != nullptr));
  if (timeline_ != nullptr) timeline_->Add(index_, commands);
  uint64_t nanoseconds = 0;
  for (const Command& command : commands) {
    if (command.is_kernel()) nanoseconds += command.end - command.start;
  }
  return nanoseconds;
}

absl::Status Slot::WritePool(size_t offset, absl::string_view bytes, Loan& loan,
                             absl::Mutex& pool_turn) {
  char* const host_pool = plan_.info.pool.host_memory;
  if (host_pool == nullptr) {
    ASSIGN_OR_RETURN(char* input, input_->BeginWrite(bytes.size()));
    RETURN_IF_ERROR(loan.Use([&] { std::ranges::copy(bytes, input); }));
  }
  const absl::WriterMutexLock turn(&pool_turn);
  // A write that was given up while it waited must not land: its range may be another chunk's now.
  RETURN_IF_ERROR(loan.Use([&] {
    if (host_pool != nullptr) std::ranges::copy(bytes, host_pool + offset);
  }));
  absl::Status status;
  if (host_pool == nullptr) {
    status = input_->EndWriteInto(pool_, offset, bytes.size());
  } else {
    // Writing a buffer from its own host memory is how OpenCL is told of a change there.
    status =
        Check(queue_->enqueueWriteBuffer(pool_, CL_FALSE, offset, bytes.size(), host_pool + offset,
                                         nullptr, queue_.Record(Command::Kind::kPoolWrite)),
              "clEnqueueWriteBuffer");
  }
  return DrainedIfFailed(status.ok() ? Settle() : status).status();
}

}  // namespace gpuagg::engine
