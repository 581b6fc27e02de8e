#include "server/device/opencl/probe.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "server/base/status.h"
#include "server/device/opencl/sizing.h"

namespace gpuagg::engine {
namespace {

constexpr cl_uint kNvidiaVendor = 0x10de;
// Past this many work-items PoCL would compile the kernel again, in the middle of a launch.
constexpr size_t kMaxCpuGrid = 65535;
constexpr size_t kMaxGroupsPerComputeUnit = 64;

// Zero where the device is too old to know the query.
template <typename T>
T InfoOrZero(const cl::Device& device, cl_device_info name) {
  T value{};
  return device.getInfo(name, &value) == CL_SUCCESS ? value : T{};
}

absl::StatusOr<MemoryMode> ChooseMemory(const cl::Device& device, bool is_unified,
                                        MemoryMode wanted) {
  const bool has_svm = (InfoOrZero<cl_device_svm_capabilities>(device, CL_DEVICE_SVM_CAPABILITIES) &
                        CL_DEVICE_SVM_FINE_GRAIN_BUFFER) != 0;
  if (wanted == MemoryMode::kSvm && !has_svm) {
    return absl::InvalidArgumentError(
        "it has no fine-grained shared virtual memory; use --memory auto, mapped or staged");
  }
  if (wanted != MemoryMode::kAuto) return wanted;
  // Some discrete GPUs offer fine-grained memory too, across the bus.
  if (!is_unified) return MemoryMode::kStaged;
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

DeviceInfo Describe(const DevicePlan& plan, const DeviceOptions& options) {
  const cl::Device& device = plan.device;
  const Tuning& tuning = plan.tuning;
  DeviceInfo info{
      .name = device.getInfo<CL_DEVICE_NAME>(),
      .platform = cl::Platform(device.getInfo<CL_DEVICE_PLATFORM>()).getInfo<CL_PLATFORM_NAME>(),
      .kind = KindOf(device),
      .memory_mode = NameOf(plan.memory),
      .compute_units = device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>(),
      .memory_bytes = device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>(),
      .local_memory_bytes = plan.capabilities.local_memory_bytes,
      .max_work_group_size = plan.capabilities.max_work_group_size,
      .has_fp64 = plan.capabilities.has_fp64,
      .has_int64_atomics = plan.capabilities.has_int64_atomics,
      .runs_teams = tuning.has_teams(),
      .min_segment_rows = tuning.min_segment_rows,
      .rows_per_round = tuning.tile_rows * (tuning.has_teams() ? tuning.group_size : 1),
      .slots = options.slots > 0 ? options.slots : tuning.slots};
  info.parallel_segments = info.compute_units * (tuning.has_teams() ? tuning.groups_per_compute_unit
                                                                    : tuning.group_size);
  return info;
}

}  // namespace

size_t DevicePlan::max_work_groups() const {
  const size_t most = info.compute_units * kMaxGroupsPerComputeUnit;
  return info.kind == "cpu" ? std::min(most, kMaxCpuGrid / tuning.group_size) : most;
}

absl::Status CheckVersion(const cl::Device& device) {
  // OpenCL 1.0 has no query for the language's version, so the device's comes first.
  for (const std::string& version :
       {device.getInfo<CL_DEVICE_VERSION>(), device.getInfo<CL_DEVICE_OPENCL_C_VERSION>()}) {
    for (const char* old : {"OpenCL 1.0", "OpenCL 1.1", "OpenCL C 1.0", "OpenCL C 1.1"}) {
      if (!version.starts_with(old)) continue;
      return absl::FailedPreconditionError(
          absl::StrCat("its driver offers only ", old, ", and 1.2 is needed"));
    }
  }
  return absl::OkStatus();
}

bool HasUnifiedMemory(const cl::Device& device) {
  return InfoOrZero<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
}

Capabilities CapabilitiesOf(const cl::Device& device, const CapabilityMask& mask) {
  const std::string extensions = device.getInfo<CL_DEVICE_EXTENSIONS>();
  return {.max_work_group_size =
              std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), mask.max_work_group_size),
          .local_memory_bytes =
              std::min(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>(), mask.max_local_memory_bytes),
          .has_fp64 = !mask.hides_fp64 && absl::StrContains(extensions, "cl_khr_fp64"),
          .has_int64_atomics = !mask.hides_int64_atomics &&
                               absl::StrContains(extensions, "cl_khr_int64_base_atomics") &&
                               absl::StrContains(extensions, "cl_khr_int64_extended_atomics"),
          .is_nvidia = device.getInfo<CL_DEVICE_VENDOR_ID>() == kNvidiaVendor};
}

absl::StatusOr<DevicePlan> PlanDevice(const cl::Device& device, const DeviceOptions& options) {
  DevicePlan plan{.device = device,
                  .capabilities = CapabilitiesOf(device, options.mask),
                  .specializing = options.specializing};
  const bool as_cpu = options.tuning == TuningChoice::kAuto
                          ? absl::string_view(KindOf(device)) == "cpu"
                          : options.tuning == TuningChoice::kCpu;
  plan.tuning = as_cpu ? CpuTuning() : GpuTuning(plan.capabilities);
  const bool is_unified = HasUnifiedMemory(device);
  ASSIGN_OR_RETURN(plan.memory, ChooseMemory(device, is_unified, options.memory));
  plan.shares_host_memory = is_unified && plan.memory != MemoryMode::kStaged;
  plan.info = Describe(plan, options);
  RETURN_IF_ERROR(
      SizeBuffers({device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(), is_unified}, options, plan));
  return plan;
}

}  // namespace gpuagg::engine
