#include "server/device/slot.h"

#include <algorithm>

#include "server/core/status.h"

namespace gpuagg::engine {
namespace {

// Past this many work-items PoCL would compile the kernel again, in the middle of a launch.
constexpr size_t kMaxCpuGrid = 65535;
constexpr size_t kMaxGroupsPerComputeUnit = 64;

enum KernelArgument : cl_uint { kInput, kOutput, kGroups, kPool };

}  // namespace

Slot::Slot(const SlotPlan& plan)
    : group_size_(plan.tuning.group_size),
      max_groups_(plan.info.compute_units * kMaxGroupsPerComputeUnit),
      packer_(plan.tuning),
      pool_(plan.pool) {
  if (plan.info.kind == "cpu") max_groups_ = std::min(max_groups_, kMaxCpuGrid / group_size_);
}

absl::StatusOr<std::unique_ptr<Slot>> Slot::Make(const SlotPlan& plan) {
  std::unique_ptr<Slot> slot(new Slot(plan));
  cl_int code = CL_SUCCESS;
  slot->queue_ = cl::CommandQueue(plan.context, plan.device, CL_QUEUE_PROFILING_ENABLE, &code);
  RETURN_IF_ERROR(Check(code, "clCreateCommandQueue"));
  const size_t bytes = plan.info.arena_bytes + Packer::kOverheadBytes;
  ASSIGN_OR_RETURN(slot->input_, MakeArena(plan.memory, slot->queue_, CL_MEM_READ_ONLY, bytes));
  ASSIGN_OR_RETURN(slot->output_, MakeArena(plan.memory, slot->queue_, CL_MEM_READ_WRITE, bytes));
  slot->groups_ = cl::Buffer(plan.context, CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS,
                             plan.info.group_buffer_bytes, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));

  slot->kernel_ = cl::Kernel(plan.program, "aggregate", &code);
  RETURN_IF_ERROR(Check(code, "clCreateKernel"));
  RETURN_IF_ERROR(slot->input_->Bind(slot->kernel_, kInput));
  RETURN_IF_ERROR(slot->output_->Bind(slot->kernel_, kOutput));
  RETURN_IF_ERROR(Check(slot->kernel_.setArg(kGroups, slot->groups_), "clSetKernelArg"));
  RETURN_IF_ERROR(Check(slot->kernel_.setArg(kPool, plan.pool), "clSetKernelArg"));

  // Drivers put off allocating buffers and compiling for a launch's shape until the first launch.
  RETURN_IF_ERROR(slot->Run({}).status());
  return slot;
}

absl::StatusOr<uint64_t> Slot::Run(std::span<Block* const> blocks) {
  packer_.LayOut(blocks);
  absl::StatusOr<uint64_t> nanoseconds = Launch();
  // What was enqueued before a failure must not be left running on the next launch's arenas.
  if (!nanoseconds.ok()) queue_.finish();
  return nanoseconds;
}

absl::StatusOr<uint64_t> Slot::Launch() {
  ASSIGN_OR_RETURN(char* input, input_->BeginWrite(packer_.input_bytes()));
  packer_.Pack(input);
  RETURN_IF_ERROR(input_->EndWrite(packer_.input_bytes()));

  const size_t groups = std::clamp<size_t>(packer_.unit_count(), 1, max_groups_);
  cl::Event event;
  RETURN_IF_ERROR(Check(queue_.enqueueNDRangeKernel(kernel_, cl::NullRange, groups * group_size_,
                                                    group_size_, nullptr, &event),
                        "clEnqueueNDRangeKernel"));

  // The wait also flushes the queue.
  ASSIGN_OR_RETURN(const char* output,
                   output_->BeginRead(std::max(packer_.output_bytes(), kWordBytes)));
  packer_.Unpack(output);
  RETURN_IF_ERROR(output_->EndRead());

  // Only a kernel that completed has an end time.
  cl_ulong start = 0;
  cl_ulong end = 0;
  RETURN_IF_ERROR(Check(event.getProfilingInfo(CL_PROFILING_COMMAND_START, &start), "the kernel"));
  RETURN_IF_ERROR(Check(event.getProfilingInfo(CL_PROFILING_COMMAND_END, &end), "the kernel"));
  return end - start;
}

}  // namespace gpuagg::engine
