#include "server/scheduler/launch_policy.h"

#include <algorithm>
#include <utility>

#include "server/base/limits.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

// Copying more than this to the device or back takes longer than a light job's kernel may.
constexpr size_t kMaxLightBytes = kMiB;
// While one of two launches runs, the other is packed or read back.
constexpr int kLaunchesToKeepBusy = 2;

uint64_t NanosecondsOn(const DeviceState& device, const Job& job) {
  return LaunchBudget(device.info).LikelyNanoseconds(job.cost, job.cost_nanoseconds);
}

bool IsLongMorsel(const DeviceState& device, const Job& job) {
  return job.is_morsel && NanosecondsOn(device, job) > LaunchPolicy::kShortNanoseconds;
}

}  // namespace

// Says of each heavy job in turn whether a slot may take it. There is room for only a few heavy
// launches, so a job that needs a particular slot would starve if later ones could always take that
// room on other slots.
class LaunchPolicy::HeavyOrder {
 public:
  HeavyOrder(const LaunchPolicy& policy, const Slot& slot)
      : policy_(policy), slot_(slot), room_(policy.RoomOn(*slot.device)) {}

  // Whether no further job may go.
  bool is_closed() const { return !room_.for_heavy; }

  bool MayGo(const Job& job) {
    const DeviceState& device = *slot_.device;
    if (is_closed() || !policy_.IsChosen(device, job)) return false;
    const bool goes_singly = policy_.is_contended_ && IsLongMorsel(device, job);
    if (goes_singly && !room_.for_long_morsel) return false;
    if (slot_.Holds(job)) {
      has_first_ = true;
      return true;
    }

    // The job's own slot gets the room, unless it cannot use it until its heavy launch ends.
    const Slot& own = policy_.slots_[slot_.first_of_device + job.slot];
    if (!has_first_ && own.launch.kind != Launch::Kind::kHeavy) room_.for_heavy = false;
    if (goes_singly) room_.for_long_morsel = false;
    return false;
  }

 private:
  const LaunchPolicy& policy_;
  const Slot& slot_;
  Room room_;
  bool has_first_ = false;
};

LaunchPolicy::LaunchPolicy(DeviceSet& devices, bool coalesces)
    : devices_(devices), coalesces_(coalesces) {
  for (DeviceState& device : devices.all()) {
    const size_t first = slots_.size();
    for (int number = 0; number < device.group_buffers.slots(); ++number) {
      slots_.push_back({.device = &device, .first_of_device = first, .number = number});
    }
  }
}

void LaunchPolicy::Add(Job& job) {
  const LaunchBudget budget = LaunchBudget::OfFastest(devices_, job.needs);
  const uint64_t nanoseconds = budget.LikelyNanoseconds(job.cost, job.cost_nanoseconds);
  const bool is_light = job.buffer_update == nullptr && nanoseconds <= kShortNanoseconds &&
                        job.cost <= job.requests * budget.cheap_request() &&
                        job.block.input_bytes() + job.block.output_bytes() <= kMaxLightBytes;
  // A large scan has light jobs too, and must not be slowed for their sake.
  if (is_light && !job.is_morsel && (heavy_launches_ > 0 || !heavy_.empty())) {
    contended_until_ = job.submitted + kContentionTime;
  }
  SetContended(job.submitted < contended_until_);
  (is_light ? light_ : heavy_).Add(job, nanoseconds);
}

void LaunchPolicy::SetContended(bool is_contended) {
  if (std::exchange(is_contended_, is_contended) == is_contended) return;
  for (DeviceState& device : devices_.all()) device.is_contended = is_contended;
}

void LaunchPolicy::RemoveIf(absl::FunctionRef<bool(Job&)> removes) {
  for (FairQueue* queue : {&light_, &heavy_}) {
    queue->Offer([&](Job& job) {
      return removes(job) ? FairQueue::Choice::kTake : FairQueue::Choice::kKeep;
    });
  }
}

LaunchPolicy::Room LaunchPolicy::RoomOn(const DeviceState& device) const {
  int launches = 0;
  uint64_t backlog = 0;
  bool for_long_morsel = true;
  for (const Slot& slot : slots_) {
    if (slot.device != &device) continue;
    if (slot.launch.has_long_morsel || slot.launch.is_overdue) for_long_morsel = false;
    if (slot.launch.kind != Launch::Kind::kHeavy) continue;
    ++launches;
    backlog += slot.launch.nanoseconds;
  }
  const int slots = device.group_buffers.slots() - (is_contended_ ? 1 : 0);
  return {.for_heavy =
              launches < kLaunchesToKeepBusy || (launches < slots && backlog < kBacklogNanoseconds),
          .for_long_morsel = for_long_morsel};
}

