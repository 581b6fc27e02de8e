#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/device.h"
#include "server/core/limits.h"

namespace gpuagg::engine {

enum class MemoryMode { kAuto, kSvm, kMapped, kStaged };

// Which shape of kernel to build. The GPU's also runs on a CPU, slowly, which is how it is tested.
enum class TuningChoice { kAuto, kCpu, kGpu };

// When to compile a kernel for one scan. kAlways waits for each, however small: it is for tests.
enum class Specializing { kAuto, kNever, kAlways };

struct DeviceOptions {
  // "auto" (every GPU, else the CPU), "gpu", "cpu", "all", or indexes such as "0,2".
  std::string selection = "auto";
  MemoryMode memory = MemoryMode::kAuto;
  TuningChoice tuning = TuningChoice::kAuto;
  Specializing specializing = Specializing::kAuto;
  size_t arena_bytes = 16 * kMiB;
  // 0 lets the device decide these.
  int slots = 0;
  size_t group_buffer_bytes = 0;
  // For resident tables, on the first device. Absent lets it decide.
  std::optional<size_t> pool_bytes;
};

// Builds the kernel and every buffer on each selected device, and warms them up.
absl::StatusOr<std::vector<std::unique_ptr<Device>>> OpenDevices(const DeviceOptions& options);

}  // namespace gpuagg::engine
