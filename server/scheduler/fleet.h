#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "server/core/device.h"
#include "server/scheduler/member.h"

namespace gpuagg::engine {

// The devices, and which of them should do what. Thread-safe, but a device can fail at any time,
// so an answer may be out of date: the scheduler has the last word on each job.
class Fleet {
 public:
  using Members = absl::InlinedVector<Member*, 8>;

  // A device with less than this share of the best one's speed is slow.
  static constexpr double kSlowShare = 0.25;

  // Without `uses_all_slots`, each device uses one.
  Fleet(std::vector<std::unique_ptr<Device>> devices, bool uses_all_slots);

  std::deque<Member>& members() { return members_; }
  const std::deque<Member>& members() const { return members_; }

  // Those that may take such work now. A fallback is among them only if no other is.
  Members Able(const Needs& needs);
  // Why none is.
  absl::Status Refusal(const Needs& needs) const;

  // The able one that would finish the work soonest, by a margin if it is slow; null if none is
  // able.
  const Member* Choose(const Needs& needs, uint64_t work);

  // Whether a job with one set of needs may take in work with the other, at no harm to either.
  bool MayJoin(const Needs& job, const Needs& work) const;

  // Some device serves, and none that has served hangs.
  bool is_healthy() const;
  // The most rows that it takes to keep one of them busy.
  uint64_t rows_to_fill() const { return rows_to_fill_; }

 private:
  std::deque<Member> members_;
  bool all_have_fp64_ = true;
  uint64_t rows_to_fill_ = 0;
};

}  // namespace gpuagg::engine
