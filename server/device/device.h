#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "server/base/status.h"
#include "server/data/source.h"
#include "server/device/block.h"

// server/device runs kernels, and knows nothing of queries or tables.
//
// A *Device* (found by devices.h) has several *slots*, each of which runs one *launch* at a time. A
// launch is a list of *Blocks* (block.h). A block holds *tasks*, each of which is bytecode to run
// over *segments* of rows. Blocks are copied into the slot's input *arena*, and their results come
// back through its output arena. The slot's *group buffer* keeps large group tables from one launch
// to the next, and the device's *pool* keeps the chunks of resident tables. A slot's *scratch*
// buffer passes groups between the kernels of one launch. All these buffers are made and bound to
// the kernels beforehand, so a launch creates no buffer and sets no argument.

namespace gpuagg::engine {

// Lets a thread that may hang in a driver touch the memory of requests. The watchdog can revoke the
// access and answer those requests, whether or not the thread ever returns. Thread-safe.
class RevocableAccess {
 public:
  // The memory may be touched only within `use`, which must not wait for the device.
  absl::Status Use(absl::FunctionRef<void()> use) {
    const absl::MutexLock lock(&mutex_);
    if (is_revoked_) return absl::UnavailableError("the launch was given up");
    return CatchOutOfMemory(use);
  }

  void Revoke() { Set(true); }
  void Grant() { Set(false); }

 private:
  void Set(bool is_revoked) {
    const absl::MutexLock lock(&mutex_);
    is_revoked_ = is_revoked;
  }

  absl::Mutex mutex_;
  bool is_revoked_ ABSL_GUARDED_BY(mutex_) = false;
};

struct DeviceInfo {
  int index = 0;
  std::string name;
  std::string platform;
  std::string kind;
  std::string memory_mode;
  size_t compute_units = 1;
  uint64_t memory_bytes = 0;
  size_t local_memory_bytes = 0;
  size_t max_work_group_size = 1;
  bool has_fp64 = false;
  bool has_int64_atomics = false;
  // A fallback device takes only the work that no other device can do.
  bool is_fallback = false;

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
  // What they may take of its scratch buffer. 0 if the device cannot run staged scans.
  size_t scratch_bytes = 0;
  // The most that each slot's group buffer may grow to.
  size_t group_buffer_bytes = 0;
  // A group buffer starts at this size, or at `group_buffer_bytes` if that is less.
  size_t first_group_buffer_bytes = std::numeric_limits<size_t>::max();
  PoolInfo pool;
  // The most host memory that its buffers take, apart from what resident tables are charged for.
  uint64_t host_bytes = 0;

  uint64_t rows_to_fill() const { return parallel_segments * min_segment_rows; }
};

// What a plain OpenCL program pays on a device.
struct DeviceCosts {
  double buffer_microseconds = 0;
  double argument_microseconds = 0;
  double launch_microseconds = 0;
  double write_bytes_per_second = 0;
  double read_bytes_per_second = 0;
  double copy_bytes_per_second = 0;
};

struct KernelCounts {
  uint64_t specialized = 0;
  bool is_compiling = false;
};

// Different slots may be used at once, each by one thread. Any call may hang in the driver, and
// after any failure the device must be opened again.
class Device {
 public:
  struct Launch {
    int slot = 0;
    std::span<Block* const> blocks;
    bool may_specialize = true;
  };

  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual KernelCounts kernel_counts() const = 0;

  // Builds the kernel and every buffer afresh, and warms them up. A pool that is not in the host's
  // memory loses what it held. REQUIRES: no slot is in use.
  virtual absl::Status Open() = 0;

  // Runs the blocks in one launch, waits, and sets their outputs. Returns the kernel's time in
  // nanoseconds.
  virtual absl::StatusOr<uint64_t> Run(const Launch& launch, RevocableAccess& blocks) = 0;

  // Copies up to an arena's bytes into the pool, between launches, and waits.
  virtual absl::Status WritePool(int slot, size_t offset, absl::string_view bytes,
                                 RevocableAccess& access) = 0;

  // These enlarge a buffer to `bytes`, keep its contents, and bind every kernel to it. They return
  // false, with the device unharmed, if there is no memory for it.
  virtual absl::StatusOr<bool> GrowPool(size_t /*bytes*/) { return false; }
  virtual absl::StatusOr<bool> GrowGroupBuffer(int /*slot*/, size_t /*bytes*/) { return false; }

  // Takes a fraction of a second, and uses no slot. Thread-safe.
  virtual absl::StatusOr<DeviceCosts> Measure() const = 0;
};

}  // namespace gpuagg::engine
