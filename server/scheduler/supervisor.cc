#include "server/scheduler/supervisor.h"

#include <algorithm>
#include <iostream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace gpuagg::engine {
namespace {

using State = Member::State;

constexpr absl::Duration kMaxRetryTime = absl::Minutes(1);
// A hang is counted in ticks, so that a process that was suspended does not wake up to one.
constexpr int kTicksPerHang = 10;
// Opening a device includes compiling for it, which takes far longer than any launch.
constexpr int kHangsPerOpening = 10;

absl::Duration OpeningTime(const SupervisorOptions& options) {
  return kHangsPerOpening * options.hang_time + options.restart_time;
}

}  // namespace

Supervisor::Supervisor(Scheduler& scheduler, Trial trial, const SupervisorOptions& options)
    : scheduler_(scheduler),
      trial_(std::move(trial)),
      options_(options),
      untried_(scheduler.fleet().members().size()) {
  scheduler_.OnFailure(
      [this](const Member& member, const absl::Status& cause) { NoteFailure(member, cause); });
  for (Member& member : scheduler_.fleet().members()) {
    threads_.emplace_back([this, &member] { Tend(member); });
  }
  threads_.emplace_back([this] { Watch(); });
}

Supervisor::~Supervisor() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  for (std::thread& thread : threads_) thread.join();
  scheduler_.OnFailure(nullptr);
}

absl::Status Supervisor::AwaitStart() {
  const auto all_are_tried = [this] {
    mutex_.AssertReaderHeld();
    return untried_ == 0;
  };
  const auto is_serving = [](const Member& member) { return member.state == State::kServing; };
  const auto one_serves = [&] {
    return std::ranges::any_of(scheduler_.fleet().members(), is_serving);
  };
  const auto is_decided = [&] { return all_are_tried() || one_serves(); };
  const absl::MutexLock lock(&mutex_);
  if (!mutex_.AwaitWithTimeout(absl::Condition(&is_decided), OpeningTime(options_))) {
    return absl::UnavailableError("no device is fit to serve: a driver has not answered");
  }
  if (!mutex_.AwaitWithTimeout(absl::Condition(&all_are_tried),
                               kHangsPerOpening * options_.hang_time)) {
    std::cerr << "starting without " + std::to_string(untried_) +
                     " of the devices, whose drivers have not answered\n";
  }
  return one_serves() ? absl::OkStatus() : absl::UnavailableError("no device is fit to serve");
}

bool Supervisor::Stop() {
  const absl::MutexLock lock(&mutex_);
  is_stopping_ = true;
  const auto is_hung = [](const Member& member) { return member.hung_launches > 0; };
  return trying_ == 0 && std::ranges::none_of(scheduler_.fleet().members(), is_hung);
}

absl::Status Supervisor::LastFailure(const Member& member) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = failures_.find(&member);
  return found == failures_.end() ? absl::OkStatus() : found->second;
}

void Supervisor::OnHealth(std::function<void(bool)> listener) {
  const absl::MutexLock lock(&mutex_);
  on_health_ = std::move(listener);
  if (on_health_) on_health_(is_healthy_);
}

void Supervisor::PublishHealth() {
  const bool is_healthy = scheduler_.fleet().is_healthy();
  if (std::exchange(is_healthy_, is_healthy) != is_healthy && on_health_) on_health_(is_healthy);
}

void Supervisor::NoteFailure(const Member& member, const absl::Status& cause) {
  const absl::MutexLock lock(&mutex_);
  failures_[&member] = cause;
  std::cerr << absl::StrCat(member.info.name, " is set aside: ", cause.message(), "\n");
  PublishHealth();
}

bool Supervisor::Sleep(absl::Duration duration) {
  const absl::MutexLock lock(&mutex_);
  return !mutex_.AwaitWithTimeout(absl::Condition(&is_stopping_), duration);
}

void Supervisor::Tend(Member& member) {
  const auto needs_care = [&] {
    mutex_.AssertReaderHeld();
    return is_stopping_ || member.state == State::kSetAside;
  };
  absl::Duration pause = options_.retry_time;
  for (bool is_first = true; true; is_first = false) {
    {
      const absl::MutexLock lock(&mutex_);
      if (is_stopping_) return;
      ++trying_;
      opening_.insert(&member);
    }
    const absl::Status status = Try(member);
    const bool serves = status.ok();
    {
      const absl::MutexLock lock(&mutex_);
      --trying_;
      if (serves) member.has_served = true;
      // A restart would meet the same lack of memory or disk space.
      if (serves || absl::IsResourceExhausted(status)) {
        failed_last_try_.erase(&member);
      } else {
        failed_last_try_.insert(&member);
      }
      untried_ -= is_first ? 1 : 0;
      if (serves && !is_first) std::cerr << member.info.name + " serves again\n";
      PublishHealth();
      const absl::Time admitted = absl::Now();
      mutex_.Await(absl::Condition(&needs_care));
      if (absl::Now() - admitted > kMaxRetryTime) pause = options_.retry_time;
    }
    do {
      if (!Sleep(pause)) return;
    } while (scheduler_.HasLaunches(member));
    pause = std::min(2 * pause, kMaxRetryTime);
  }
}

absl::Status Supervisor::Try(Member& member) {
  const uint64_t failures = member.failures;
  absl::Status status = member.device->Open();
  {
    const absl::MutexLock lock(&mutex_);
    opening_.erase(&member);
  }
  if (!status.ok()) {
    NoteFailure(member, status);
    return status;
  }
  scheduler_.Promote(member, State::kOnTrial, failures);
  status = trial_(member);
  status.ok() ? scheduler_.Promote(member, State::kServing, failures)
              : scheduler_.SetAside(member, status);
  return status;
}

bool Supervisor::HasSpoiledContext(const Member& member) const {
  if (!options_.parts_share_context || member.info.is_fallback) return false;
  const auto is_serving_part = [&](const Member& other) {
    return !other.info.is_fallback && other.info.pool.number == member.info.pool.number &&
           other.state == State::kServing;
  };
  return failed_last_try_.contains(&member) &&
         std::ranges::none_of(scheduler_.fleet().members(), is_serving_part);
}

std::optional<absl::Duration> Supervisor::PatienceWith(const Member& member) const {
  if (!member.has_served) return std::nullopt;
  if (member.hung_launches > 0 || HasSpoiledContext(member)) return options_.restart_time;
  if (opening_.contains(&member)) return OpeningTime(options_);
  return std::nullopt;
}

void Supervisor::Watch() {
  const absl::Duration tick = options_.hang_time / kTicksPerHang;
  absl::flat_hash_map<const Member*, absl::Duration> waits;
  while (Sleep(tick)) {
    scheduler_.GiveUpHungLaunches(kTicksPerHang);
    const absl::MutexLock lock(&mutex_);
    PublishHealth();
    for (const Member& member : scheduler_.fleet().members()) {
      const std::optional<absl::Duration> patience = PatienceWith(member);
      absl::Duration& waited = waits[&member];
      waited = patience ? waited + tick : absl::ZeroDuration();
      if (patience && waited > *patience && options_.on_stuck) options_.on_stuck(member);
    }
  }
}

}  // namespace gpuagg::engine
