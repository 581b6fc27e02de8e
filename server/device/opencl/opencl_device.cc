#include "server/device/opencl/opencl_device.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "kernels/source.h"
#include "server/base/status.h"
#include "server/device/opencl/costs.h"
#include "server/device/opencl/kernel_cache.h"
#include "server/device/opencl/kernel_check.h"
#include "server/device/opencl/slot.h"

namespace gpuagg::engine {
namespace {

class OpenClDevice final : public Device {
 public:
  OpenClDevice(DevicePlan plan, std::shared_ptr<Board> board, std::shared_ptr<TraceFile> trace)
      : plan_(std::move(plan)),
        board_(std::move(board)),
        group_buffer_bytes_(plan_.info.slots, std::min(plan_.info.first_group_buffer_bytes,
                                                       plan_.info.group_buffer_bytes)) {
    if (trace != nullptr) timeline_ = std::make_unique<Timeline>(std::move(trace), plan_.info);
  }

  const DeviceInfo& info() const override { return plan_.info; }
  KernelCounts kernel_counts() const override { return {specialized_kernels_, is_compiling_}; }
  absl::StatusOr<DeviceCosts> Measure() const override { return MeasureCosts(plan_.device); }

  absl::Status Open() override {
    RETURN_IF_ERROR(CheckVersion(plan_.device));
    specializer_ = nullptr;
    slots_.clear();
    if (!board_->keeps_context()) program_ = lean_program_ = cl::Program();
    context_ = cl::Context();
    ASSIGN_OR_RETURN(context_, board_->Open());
    ASSIGN_OR_RETURN(const auto cache, KernelCacheUse::Begin(plan_.device, /*is_optional=*/false));
    if (program_() == nullptr) RETURN_IF_ERROR(BuildGenericKernels());
    for (int slot = 0; slot < plan_.info.slots; ++slot) {
      ASSIGN_OR_RETURN(
          slots_.emplace_back(),
          Slot::Make(plan_, *board_, program_, slot, group_buffer_bytes_[slot], timeline_.get()));
      // Drivers put off allocating buffers and compiling for a launch's shape until the first one.
      RevocableAccess nothing;
      RETURN_IF_ERROR(Run({.slot = slot}, nothing).status());
      if (lean_program_() == nullptr) continue;
      RETURN_IF_ERROR(slots_.back()->Install(kLeanKernel, lean_program_));
      RETURN_IF_ERROR(Run({.slot = slot}, nothing).status());
    }
    if (plan_.specializing == Specializing::kNever) return absl::OkStatus();
    specializer_ = std::make_unique<Specializer>(
        [this](const std::string& defines, const ScanSample& sample, int number) {
          return Specialize(defines, sample, number);
        },
        plan_.specializing == Specializing::kAlways ? 0 : plan_.tuning.patience_nanoseconds);
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Run(const Launch& launch, RevocableAccess& blocks) override {
    return slots_[launch.slot]->Run(launch.blocks, blocks,
                                    launch.may_specialize ? specializer_.get() : nullptr);
  }

  absl::Status WritePool(int slot, size_t offset, absl::string_view bytes,
                         RevocableAccess& access) override {
    return slots_[slot]->WritePool(offset, bytes, access);
  }

  absl::StatusOr<bool> GrowPool(size_t bytes) override {
    return HasGrown("pool", bytes, board_->GrowPool(bytes));
  }

  absl::StatusOr<bool> GrowGroupBuffer(int slot, size_t bytes) override {
    if (bytes <= group_buffer_bytes_[slot]) return true;
    if (!HasGrown("group buffer", bytes, slots_[slot]->GrowGroupBuffer(bytes))) return false;
    group_buffer_bytes_[slot] = bytes;
    return true;
  }

 private:
  bool HasGrown(const char* buffer, size_t bytes, const absl::Status& status) {
    // Every put tries again, and one line in the log is enough.
    if (!status.ok() && refused_bytes_.exchange(bytes) != bytes) {
      std::cerr << absl::StrCat(plan_.info.name, ": its ", buffer, " cannot grow to ", bytes,
                                " bytes: ", status.message(), "\n");
    }
    return status.ok();
  }

  absl::StatusOr<cl::Program> Build(const std::string& defines) const {
    cl_int code = CL_SUCCESS;
    cl::Program program(context_, defines + kernels::Source(), /*build=*/false, &code);
    RETURN_IF_ERROR(Check(code, "clCreateProgramWithSource"));
    const std::string options = BuildOptions(plan_.tuning, plan_.capabilities);
    const absl::Status built =
        Check(program.build(plan_.device, options.c_str()), "clBuildProgram");
    if (!built.ok()) {
      return absl::InternalError(
          absl::StrCat("the driver could not build the kernel: ", built.message(), "\n",
                       program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(plan_.device)));
    }
    return program;
  }

  // A kernel that needs many registers may be allowed smaller work-groups than its device is.
  absl::Status BuildGenericKernels() {
    while (true) {
      ASSIGN_OR_RETURN(const cl::Program program, Build(""));
      size_t allowed = AllowedGroupSize(program);
      cl::Program lean;
      if (plan_.tuning.has_lean_kernel()) {
        ASSIGN_OR_RETURN(lean, Build("#define IS_LEAN 1\n"));
        allowed = std::min(allowed, AllowedGroupSize(lean));
      }
      if (allowed == 0 || allowed >= plan_.tuning.group_size) {
        program_ = program;
        lean_program_ = lean;
        return absl::OkStatus();
      }
      plan_.tuning.group_size = std::bit_floor(allowed);
    }
  }

  size_t AllowedGroupSize(const cl::Program& program) const {
    size_t size = 0;
    cl::Kernel(program, kernels::kKernelName)
        .getWorkGroupInfo(plan_.device, CL_KERNEL_WORK_GROUP_SIZE, &size);
    return size;
  }

  absl::Status Specialize(const std::string& defines, const ScanSample& sample, int number) {
    const size_t scan = absl::HashOf(defines);
    if (rejected_scans_.contains(scan))
      return absl::InternalError("its own kernel has failed its test before");
    is_compiling_ = true;
    const absl::Cleanup done = [this] { is_compiling_ = false; };
    ASSIGN_OR_RETURN(const auto cache, KernelCacheUse::Begin(plan_.device, /*is_optional=*/true));
    ASSIGN_OR_RETURN(const cl::Program program,
                     Build(absl::StrCat("#define KERNEL_NUMBER ", number, "\n", defines)));
    // Makes PoCL finish compiling here. At a launch it would hold up all the other queues.
    program.getInfo<CL_PROGRAM_BINARY_SIZES>();
    if (AllowedGroupSize(program) < plan_.tuning.group_size) {
      return absl::FailedPreconditionError("its own kernel would need smaller work-groups");
    }
    const absl::Status tested = CheckAgainstGeneric(plan_, program_, program, sample);
    if (!tested.ok() && !absl::IsResourceExhausted(tested)) rejected_scans_.insert(scan);
    RETURN_IF_ERROR(tested);
    for (const std::unique_ptr<Slot>& slot : slots_)
      RETURN_IF_ERROR(slot->Install(number, program));
    ++specialized_kernels_;
    return absl::OkStatus();
  }

  DevicePlan plan_;
  const std::shared_ptr<Board> board_;
  std::unique_ptr<Timeline> timeline_;
  std::atomic<uint64_t> specialized_kernels_ = 0;
  std::atomic<bool> is_compiling_ = false;
  std::atomic<size_t> refused_bytes_ = 0;

  // These outlast a failure of the device.
  std::vector<size_t> group_buffer_bytes_;  // what each slot's has grown to
  absl::flat_hash_set<size_t>
      rejected_scans_;  // hashes of the defines whose kernels failed their test

  cl::Context context_;
  cl::Program program_;
  cl::Program lean_program_;  // null on a CPU
  std::vector<std::unique_ptr<Slot>> slots_;
  std::unique_ptr<Specializer> specializer_;
};

}  // namespace

std::unique_ptr<Device> MakeOpenClDevice(DevicePlan plan, std::shared_ptr<Board> board,
                                         std::shared_ptr<TraceFile> trace) {
  return std::make_unique<OpenClDevice>(std::move(plan), std::move(board), std::move(trace));
}

}  // namespace gpuagg::engine
