#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/limits.h"
#include "server/device/device.h"

namespace gpuagg::engine {

enum class MemoryMode { kAuto, kSvm, kMapped, kStaged };

// Which shape of kernel to build. The GPU's also runs on a CPU, slowly, which is how it is tested.
enum class TuningChoice { kAuto, kCpu, kGpu };

// When to compile a kernel for one scan. kAlways waits for each, however small: it is for tests.
enum class Specializing { kAuto, kNever, kAlways };

// Makes a device seem weaker than it is: to test, or to keep clear of a driver's bug.
struct CapabilityMask {
  bool hides_fp64 = false;
  bool hides_int64_atomics = false;
  bool hides_scratch = false;
  size_t max_local_memory_bytes = std::numeric_limits<size_t>::max();
  size_t max_work_group_size = std::numeric_limits<size_t>::max();
};

struct DeviceOptions {
  // "auto" (every GPU with OpenCL 1.2, else the CPU), "gpu", "cpu", "all", or indexes such as
  // "0,2".
  std::string selection = "auto";
  // Splits each selected device into this many equal parts.
  size_t sub_devices = 1;
  MemoryMode memory = MemoryMode::kAuto;
  TuningChoice tuning = TuningChoice::kAuto;
  Specializing specializing = Specializing::kAuto;
  CapabilityMask mask;
  // 0 lets the device decide these.
  size_t arena_bytes = 0;
  int slots = 0;
  size_t group_buffer_bytes = 0;
  // The most for resident tables, on each selected device. If absent, the device decides.
  std::optional<size_t> pool_bytes;
  // Keeps each buffer whose size the device decides within 256 MiB.
  bool is_small = false;
  // The memory that this process may use, which bounds the buffers of devices that share it.
  uint64_t host_bytes = std::numeric_limits<uint64_t>::max();
  // A file for the timeline of every launch, if not empty.
  std::string trace_path;
};

// The selected devices, not yet opened. If none of them has fp64, a CPU that has it is added as
// a fallback.
absl::StatusOr<std::vector<std::unique_ptr<Device>>> FindDevices(const DeviceOptions& options);

}  // namespace gpuagg::engine
