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
#include "server/device/compiler_process.h"
#include "server/device/opencl/kernel_cache.h"
#include "server/device/opencl/scan_sample.h"
#include "server/device/opencl/slot.h"

namespace gpuagg::engine {
namespace {

constexpr cl_uint kNvidiaVendor = 0x10de;
// A CPU prefetches a tile's entries from any group table that is larger than this.
constexpr size_t kCoreCacheWords = size_t{64} << 10;

// See kernels/vm/warps.cl. REQUIRES: the device is NVIDIA's.
bool WarpsCanSplit(const cl::Device& device) {
  constexpr cl_uint kVolta = 7;
  cl_uint generation = 0;
  device.getInfo(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, &generation);
  return generation >= kVolta;
}

class OpenClDevice final : public Device {
 public:
  OpenClDevice(DeviceConfig config, std::shared_ptr<SharedContext> shared,
               std::shared_ptr<TraceFile> trace)
      : config_(std::move(config)),
        shared_(std::move(shared)),
        group_buffer_bytes_(config_.info.slots, std::min(config_.info.first_group_buffer_bytes,
                                                         config_.info.group_buffer_bytes)) {
    if (trace != nullptr) timeline_ = std::make_unique<Timeline>(std::move(trace), config_.info);
  }

  const DeviceInfo& info() const override { return config_.info; }
  KernelCounts kernel_counts() const override { return {specialized_kernels_, is_compiling_}; }
  absl::StatusOr<DeviceCosts> Measure() const override { return MeasureCosts(config_.device); }

  absl::Status Open() override {
    RETURN_IF_ERROR(CheckVersion(config_.device));
    specializer_ = nullptr;
    slots_.clear();
    if (!shared_->keeps_context()) program_ = lean_program_ = stages_program_ = cl::Program();
    context_ = cl::Context();
    ASSIGN_OR_RETURN(context_, shared_->Open());
    ASSIGN_OR_RETURN(const auto cache,
                     KernelCacheUse::Begin(config_.device, /*is_optional=*/false));
    if (program_() == nullptr) RETURN_IF_ERROR(BuildGenericKernels());
    for (int slot = 0; slot < config_.info.slots; ++slot) {
      ASSIGN_OR_RETURN(slots_.emplace_back(),
                       Slot::Make(config_, *shared_, program_, slot, group_buffer_bytes_[slot],
                                  timeline_.get()));
      RETURN_IF_ERROR(InstallOtherKernels(*slots_.back()));
      RETURN_IF_ERROR(slots_.back()->WarmUp());
    }
    if (config_.specializing == Specializing::kNever) return absl::OkStatus();
    specializer_ = std::make_unique<Specializer>(
        [this](const std::string& defines, const ScanSample& sample, int number) {
          return Specialize(defines, sample, number);
        },
        config_.specializing == Specializing::kAlways ? 0
                                                      : config_.tuning.compile_after_nanoseconds);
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
    return HasGrown("pool", bytes, shared_->GrowPool(bytes));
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
      std::cerr << absl::StrCat(config_.info.name, ": its ", buffer, " cannot grow to ", bytes,
                                " bytes: ", status.message(), "\n");
    }
    return status.ok();
  }

  absl::Status InstallOtherKernels(Slot& slot) const {
    if (lean_program_() != nullptr) RETURN_IF_ERROR(slot.Install(kLeanKernel, lean_program_));
    if (stages_program_() == nullptr) return absl::OkStatus();
    for (int phase = kernels::kClearPhase; phase < kernels::kEndOfPhases; ++phase) {
      const bool scans = phase == kernels::kRescanPhase;
      RETURN_IF_ERROR(slot.Install(phase, scans ? program_ : stages_program_));
    }
    return lean_program_() != nullptr ? slot.Install(kLeanRescanKernel, lean_program_)
                                      : absl::OkStatus();
  }

  std::string BuildOptions() const {
    const bool is_nvidia = config_.device.getInfo<CL_DEVICE_VENDOR_ID>() == kNvidiaVendor;
    const Tuning& tuning = config_.tuning;
    return absl::StrCat(
        "-cl-std=CL1.2 -DGROUP_SIZE=", tuning.group_size, " -DTILE_ROWS=", tuning.tile_rows,
        " -DCACHE_WORDS=", tuning.cache_words, " -DCORE_CACHE_WORDS=", kCoreCacheWords,
        " -DHAS_FP64=", config_.info.has_fp64 ? 1 : 0, " -DVOLATILE_IS_ATOMIC=", is_nvidia ? 1 : 0,
        " -DWARPS_CAN_SPLIT=", is_nvidia && WarpsCanSplit(config_.device) ? 1 : 0);
  }

