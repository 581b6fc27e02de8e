#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace gpuagg::engine {

// Bounds the plans, look-up tables, groups and unsent results of all requests together. It refuses
// rather than waits, since requests that waited while they held some could deadlock. Thread-safe.
class WorkingMemory {
 public:
  explicit WorkingMemory(size_t limit) : limit_(limit) {}

  size_t held() const { return held_; }
  // How often it has refused a request because of what others held.
  uint64_t refusals() const { return refusals_; }

 private:
  friend class Claim;

  const size_t limit_;
  absl::Mutex mutex_;  // guards changes, here and to every claim
  std::atomic<size_t> held_ = 0;
  std::atomic<uint64_t> refusals_ = 0;
};

// One request's part of the working memory. It grows in steps and the first step is free, so that a
// small request takes no lock and is never refused. Thread-safe.
class Claim {
 public:
  static constexpr size_t kStepBytes = size_t{256} << 10;

  // If `memory` is null, nothing is refused.
  explicit Claim(WorkingMemory* memory) : memory_(memory) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { Release(); }

  // These raise one part of the claim to `bytes`, and return false if there is no room.
  [[nodiscard]] bool CoverGroups(size_t bytes) { return Cover(groups_, bytes); }
  [[nodiscard]] bool CoverResult(size_t bytes) { return Cover(result_, bytes); }
  // For MemoryCharge: whatever else the request holds, as the sum of many objects' bytes.
  [[nodiscard]] bool AddScratch(size_t bytes);
  void RemoveScratch(size_t bytes);
  // Why the last attempt to raise the claim failed.
  absl::Status Refusal() const;

  bool is_empty() const { return groups_ == 0 && result_ == 0 && scratch_ == 0; }
  void ReleaseGroups() { Give(groups_); }
  void Release() {
    Give(groups_);
    Give(result_);
  }

 private:
  using Part = std::atomic<size_t>;

  bool Cover(Part& part, size_t bytes) {
    return bytes <= part + kStepBytes || memory_ == nullptr || Grow(part, bytes);
  }
  bool Grow(Part& part, size_t bytes);
  void Give(Part& part);

  WorkingMemory* const memory_;
  Part groups_ = 0;
  Part result_ = 0;
  Part scratch_ = 0;
  std::atomic<size_t> scratch_bytes_ = 0;  // exactly, where scratch_ counts in steps
  std::atomic<bool> would_fit_alone_ = false;
};

}  // namespace gpuagg::engine
