#include "server/device/opencl_device.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "kernels/source.h"
#include "server/core/status.h"
#include "server/device/slot.h"
#include "server/device/tuning.h"

namespace gpuagg::engine {
namespace {

constexpr cl_uint kNvidiaVendor = 0x10de;

// Launches stand still while the pool is written, so it is written a little at a time.
constexpr size_t kPoolWriteBytes = 2 * kMiB;

absl::StatusOr<cl::Program> Build(const SlotPlan& plan, const std::string& defines) {
  cl_int code = CL_SUCCESS;
  cl::Program program(plan.context, defines + kernels::Source(), /*build=*/false, &code);
  RETURN_IF_ERROR(Check(code, "clCreateProgramWithSource"));
  if (program.build(plan.device, plan.build_options.c_str()) != CL_SUCCESS) {
    return absl::InternalError(
        absl::StrCat("the driver could not build the kernel:\n",
                     program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(plan.device)));
  }
  return program;
}

class OpenClDevice final : public Device {
 public:
  OpenClDevice(const SlotPlan& plan, std::vector<std::unique_ptr<Slot>> slots,
               cl::CommandQueue pool_queue, Specializing specializing)
      : plan_(plan), slots_(std::move(slots)), pool_queue_(std::move(pool_queue)) {
    if (specializing == Specializing::kNever) return;
    specializer_ = std::make_unique<Specializer>(
        [this](const std::string& defines, int number) { return Specialize(defines, number); },
        specializing == Specializing::kAlways ? 0 : plan.tuning.patience_nanoseconds);
  }

  const DeviceInfo& info() const override { return plan_.info; }

  absl::StatusOr<uint64_t> Run(int slot, std::span<Block* const> blocks) override {
    const absl::ReaderMutexLock lock(&pool_mutex_);
    return slots_[slot]->Run(blocks, specializer_.get());
  }

