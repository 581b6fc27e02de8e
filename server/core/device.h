#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/core/block.h"

namespace gpuagg::engine {

struct DeviceInfo {
  int index = 0;
  std::string name;
  std::string platform;
  std::string kind;
  std::string memory_mode;
  size_t compute_units = 1;
  uint64_t memory_bytes = 0;
  bool has_fp64 = false;
  bool has_int64_atomics = false;

  // Whether work-groups share a segment and a table through atomics. If not, each work-item has
  // its own.
  bool runs_teams = false;
  // How many segments it takes to keep the device busy, and the fewest rows worth having in each.
  size_t parallel_segments = 1;
  size_t min_segment_rows = 1;
  // A segment leaves no work-item idle if its rows are a multiple of this.
  size_t rows_per_round = 1;

  int slots = 1;
  // What the blocks of one launch may take, in each of a slot's arenas.
  size_t arena_bytes = 0;
  size_t group_buffer_bytes = 0;  // of each slot
  size_t pool_bytes = 0;
};

// What some work asks of a device.
struct Needs {
  bool fp64 = false;
  bool pool = false;
  const DeviceInfo* device = nullptr;  // the only one that will do, if any

  bool AreMetBy(const DeviceInfo& other) const {
    return (!fp64 || other.has_fp64) && (!pool || other.pool_bytes > 0) &&
           (device == nullptr || device == &other);
  }
};

// A device has slots, each with its own arenas and group buffer, all made before it is handed out.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // Runs the blocks in one launch, waits, and sets their outputs. Returns the kernel's time in
  // nanoseconds. Different slots may be used at once, each by one thread.
  virtual absl::StatusOr<uint64_t> Run(int slot, std::span<Block* const> blocks) = 0;

  // Copies into the pool, between launches, and waits. Any thread may call it.
  virtual absl::Status WritePool(size_t offset, absl::string_view bytes) = 0;
};

}  // namespace gpuagg::engine
