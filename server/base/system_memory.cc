#include "server/base/system_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace gpuagg::engine {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();
// For the program, the driver's compiler and the caches.
constexpr uint64_t kFixedReserveBytes = 384 * kMiB;

bool ListsMemory(absl::string_view controllers) {
  const std::vector<absl::string_view> names = absl::StrSplit(controllers, ',');
  return std::ranges::count(names, "memory") > 0;
}

// A missing file is no limit, and neither is "max".
uint64_t LimitOf(const fs::path& group) {
  uint64_t least = kNoLimit;
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (uint64_t bytes = 0; std::ifstream(group / name) >> bytes) least = std::min(least, bytes);
  }
  // In v1 this includes ancestors that a container cannot see.
  std::ifstream statistics(group / "memory.stat");
  std::string key;
  for (uint64_t bytes = 0; statistics >> key >> bytes;) {
    if (key == "hierarchical_memory_limit") least = std::min(least, bytes);
  }
  return least;
}

// The process's group, from lines such as "0::/path" for v2 and "4:memory:/path" for v1.
fs::path OwnGroup(const fs::path& root, bool is_v2) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && (is_v2 ? fields[1].empty() : ListsMemory(fields[1])))
      return fields[2];
  }
  return "/";
}

// The kernel writes a space or a backslash in a mount's path in octal.
fs::path Unescaped(const std::string& field) {
  std::string path;
  return absl::CUnescape(field, &path) ? path : field;
}

uint64_t CgroupLimit(const fs::path& root) {
  uint64_t least = kNoLimit;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // ID PARENT DEVICE TOP_GROUP MOUNT_POINT OPTIONS... - TYPE SOURCE CONTROLLERS
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && (type != "cgroup" || !ListsMemory(fields.back()))) continue;
    fs::path group = root / Unescaped(fields[4]).relative_path();
    least = std::min(least, LimitOf(group));
    for (const fs::path& name : OwnGroup(root, is_v2).lexically_relative(Unescaped(fields[3]))) {
      if (name == "..") break;
      least = std::min(least, LimitOf(group /= name));
    }
  }
  return least;
}

}  // namespace

uint64_t UsableMemoryBytes(const fs::path& root) {
  return std::min<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), CgroupLimit(root));
}

Limits DefaultLimits(uint64_t usable_bytes, uint64_t device_bytes) {
  // The eighth is for the streams' messages, the allocator's slack and the rest of the system.
  const uint64_t taken = device_bytes + kFixedReserveBytes + usable_bytes / 8;
  // Even when flags give the devices nearly everything, requests need some memory.
  const uint64_t left = std::max(usable_bytes - std::min(taken, usable_bytes), usable_bytes / 16);
  const uint64_t sixteenth = std::max<uint64_t>(left / 16 / kMiB, 1) * kMiB;
  Limits limits;
  limits.max_table_bytes = 10 * sixteenth;
  limits.max_working_bytes = 5 * sixteenth;
  limits.max_queued_bytes = std::min(limits.max_queued_bytes, sixteenth);
  limits.max_group_bytes = limits.max_working_bytes / 2;
  limits.max_result_bytes = std::min(limits.max_result_bytes, limits.max_working_bytes / 2);
  return limits;
}

}  // namespace gpuagg::engine
