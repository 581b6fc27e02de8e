#include "server/scheduler/fleet.h"

#include <algorithm>
#include <utility>

namespace gpuagg::engine {

namespace {

using State = Member::State;

// A slow device is most likely the CPU, whose cores the fast one needs to be fed. It is worth them
// only when the fast one is behind by more than a few launches.
constexpr double kSlowHandicapNanoseconds = 500'000;

}  // namespace

Fleet::Fleet(std::vector<std::unique_ptr<Device>> devices, bool uses_all_slots) {
  for (std::unique_ptr<Device>& device : devices) {
    const DeviceInfo& info = device->info();
    all_have_fp64_ &= info.has_fp64;
    rows_to_fill_ = std::max(rows_to_fill_, info.rows_to_fill());
    members_.emplace_back(std::move(device), uses_all_slots ? info.slots : 1);
  }
}

Fleet::Members Fleet::Able(const Needs& needs) {
  Members able;
  if (Member* only = needs.member; only != nullptr) {
    const State state = only->state;
    const bool is_open = state == State::kServing || (state == State::kOnTrial && needs.is_trial);
    const bool is_intact = is_open && only->failures == needs.member_failures;
    if (is_intact && needs.AreWithin(only->info)) able.push_back(only);
    return able;
  }
  for (const bool as_fallback : {false, true}) {
    for (Member& member : members_) {
      if (member.state == State::kServing && member.info.is_fallback == as_fallback &&
          needs.AreWithin(member.info)) {
        able.push_back(&member);
      }
    }
    if (!able.empty()) break;
  }
  return able;
}

absl::Status Fleet::Refusal(const Needs& needs) const {
  const auto has_fp64 = [](const Member& member) { return member.info.has_fp64; };
  if (needs.fp64 && std::ranges::none_of(members_, has_fp64)) {
    return absl::UnimplementedError(
        "float arithmetic on each row needs a device with cl_khr_fp64, and there is none; install "
        "pocl-opencl-icd to have the CPU do it");
  }
  // A client that retries sees this in place of the failure itself.
  if (std::ranges::any_of(members_,
                          [](const Member& member) { return member.hung_launches > 0; })) {
    return absl::UnavailableError("no device can run this now: a launch hangs in a driver");
  }
  return absl::UnavailableError(
      "no device can run this now: those that could have failed, and are being tried again");
}

const Member* Fleet::Choose(const Needs& needs, uint64_t work) {
  const Members able = Able(needs);
  if (able.size() == 1) return able[0];
  double top_speed = 0;
  for (const Member* member : able) top_speed = std::max(top_speed, member->speed.load());
  const auto best = std::ranges::min_element(able, {}, [&](const Member* member) {
    const bool is_slow = member->speed < kSlowShare * top_speed;
    return member->FinishTime(work) + (is_slow ? kSlowHandicapNanoseconds : 0);
  });
  return best == able.end() ? nullptr : *best;
}

bool Fleet::MayJoin(const Needs& job, const Needs& work) const {
  return (all_have_fp64_ || job.fp64 == work.fp64) &&
         (job.pool == work.pool || job.pool == kNoPool || work.pool == kNoPool);
}

bool Fleet::is_healthy() const {
  bool has_serving = false;
  for (const Member& member : members_) {
    // A restart would not help one that has never served.
    if (member.hung_launches > 0 && member.has_served) return false;
    has_serving |= member.state == State::kServing;
  }
  return has_serving;
}

}  // namespace gpuagg::engine