  absl::Status WritePool(size_t offset, absl::string_view bytes) override {
    for (size_t done = 0; done < bytes.size(); done += kPoolWriteBytes) {
      const absl::string_view part = bytes.substr(done, kPoolWriteBytes);
      const absl::WriterMutexLock lock(&pool_mutex_);
      RETURN_IF_ERROR(Check(pool_queue_.enqueueWriteBuffer(plan_.pool, CL_FALSE, offset + done,
                                                           part.size(), part.data()),
                            "clEnqueueWriteBuffer"));
      RETURN_IF_ERROR(Check(pool_queue_.finish(), "clFinish"));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<SpecialKernel> Specialize(const std::string& defines, int number) const {
    ASSIGN_OR_RETURN(const cl::Program program,
                     Build(plan_, absl::StrCat("#define KERNEL_NUMBER ", number, "\n", defines)));
    // Makes a lazy driver finish compiling now, on this thread.
    program.getInfo<CL_PROGRAM_BINARY_SIZES>();
    SpecialKernel kernel{.number = number};
    for (const std::unique_ptr<Slot>& slot : slots_) {
      ASSIGN_OR_RETURN(kernel.of_slot.emplace_back(), slot->MakeKernel(program));
    }
    return kernel;
  }

  SlotPlan plan_;
  std::vector<std::unique_ptr<Slot>> slots_;
  // OpenCL leaves it undefined to write a buffer while another queue uses any part of it.
  absl::Mutex pool_mutex_;
  cl::CommandQueue pool_queue_;
  std::unique_ptr<Specializer> specializer_;
};

// Zero where the device is too old to know the query.
template <typename T>
T InfoOrZero(const cl::Device& device, cl_device_info name) {
  T value{};
  return device.getInfo(name, &value) == CL_SUCCESS ? value : T{};
}

Capabilities CapabilitiesOf(const cl::Device& device) {
  const std::string extensions = device.getInfo<CL_DEVICE_EXTENSIONS>();
  return {.max_group_size = device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
          .local_memory_bytes = device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>(),
          .has_fp64 = absl::StrContains(extensions, "cl_khr_fp64"),
          .has_int64_atomics = absl::StrContains(extensions, "cl_khr_int64_base_atomics") &&
                               absl::StrContains(extensions, "cl_khr_int64_extended_atomics"),
          .is_nvidia = device.getInfo<CL_DEVICE_VENDOR_ID>() == kNvidiaVendor};
}

absl::StatusOr<MemoryMode> ChooseMemory(const cl::Device& device, MemoryMode wanted) {
  const bool has_svm = (InfoOrZero<cl_device_svm_capabilities>(device, CL_DEVICE_SVM_CAPABILITIES) &
                        CL_DEVICE_SVM_FINE_GRAIN_BUFFER) != 0;
  if (wanted == MemoryMode::kSvm && !has_svm) {
    return absl::InvalidArgumentError(
        "it has no fine-grained shared virtual memory; use --memory auto, mapped or staged");
  }
  if (wanted != MemoryMode::kAuto) return wanted;
  // Some discrete GPUs offer fine-grained memory too, across the bus.
  if (InfoOrZero<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) == 0) return MemoryMode::kStaged;
  return has_svm ? MemoryMode::kSvm : MemoryMode::kMapped;
}

const char* NameOf(MemoryMode mode) {
  if (mode == MemoryMode::kSvm) return "svm";
  return mode == MemoryMode::kMapped ? "mapped" : "staged";
}

const char* KindOf(const cl::Device& device) {
  const cl_device_type type = device.getInfo<CL_DEVICE_TYPE>();
  if ((type & CL_DEVICE_TYPE_GPU) != 0) return "gpu";
  return (type & CL_DEVICE_TYPE_CPU) != 0 ? "cpu" : "accelerator";
}

DeviceInfo Describe(const SlotPlan& plan, const Capabilities& capabilities, int index,
                    const DeviceOptions& options) {
  const cl::Device& device = plan.device;
  const Tuning& tuning = plan.tuning;
  DeviceInfo info{
      .index = index,
      .name = device.getInfo<CL_DEVICE_NAME>(),
      .platform = cl::Platform(device.getInfo<CL_DEVICE_PLATFORM>()).getInfo<CL_PLATFORM_NAME>(),
      .kind = KindOf(device),
      .memory_mode = NameOf(plan.memory),
      .compute_units = device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>(),
      .memory_bytes = device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>(),
      .has_fp64 = capabilities.has_fp64,
      .has_int64_atomics = capabilities.has_int64_atomics,
      .runs_teams = tuning.has_teams(),
      .min_segment_rows = tuning.min_segment_rows,
      .rows_per_round = tuning.tile_rows * (tuning.has_teams() ? tuning.group_size : 1),
      .slots = options.slots > 0 ? options.slots : tuning.slots,
      .arena_bytes = options.arena_bytes,
      .group_buffer_bytes = options.group_buffer_bytes};
  info.parallel_segments = info.compute_units * (tuning.has_teams() ? tuning.groups_per_compute_unit
                                                                    : tuning.group_size);
  if (info.group_buffer_bytes == 0) {
    // Together, an eighth of the device's memory.
    info.group_buffer_bytes = std::min({info.memory_bytes / 8 / info.slots, 2 * kGiB,
                                        device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()});
  }
  info.pool_bytes = options.pool_bytes.value_or(
      std::min(info.memory_bytes / 2, device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>() - kMiB));
  return info;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const cl::Device& device, int index,
                                                   const DeviceOptions& options) {
  const Capabilities capabilities = CapabilitiesOf(device);
  const bool as_cpu = options.tuning == TuningChoice::kAuto
                          ? absl::string_view(KindOf(device)) == "cpu"
                          : options.tuning == TuningChoice::kCpu;
  SlotPlan plan{.device = device, .tuning = as_cpu ? CpuTuning() : GpuTuning(capabilities)};
  ASSIGN_OR_RETURN(plan.memory, ChooseMemory(device, options.memory));
  plan.info = Describe(plan, capabilities, index, options);
  // Another kernel is another enqueue, which only a task that fills the device by itself is worth.
  if (options.specializing == Specializing::kAuto)
    plan.min_specialized_rows = plan.info.parallel_segments * plan.info.min_segment_rows;

  cl_int code = CL_SUCCESS;
  plan.context = cl::Context(device, nullptr, nullptr, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clCreateContext"));
  plan.build_options = BuildOptions(plan.tuning, capabilities);
  ASSIGN_OR_RETURN(plan.program, Build(plan, ""));
  plan.pool = cl::Buffer(plan.context, CL_MEM_READ_ONLY,
                         plan.info.pool_bytes + kernels::kTileSlackBytes, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));

  std::vector<std::unique_ptr<Slot>> slots(plan.info.slots);
  for (int slot = 0; slot < plan.info.slots; ++slot) {
    ASSIGN_OR_RETURN(slots[slot], Slot::Make(plan, slot));
  }
  cl::CommandQueue pool_queue(plan.context, device, 0, &code);
  RETURN_IF_ERROR(Check(code, "clCreateCommandQueue"));
  return std::make_unique<OpenClDevice>(plan, std::move(slots), std::move(pool_queue),
                                        options.specializing);
}

}  // namespace gpuagg::engine
