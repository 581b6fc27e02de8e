#include "server/device/opencl/device_config.h"

#include <algorithm>
#include <bit>
#include <string>
#include <tuple>

#include "absl/strings/match.h"
#include "server/base/limits.h"
#include "server/device/opencl/packer.h"

namespace gpuagg::engine {
namespace {

// Past this many work-items PoCL would compile the kernel again, in the middle of a launch.
constexpr size_t kMaxCpuGrid = 65535;
constexpr size_t kMaxGroupsPerComputeUnit = 64;
constexpr size_t kSmallScratchBytes = 16 * kMiB;
constexpr uint64_t kMaxGroupBufferBytes = 2 * kGiB;
constexpr uint64_t kSmallBufferBytes = 256 * kMiB;
constexpr uint64_t kFirstPoolBytes = 16 * kMiB;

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

DeviceInfo Describe(const cl::Device& device, const CapabilityMask& mask) {
  return {
      .name = device.getInfo<CL_DEVICE_NAME>(),
      .platform = cl::Platform(device.getInfo<CL_DEVICE_PLATFORM>()).getInfo<CL_PLATFORM_NAME>(),
      .kind = KindOf(device),
      .compute_units = device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>(),
      .memory_bytes = device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>(),
      .local_memory_bytes =
          std::min(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>(), mask.max_local_memory_bytes),
      .max_work_group_size =
          std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), mask.max_work_group_size),
      .has_fp64 = !mask.hides_fp64 && HasExtension(device, "cl_khr_fp64"),
      .has_int64_atomics = !mask.hides_int64_atomics &&
                           HasExtension(device, "cl_khr_int64_base_atomics") &&
                           HasExtension(device, "cl_khr_int64_extended_atomics")};
}

Tuning CpuTuning() {
  return {.group_size = 1,
          .tile_rows = 64,
          .groups_per_compute_unit = 1,
          .min_segment_rows = 16 * 1024,
          .slots = 2,
          .arena_bytes = 16 * kMiB,
          .scratch_bytes = 64 * kMiB,
          .compile_after_nanoseconds = 200'000'000};
}

Tuning GpuTuning(const DeviceInfo& device) {
  // Drivers keep a little local memory for themselves.
  size_t cache_bytes = std::min(device.local_memory_bytes - kKiB, 40 * kKiB);
  // AMD and Intel report all that a compute unit has, which should hold two teams.
  if (device.local_memory_bytes == 64 * kKiB) cache_bytes = 32 * kKiB;
  Tuning tuning{.group_size = std::bit_floor(std::min<size_t>(device.max_work_group_size, 256)),
                .tile_rows = 8,
                .cache_words = device.has_int64_atomics ? cache_bytes / kWordBytes : 0,
                .max_solo_rows = 64,
                .groups_per_compute_unit = 4,
                .slots = 4,
                .arena_bytes = 32 * kMiB,
                .compile_after_nanoseconds = 20'000'000};
  tuning.min_segment_rows = tuning.has_teams() ? 2 * tuning.group_size * tuning.tile_rows : 256;
  // Without teams, one work-item would have to read all of a staged call's rows.
  tuning.scratch_bytes = tuning.has_teams() ? 512 * kMiB : 0;
  return tuning;
}

uint64_t WholePages(uint64_t bytes) { return bytes - bytes % (4 * kKiB); }

absl::Status CheckSizes(const DeviceInfo& info, uint64_t most) {
  for (const auto& [flag, bytes, overhead] :
       {std::tuple("--arena-bytes", info.arena_bytes, Packer::kOverheadBytes),
        std::tuple("--group-buffer-bytes", info.group_buffer_bytes, size_t{0}),
        std::tuple("--pool-bytes", info.pool.bytes, size_t{kernels::kTileSlackBytes})}) {
    if (bytes + overhead <= most) continue;
    return absl::InvalidArgumentError(absl::StrCat("its buffers are too small for ", flag, " ",
                                                   bytes, "; the most is ", most - overhead));
  }
  return absl::OkStatus();
}

