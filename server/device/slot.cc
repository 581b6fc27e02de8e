#include "server/device/slot.h"

#include <algorithm>

#include "server/core/status.h"
#include "server/device/specialization.h"

namespace gpuagg::engine {
namespace {

// Past this many work-items PoCL would compile the kernel again, in the middle of a launch.
constexpr size_t kMaxCpuGrid = 65535;
constexpr size_t kMaxGroupsPerComputeUnit = 64;

enum KernelArgument : cl_uint { kInput, kOutput, kGroups, kPool };

}  // namespace

Slot::Slot(const SlotPlan& plan, int index)
    : index_(index),
      tuning_(plan.tuning),
      min_specialized_rows_(plan.min_specialized_rows),
      max_groups_(plan.info.compute_units * kMaxGroupsPerComputeUnit),
      packer_(plan.tuning),
      pool_(plan.pool) {
  if (plan.info.kind == "cpu")
    max_groups_ = std::min(max_groups_, kMaxCpuGrid / tuning_.group_size);
}

absl::StatusOr<std::unique_ptr<Slot>> Slot::Make(const SlotPlan& plan, int index) {
  std::unique_ptr<Slot> slot(new Slot(plan, index));
  cl_int code = CL_SUCCESS;
  slot->queue_ = cl::CommandQueue(plan.context, plan.device, CL_QUEUE_PROFILING_ENABLE, &code);
  RETURN_IF_ERROR(Check(code, "clCreateCommandQueue"));
  const size_t bytes = plan.info.arena_bytes + Packer::kOverheadBytes;
  ASSIGN_OR_RETURN(slot->input_, MakeArena(plan.memory, slot->queue_, CL_MEM_READ_ONLY, bytes));
  ASSIGN_OR_RETURN(slot->output_, MakeArena(plan.memory, slot->queue_, CL_MEM_READ_WRITE, bytes));
  slot->groups_ = cl::Buffer(plan.context, CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS,
                             plan.info.group_buffer_bytes, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));

  ASSIGN_OR_RETURN(slot->kernel_, slot->MakeKernel(plan.program));

  // Drivers put off allocating buffers and compiling for a launch's shape until the first launch.
  RETURN_IF_ERROR(slot->Run({}, nullptr).status());
  return slot;
}

absl::StatusOr<cl::Kernel> Slot::MakeKernel(const cl::Program& program) const {
  cl_int code = CL_SUCCESS;
  cl::Kernel kernel(program, "aggregate", &code);
  RETURN_IF_ERROR(Check(code, "clCreateKernel"));
  RETURN_IF_ERROR(input_->Bind(kernel, kInput));
  RETURN_IF_ERROR(output_->Bind(kernel, kOutput));
  RETURN_IF_ERROR(Check(kernel.setArg(kGroups, groups_), "clSetKernelArg"));
  RETURN_IF_ERROR(Check(kernel.setArg(kPool, pool_), "clSetKernelArg"));
  return kernel;
}

absl::StatusOr<uint64_t> Slot::Run(std::span<Block* const> blocks, Specializer* specializer) {
  packer_.LayOut(blocks, [&](const Block& block, const Block::TaskRef& task) {
    return specializer != nullptr ? ChooseKernel(block, task, *specializer) : 0;
  });
  absl::StatusOr<uint64_t> nanoseconds = Launch();
  // What was enqueued before a failure must not be left running on the next launch's arenas.
  if (!nanoseconds.ok()) queue_.finish();
  for (const std::string& defines : unspecialized_scans_) {
    specializer->Charge(defines, nanoseconds.value_or(0) / unspecialized_scans_.size());
  }
  unspecialized_scans_.clear();
  special_kernels_.clear();
  events_.clear();
  return nanoseconds;
}

int Slot::ChooseKernel(const Block& block, const Block::TaskRef& task, Specializer& specializer) {
  std::string defines = SpecializationFor(block, task, tuning_, min_specialized_rows_);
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
  const size_t groups = std::clamp<size_t>(packer_.unit_count(number), 1, max_groups_);
  return Check(queue_.enqueueNDRangeKernel(kernel, cl::NullRange, groups * tuning_.group_size,
                                           tuning_.group_size, nullptr, &events_.emplace_back()),
               "clEnqueueNDRangeKernel");
}

absl::StatusOr<uint64_t> Slot::Launch() {
  ASSIGN_OR_RETURN(char* input, input_->BeginWrite(packer_.input_bytes()));
  packer_.Pack(input);
  RETURN_IF_ERROR(input_->EndWrite(packer_.input_bytes()));
  if (const auto [offset, size] = packer_.cleared_bytes(); size > 0) {
    RETURN_IF_ERROR(output_->Clear(offset, size));
  }

  if (packer_.unit_count(0) > 0 || special_kernels_.empty()) RETURN_IF_ERROR(Enqueue(kernel_, 0));
  for (const auto& special : special_kernels_)
    RETURN_IF_ERROR(Enqueue(special->of_slot[index_], special->number));

  // The wait also flushes the queue.
  ASSIGN_OR_RETURN(const char* output,
                   output_->BeginRead(std::max(packer_.output_bytes(), kWordBytes)));
  packer_.Unpack(output);
  RETURN_IF_ERROR(output_->EndRead());

  uint64_t nanoseconds = 0;
  for (const cl::Event& event : events_) {
    // NVIDIA's driver may finish the read before it marks the kernel complete.
    RETURN_IF_ERROR(Check(event.wait(), "the kernel"));
    cl_ulong start = 0;
    cl_ulong end = 0;
    RETURN_IF_ERROR(Check(event.getProfilingInfo(CL_PROFILING_COMMAND_START, &start),
                          "clGetEventProfilingInfo"));
    RETURN_IF_ERROR(
        Check(event.getProfilingInfo(CL_PROFILING_COMMAND_END, &end), "clGetEventProfilingInfo"));
    nanoseconds += end - start;
  }
  return nanoseconds;
}

}  // namespace gpuagg::engine
