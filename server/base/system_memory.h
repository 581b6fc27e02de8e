#pragma once

#include <cstdint>
#include <filesystem>

#include "server/base/limits.h"

namespace gpuagg::engine {

// The memory that this process may use: the machine's, or the lowest limit of its cgroup and that
// group's ancestors, in cgroup v1 or v2. /proc and /sys are read under `root`.
uint64_t UsableMemoryBytes(const std::filesystem::path& root = "/");

// The default limits for a server that may use `usable_bytes`, of which its devices' buffers take
// `device_bytes`. Those that do not depend on memory are as in Limits.
Limits DefaultLimits(uint64_t usable_bytes, uint64_t device_bytes);

}  // namespace gpuagg::engine