// By default the arenas take at most a sixteenth of the memory, the scratch buffers half as much,
// the group buffers an eighth and the pool half. A pool that doubles needs another quarter while it
// is copied.
absl::Status SizeBuffers(const DeviceOptions& options, bool is_unified, DeviceConfig& config) {
  const uint64_t max_buffer_bytes = config.device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>();
  DeviceInfo& info = config.info;
  const uint64_t total =
      is_unified ? std::min(info.memory_bytes, options.host_bytes) : info.memory_bytes;
  const uint64_t per_slot = total / info.slots / options.sub_devices;
  // With room for what a buffer needs beyond its nominal size.
  uint64_t largest = max_buffer_bytes - std::min(kMiB, max_buffer_bytes / 2);
  if (options.is_small) largest = std::min(largest, kSmallBufferBytes);
  // A CPU's buffers are ordinary memory, whose pages cost nothing until they are written.
  const bool is_pageable = config.shares_host_memory && info.kind == "cpu";

  info.arena_bytes =
      options.arena_bytes > 0
          ? options.arena_bytes
          : WholePages(std::min({config.tuning.arena_bytes, per_slot / 32, largest}));
  info.scratch_bytes = std::min({config.tuning.scratch_bytes, per_slot / 32, largest,
                                 options.is_small ? kSmallScratchBytes : largest});
  if (options.mask.hides_scratch) info.scratch_bytes = 0;
  info.scratch_bytes -= info.scratch_bytes % (kernels::kWordsPerClearedUnit * kWordBytes);
  info.group_buffer_bytes =
      options.group_buffer_bytes > 0
          ? options.group_buffer_bytes
          : WholePages(std::min({kMaxGroupBufferBytes, per_slot / 8, largest}));
  // A pinned pool stays in the host's memory when its tables are dropped, so it is kept smaller.
  const bool pins_pool = is_unified && !is_pageable;
  const uint64_t pool_room = pins_pool ? std::min(total / 2, options.host_bytes / 4) : total / 2;
  info.pool.bytes = options.pool_bytes.value_or(WholePages(std::min(pool_room, largest)));
  info.pool.first_bytes = kFirstPoolBytes;
  info.pool.is_pageable = is_pageable;
  // Group buffers grow with the pool, so without one that can, they start at their full size.
  if (options.group_buffer_bytes == 0 && !is_pageable && info.pool.bytes > kFirstPoolBytes) {
    info.first_group_buffer_bytes =
        options.is_small ? info.group_buffer_bytes : WholePages(info.group_buffer_bytes / 8);
  }

  // Staged arenas have a copy on each side.
  const size_t arenas = is_unified && config.memory == MemoryMode::kStaged ? 4 : 2;
  info.host_bytes = info.slots * (arenas * info.arena_bytes +
                                  (is_unified ? info.group_buffer_bytes + info.scratch_bytes : 0)) +
                    (pins_pool ? info.pool.bytes / options.sub_devices : 0);
  return CheckSizes(info, max_buffer_bytes);
}

}  // namespace

size_t DeviceConfig::max_work_groups() const {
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

bool HasExtension(const cl::Device& device, const char* name) {
  return absl::StrContains(device.getInfo<CL_DEVICE_EXTENSIONS>(), name);
}

absl::StatusOr<DeviceConfig> ConfigureDevice(const cl::Device& device,
                                             const DeviceOptions& options) {
  DeviceConfig config{.device = device,
                      .specializing = options.specializing,
                      .info = Describe(device, options.mask)};
  DeviceInfo& info = config.info;
  const bool as_cpu = options.tuning == TuningChoice::kAuto ? info.kind == "cpu"
                                                            : options.tuning == TuningChoice::kCpu;
  const Tuning& tuning = config.tuning = as_cpu ? CpuTuning() : GpuTuning(info);
  info.runs_teams = tuning.has_teams();
  info.parallel_segments =
      info.compute_units * (info.runs_teams ? tuning.groups_per_compute_unit : tuning.group_size);
  info.min_segment_rows = tuning.min_segment_rows;
  info.rows_per_round = tuning.tile_rows * (info.runs_teams ? tuning.group_size : 1);
  info.slots = options.slots > 0 ? options.slots : tuning.slots;

  const bool is_unified = HasUnifiedMemory(device);
  ASSIGN_OR_RETURN(config.memory, ChooseMemory(device, is_unified, options.memory));
  info.memory_mode = NameOf(config.memory);
  config.shares_host_memory = is_unified && config.memory != MemoryMode::kStaged;
  RETURN_IF_ERROR(SizeBuffers(options, is_unified, config));
  return config;
}

}  // namespace gpuagg::engine
