#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "server/device/device.h"
#include "server/device/opencl/queue.h"

namespace gpuagg::engine {

// A JSON array of Trace Event Format, which Perfetto opens. It is whole after every launch, so it
// can be read while the server runs, or after a crash. Thread-safe.
class TraceFile {
 public:
  static constexpr size_t kMaxBytes = kGiB;

  static absl::StatusOr<std::shared_ptr<TraceFile>> Create(const std::string& path);
  explicit TraceFile(std::ofstream file) : file_(std::move(file)) {}

  int64_t NanosecondsSinceStart() const;
  int NewProcess();
  // REQUIRES: a comma comes before each event.
  void Append(const std::string& events);

 private:
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  absl::Mutex mutex_;
  std::ofstream file_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int processes_ ABSL_GUARDED_BY(mutex_) = 0;
};

// One device's part of a trace: a process, with a track for each slot's queue. Thread-safe.
class Timeline {
 public:
  Timeline(std::shared_ptr<TraceFile> file, const DeviceInfo& device);

  // REQUIRES: the commands have just completed.
  void Add(int slot, std::span<const Command> commands);

 private:
  // What to add to the device's clock to get the file's.
  int64_t ClockOffset(cl_ulong just_passed);

  const std::shared_ptr<TraceFile> file_;
  const int process_;
  std::vector<int64_t> track_ends_;  // by slot; only that slot's thread uses it
  absl::Mutex mutex_;
  std::optional<int64_t> offset_ ABSL_GUARDED_BY(mutex_);
  int64_t offset_time_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gpuagg::engine
