#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "server/device/device.h"

namespace gpuagg::engine {

inline constexpr size_t kArenaBytes = 64 * 1024;
inline constexpr uint64_t kKernelNanoseconds = 123;

using Names = std::vector<uint64_t>;

// Each launch waits for the test to end it. A block's first word is its name.
class FakeDevice final : public Device {
 public:
  explicit FakeDevice(DeviceInfo info) : info_(std::move(info)) {}
  explicit FakeDevice(int slots, bool has_fp64 = true) {
    info_.has_fp64 = has_fp64;
    info_.slots = slots;
    info_.arena_bytes = kArenaBytes;
  }

  const DeviceInfo& info() const override { return info_; }

  KernelCounts kernel_counts() const override { return {}; }
  absl::Status Open() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_free_; });
    return absl::OkStatus();
  }
  absl::StatusOr<DeviceCosts> Measure() const override { return DeviceCosts(); }

  absl::StatusOr<uint64_t> Run(const Launch& launch, RevocableAccess& /*blocks*/) override {
    const int slot = launch.slot;
    std::unique_lock lock(mutex_);
    for (const Block* block : launch.blocks) running_[slot].push_back(block->words()[0]);
    changed_.notify_all();
    changed_.wait(lock, [&] { return is_free_ || endings_.contains(slot); });
    const auto ending = endings_.extract(slot);
    if (!ending.empty() && !ending.mapped().ok()) return ending.mapped();
    return kKernelNanoseconds;
  }

  absl::Status WritePool(int /*slot*/, size_t /*offset*/, absl::string_view /*bytes*/,
                         RevocableAccess& /*access*/) override {
    return absl::FailedPreconditionError("it has no pool");
  }

  // Waits for a launch on the slot, and leaves it running.
  Names Running(int slot = 0) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return running_.contains(slot); });
    return running_[slot];
  }

  // Waits for a launch on the slot, and ends it.
  Names End(int slot = 0, absl::Status status = absl::OkStatus()) {
    Names names = Running(slot);
    const std::lock_guard lock(mutex_);
    running_.erase(slot);
    endings_[slot] = std::move(status);
    changed_.notify_all();
    return names;
  }

  // From now on, it opens, and launches end by themselves.
  void Free() {
    const std::lock_guard lock(mutex_);
    is_free_ = true;
    changed_.notify_all();
  }

 private:
  DeviceInfo info_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int, Names> running_;
  std::map<int, absl::Status> endings_;
  bool is_free_ = false;
};

}  // namespace gpuagg::engine
