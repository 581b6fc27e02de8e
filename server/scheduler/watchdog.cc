#include "server/scheduler/watchdog.h"

#include <algorithm>
#include <iostream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace gpuagg::engine {
namespace {

using State = DeviceState::State;

constexpr absl::Duration kMaxRetryTime = absl::Minutes(1);
// A hang is counted in ticks, so that a process that was suspended does not wake up to one.
constexpr int kTicksPerHang = 10;
// Opening a device includes compiling for it, which takes far longer than any launch.
constexpr int kHangsPerOpening = 10;

absl::Duration OpeningTime(const WatchdogOptions& options) {
  return kHangsPerOpening * options.hang_time + options.restart_time;
}

}  // namespace

Watchdog::Watchdog(Scheduler& scheduler, Trial trial, const WatchdogOptions& options)
    : scheduler_(scheduler),
      trial_(std::move(trial)),
      options_(options),
      untried_(scheduler.devices().all().size()) {
  scheduler_.OnFailure(
      [this](const DeviceState& device, const absl::Status& cause) { NoteFailure(device, cause); });
  for (DeviceState& device : scheduler_.devices().all()) {
    threads_.emplace_back([this, &device] { KeepInService(device); });
  }
  threads_.emplace_back([this] { Watch(); });
}

Watchdog::~Watchdog() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  for (std::thread& thread : threads_) thread.join();
  scheduler_.OnFailure(nullptr);
}

absl::Status Watchdog::AwaitStart() {
  const auto all_are_tried = [this] {
    mutex_.AssertReaderHeld();
    return untried_ == 0;
  };
  const auto is_serving = [](const DeviceState& device) { return device.state == State::kServing; };
  const auto one_serves = [&] {
    return std::ranges::any_of(scheduler_.devices().all(), is_serving);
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

bool Watchdog::Stop() {
  const absl::MutexLock lock(&mutex_);
  is_stopping_ = true;
  return trying_ == 0 && !scheduler_.devices().has_hung_launches();
}

absl::Status Watchdog::LastFailure(const DeviceState& device) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = failures_.find(&device);
  return found == failures_.end() ? absl::OkStatus() : found->second;
}

void Watchdog::OnHealth(std::function<void(bool)> listener) {
  const absl::MutexLock lock(&mutex_);
  on_health_ = std::move(listener);
  if (on_health_) on_health_(is_healthy_);
}

void Watchdog::PublishHealth() {
  const bool is_healthy = scheduler_.devices().is_healthy();
  if (std::exchange(is_healthy_, is_healthy) != is_healthy && on_health_) on_health_(is_healthy);
}

void Watchdog::NoteFailure(const DeviceState& device, const absl::Status& cause) {
  const absl::MutexLock lock(&mutex_);
  failures_[&device] = cause;
  std::cerr << absl::StrCat(device.info.name, " is set aside: ", cause.message(), "\n");
  PublishHealth();
}

bool Watchdog::Sleep(absl::Duration duration) {
  const absl::MutexLock lock(&mutex_);
  return !mutex_.AwaitWithTimeout(absl::Condition(&is_stopping_), duration);
}

void Watchdog::KeepInService(DeviceState& device) {
  const auto must_act = [&] {
    mutex_.AssertReaderHeld();
    return is_stopping_ || device.state == State::kSetAside;
  };
  absl::Duration pause = options_.retry_time;
  for (bool is_first = true; true; is_first = false) {
    {
      const absl::MutexLock lock(&mutex_);
      if (is_stopping_) return;
      ++trying_;
      opening_.insert(&device);
    }
    const absl::Status status = Try(device);
    const bool serves = status.ok();
    {
      const absl::MutexLock lock(&mutex_);
      --trying_;
      if (serves) device.has_served = true;
      // A restart would meet the same lack of memory or disk space.
      if (serves || absl::IsResourceExhausted(status)) {
        failed_last_try_.erase(&device);
      } else {
        failed_last_try_.insert(&device);
      }
      untried_ -= is_first ? 1 : 0;
      if (serves && !is_first) std::cerr << device.info.name + " serves again\n";
      PublishHealth();
      const absl::Time admitted = absl::Now();
      mutex_.Await(absl::Condition(&must_act));
      if (absl::Now() - admitted > kMaxRetryTime) pause = options_.retry_time;
    }
    do {
      if (!Sleep(pause)) return;
    } while (scheduler_.HasLaunches(device));
    pause = std::min(2 * pause, kMaxRetryTime);
  }
}

absl::Status Watchdog::Try(DeviceState& device) {
  const uint64_t failures = device.failures;
  absl::Status status = device.driver->Open();
  {
    const absl::MutexLock lock(&mutex_);
    opening_.erase(&device);
  }
  if (!status.ok()) {
    NoteFailure(device, status);
    return status;
  }
  scheduler_.Promote(device, State::kOnTrial, failures);
  status = trial_(device);
  status.ok() ? scheduler_.Promote(device, State::kServing, failures)
              : scheduler_.SetAside(device, status);
  return status;
}

bool Watchdog::HasBrokenContext(const DeviceState& device) const {
  if (!options_.parts_share_context || device.info.is_fallback) return false;
  const auto is_serving_part = [&](const DeviceState& other) {
    return !other.info.is_fallback && other.info.pool.number == device.info.pool.number &&
           other.state == State::kServing;
  };
  return failed_last_try_.contains(&device) &&
         std::ranges::none_of(scheduler_.devices().all(), is_serving_part);
}

std::optional<absl::Duration> Watchdog::TimeBeforeRestart(const DeviceState& device) const {
  if (!device.has_served) return std::nullopt;
  if (device.hung_launches > 0 || HasBrokenContext(device)) return options_.restart_time;
  if (opening_.contains(&device)) return OpeningTime(options_);
  return std::nullopt;
}

void Watchdog::Watch() {
  const absl::Duration tick = options_.hang_time / kTicksPerHang;
  absl::flat_hash_map<const DeviceState*, absl::Duration> waits;
  while (Sleep(tick)) {
    scheduler_.GiveUpHungLaunches(kTicksPerHang);
    const absl::MutexLock lock(&mutex_);
    PublishHealth();
    for (const DeviceState& device : scheduler_.devices().all()) {
      const std::optional<absl::Duration> allowed = TimeBeforeRestart(device);
      absl::Duration& waited = waits[&device];
      waited = allowed ? waited + tick : absl::ZeroDuration();
      if (allowed && waited > *allowed && options_.on_stuck) options_.on_stuck(device);
    }
  }
}

}  // namespace gpuagg::engine