  absl::StatusOr<cl::Program> Build(const std::string& defines,
                                    const char* source = kernels::Source()) const {
    cl_int code = CL_SUCCESS;
    cl::Program program(context_, defines + source, /*build=*/false, &code);
    RETURN_IF_ERROR(Check(code, "clCreateProgramWithSource"));
    const absl::Status built =
        Check(program.build(config_.device, BuildOptions().c_str()), "clBuildProgram");
    if (!built.ok()) {
      return absl::InternalError(
          absl::StrCat("the driver could not build the kernel: ", built.message(), "\n",
                       program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(config_.device)));
    }
    return program;
  }

  // A kernel that needs many registers may be allowed smaller work-groups than its device is.
  absl::Status BuildGenericKernels() {
    while (true) {
      ASSIGN_OR_RETURN(const cl::Program program, Build(""));
      size_t allowed = AllowedGroupSize(program);
      cl::Program lean;
      if (config_.tuning.has_lean_kernel()) {
        ASSIGN_OR_RETURN(lean, Build("#define IS_LEAN 1\n"));
        allowed = std::min(allowed, AllowedGroupSize(lean));
      }
      cl::Program stages;
      if (config_.info.scratch_bytes > 0) {
        ASSIGN_OR_RETURN(stages, Build("", kernels::StagesSource()));
        for (const int phase : {kernels::kSelectPhase, kernels::kPrunePhase}) {
          allowed = std::min(allowed, AllowedGroupSize(stages, phase));
        }
      }
      if (allowed == 0 || allowed >= config_.tuning.group_size) {
        program_ = program;
        lean_program_ = lean;
        stages_program_ = stages;
        return absl::OkStatus();
      }
      config_.tuning.group_size = std::bit_floor(allowed);
    }
  }

  size_t AllowedGroupSize(const cl::Program& program, int number = 0) const {
    size_t size = 0;
    cl::Kernel(program, KernelName(number))
        .getWorkGroupInfo(config_.device, CL_KERNEL_WORK_GROUP_SIZE, &size);
    return size;
  }

  absl::Status Specialize(const std::string& defines, const ScanSample& sample, int number) {
    const size_t scan = absl::HashOf(defines);
    if (rejected_scans_.contains(scan))
      return absl::InternalError("its own kernel has failed its test before");
    is_compiling_ = true;
    const absl::Cleanup done = [this] { is_compiling_ = false; };
    ASSIGN_OR_RETURN(const auto cache, KernelCacheUse::Begin(config_.device, /*is_optional=*/true));
    const std::string numbered = absl::StrCat("#define KERNEL_NUMBER ", number, "\n", defines);
    // An eager specialiser's launch waits for the kernel in any case.
    if (config_.specializing == Specializing::kAuto &&
        IsPocl(cl::Platform(config_.device.getInfo<CL_DEVICE_PLATFORM>()))) {
      BuildInCompilerProcess(config_.device.getInfo<CL_DEVICE_NAME>(), BuildOptions(),
                             numbered + kernels::Source());
    }
    ASSIGN_OR_RETURN(const cl::Program program, Build(numbered));
    if (AllowedGroupSize(program) < config_.tuning.group_size) {
      return absl::FailedPreconditionError("its own kernel would need smaller work-groups");
    }
    const absl::Status tested = CheckAgainstGeneric(config_, program_, program, sample);
    if (!tested.ok() && !absl::IsResourceExhausted(tested)) rejected_scans_.insert(scan);
    RETURN_IF_ERROR(tested);
    for (const std::unique_ptr<Slot>& slot : slots_)
      RETURN_IF_ERROR(slot->Install(number, program));
    ++specialized_kernels_;
    return absl::OkStatus();
  }

  DeviceConfig config_;
  const std::shared_ptr<SharedContext> shared_;
  std::unique_ptr<Timeline> timeline_;
  std::atomic<uint64_t> specialized_kernels_ = 0;
  std::atomic<bool> is_compiling_ = false;
  std::atomic<size_t> refused_bytes_ = 0;

  // These outlast a failure of the device.
  std::vector<size_t> group_buffer_bytes_;      // the current size of each slot's
  absl::flat_hash_set<size_t> rejected_scans_;  // hashes of the defines of miscompiled kernels

  cl::Context context_;
  cl::Program program_;
  cl::Program lean_program_;    // null on a CPU
  cl::Program stages_program_;  // null without a scratch buffer
  std::vector<std::unique_ptr<Slot>> slots_;
  std::unique_ptr<Specializer> specializer_;
};

}  // namespace

std::unique_ptr<Device> MakeOpenClDevice(DeviceConfig config, std::shared_ptr<SharedContext> shared,
                                         std::shared_ptr<TraceFile> trace) {
  return std::make_unique<OpenClDevice>(std::move(config), std::move(shared), std::move(trace));
}

}  // namespace gpuagg::engine