bool LaunchPolicy::IsChosen(const DeviceState& device, const Job& job) const {
  return devices_.Choose(job.needs, job.work()) == &device;
}

bool LaunchPolicy::HasLightLaunchFor(const Slot& slot) const {
  return std::ranges::any_of(light_.entries(), [&](const FairQueue::Entry& entry) {
    return slot.Holds(*entry.job) && IsChosen(*slot.device, *entry.job);
  });
}

bool LaunchPolicy::HasHeavyLaunchFor(const Slot& slot) const {
  if (heavy_.empty()) return false;
  HeavyOrder order(*this, slot);
  for (const FairQueue::Entry& entry : heavy_.entries()) {
    if (order.MayGo(*entry.job)) return true;
    if (order.is_closed()) break;
  }
  return false;
}

bool LaunchPolicy::HasLaunchFor(size_t slot) const {
  return HasLightLaunchFor(slots_[slot]) || HasHeavyLaunchFor(slots_[slot]);
}

void LaunchPolicy::StartLaunch(size_t index, std::vector<Job*>& jobs) {
  Slot& slot = slots_[index];
  const bool has_heavy = HasHeavyLaunchFor(slot);
  if (!has_heavy || !slot.has_passed_heavy) {
    const auto may_go = [&](const Job& job) {
      return slot.Holds(job) && IsChosen(*slot.device, job);
    };
    Fill(slot, light_, may_go, jobs);
    if (!jobs.empty()) {
      slot.launch.kind = Launch::Kind::kLight;
      slot.has_passed_heavy |= has_heavy;
      return;
    }
  }
  if (!has_heavy) return;
  HeavyOrder order(*this, slot);
  const auto may_go = [&](const Job& job) { return order.MayGo(job); };
  Fill(slot, heavy_, may_go, jobs);
  if (jobs.empty()) return;  // a device's speed or state has just changed
  slot.launch.kind = Launch::Kind::kHeavy;
  slot.has_passed_heavy = false;
  ++heavy_launches_;
}

void LaunchPolicy::Fill(Slot& slot, FairQueue& queue, absl::FunctionRef<bool(const Job&)> may_go,
                        std::vector<Job*>& jobs) const {
  DeviceState& device = *slot.device;
  Launch& launch = slot.launch;
  size_t input_room = device.info.arena_bytes;
  size_t output_room = device.info.arena_bytes;
  size_t scratch_room = device.info.scratch_bytes;
  bool is_full = false;
  queue.Offer([&](Job& job) {
    if (is_full) return FairQueue::Choice::kStop;
    if (!may_go(job)) return FairQueue::Choice::kKeep;
    const bool goes_alone = !coalesces_ || job.buffer_update != nullptr;
    const uint64_t nanoseconds = launch.nanoseconds + NanosecondsOn(device, job);
    const bool fits = jobs.empty() || (!goes_alone && nanoseconds <= kLaunchNanoseconds &&
                                       job.block.input_bytes() <= input_room &&
                                       job.block.output_bytes() <= output_room &&
                                       job.block.scratch_bytes() <= scratch_room);
    if (!fits) return FairQueue::Choice::kKeep;

    jobs.push_back(&job);
    // At once, since it bears on which device the next job should have.
    if (job.needs.device == nullptr) job.AddTo(device);
    input_room -= job.block.input_bytes();
    output_room -= job.block.output_bytes();
    scratch_room -= job.block.scratch_bytes();
    launch.nanoseconds = nanoseconds;
    launch.has_long_morsel |= IsLongMorsel(device, job);
    is_full = goes_alone || nanoseconds > kLaunchNanoseconds;
    return FairQueue::Choice::kTake;
  });
}

void LaunchPolicy::EndLaunch(size_t index) {
  const Launch ended = std::exchange(slots_[index].launch, {});
  if (ended.kind == Launch::Kind::kHeavy) --heavy_launches_;
  if (!ended.has_long_morsel) return;
  for (Slot& slot : slots_) {
    if (slot.device == slots_[index].device && slot.launch.kind == Launch::Kind::kLight) {
      slot.launch.is_overdue = true;
    }
  }
}

}  // namespace gpuagg::engine
