#include "server/scheduler/scheduler.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <iostream>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "server/base/counters.h"
#include "server/base/status.h"
#include "server/base/threads.h"

namespace gpuagg::engine {
namespace {

using State = DeviceState::State;

// Such an error fails a launch's jobs, but is no fault of the device.
bool IsLackOfHostMemory(const absl::Status& status) { return status == OutOfMemory(); }

absl::Status FailureOf(const DeviceState& device, const absl::Status& cause) {
  if (IsLackOfHostMemory(cause)) return cause;
  return absl::UnavailableError(absl::StrCat(device.info.name, ": ", cause.message()));
}

void End(const std::vector<Job*>& jobs) {
  for (Job* job : jobs) job->on_done();
}

uint32_t CountRequests(const std::vector<Job*>& jobs) {
  uint32_t requests = 0;
  absl::flat_hash_set<const void*> owners;
  for (const Job* job : jobs) {
    if (job->owner == nullptr || owners.insert(job->owner).second) requests += job->requests;
  }
  return requests;
}

void Report(const std::vector<Job*>& jobs, DeviceState& device, Clock::time_point start,
            const absl::StatusOr<uint64_t>& nanoseconds) {
  const Execution execution{.device = &device.info,
                            .requests_in_launch = CountRequests(jobs),
                            .launches = 1,
                            .kernel_nanoseconds = nanoseconds.value_or(0)};
  for (Job* job : jobs) {
    job->RemoveFrom(device);
    if (!nanoseconds.ok()) job->status = FailureOf(device, nanoseconds.status());
    job->execution = execution;
    job->execution.rows = job->rows;
    job->execution.bytes_read_back = job->block.output_bytes();
    job->execution.queue_nanoseconds = std::chrono::nanoseconds(start - job->submitted).count();
  }
}

// Binds the thread to one of the cores that this process may use, counting round from the last:
// the first are the likeliest to serve interrupts.
void PinToCore(std::thread& thread, size_t number) {
  cpu_set_t set;
  int error = pthread_getaffinity_np(pthread_self(), sizeof set, &set);
  if (error == 0) {
    std::vector<int> cores;
    for (int core = CPU_SETSIZE - 1; core >= 0; --core) {
      if (CPU_ISSET(core, &set)) cores.push_back(core);
    }
    CPU_ZERO(&set);
    CPU_SET(cores[number % cores.size()], &set);
    error = pthread_setaffinity_np(thread.native_handle(), sizeof set, &set);
  }
  if (error != 0) std::cerr << "a dispatcher stays unpinned: " << std::strerror(error) << "\n";
}

}  // namespace

Scheduler::Scheduler(std::vector<std::unique_ptr<Device>> devices, const SchedulerOptions& options)
    : coalesces_(options.coalesces),
      devices_(std::move(devices), /*uses_all_slots=*/coalesces_),
      max_block_bytes_(std::numeric_limits<size_t>::max()),
      policy_(devices_, coalesces_) {
  for (DeviceState& device : devices_.all()) {
    max_block_bytes_ = std::min(max_block_bytes_, device.info.arena_bytes / 2);
    for (int slot = 0; slot < device.group_buffers.slots(); ++slot) {
      Dispatcher& dispatcher = dispatchers_.emplace_back();
      dispatcher.device = &device;
      dispatcher.slot = slot;
      dispatcher.index = dispatchers_.size() - 1;
    }
  }
  for (size_t i = 0; i < dispatchers_.size(); ++i) {
    dispatchers_[i].thread = std::thread([this, i] { Dispatch(dispatchers_[i]); });
    if (options.pins_threads) PinToCore(dispatchers_[i].thread, i);
  }
}

Scheduler::~Scheduler() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
    for (Dispatcher& dispatcher : dispatchers_) dispatcher.wake.Signal();
  }
  for (Dispatcher& dispatcher : dispatchers_) dispatcher.thread.join();
}

void Scheduler::Submit(Job& job) {
  job.submitted = Clock::now();
  job.status = absl::OkStatus();
  if (std::max(job.block.input_bytes(), job.block.output_bytes()) > max_block_bytes_) {
    job.status = absl::ResourceExhaustedError(
        "the query's code, constants and states do not fit an arena; raise --arena-bytes");
    return job.on_done();
  }
  absl::ReleasableMutexLock lock(&mutex_);
  if (devices_.Able(job.needs).empty()) {
    lock.Release();
    job.status = devices_.Refusal(job.needs);
    return job.on_done();
  }
  if (job.needs.device != nullptr) job.AddTo(*job.needs.device);
  policy_.Add(job);
  WakeOne(devices_.Choose(job.needs, job.work()));
}

void Scheduler::WakeOne(const DeviceState* device) {
  if (policy_.empty()) return;
  const auto able = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Dispatcher* idle) {
    mutex_.AssertHeld();
    return (device == nullptr || idle->device == device) && policy_.HasLaunchFor(idle->index);
  });
  if (able == idle_.rend()) return;
  (*able)->is_woken = true;
  (*able)->wake.Signal();
  idle_.erase(std::next(able).base());
}

bool Scheduler::WaitForJobs(Dispatcher& dispatcher) {
  while (true) {
    policy_.StartLaunch(dispatcher.index, dispatcher.jobs);
    if (dispatcher.jobs.empty()) {
      if (is_stopping_ && policy_.empty()) break;
      dispatcher.is_woken = false;
      idle_.push_back(&dispatcher);
    }
    // This dispatcher may have left jobs behind, or its last launch may have held others back.
    WakeOne();
    if (!dispatcher.jobs.empty()) return true;
    mutex_.Unlock();
    SpinUntil([&] { return dispatcher.is_woken.load(); });
    mutex_.Lock();
    while (!dispatcher.is_woken && !(is_stopping_ && policy_.empty())) {
      dispatcher.wake.Wait(&mutex_);
    }
  }
  for (Dispatcher& other : dispatchers_) other.wake.Signal();
  return false;
}

void Scheduler::Dispatch(Dispatcher& dispatcher) {
  DeviceState& device = *dispatcher.device;
  std::vector<Block*> blocks;
  std::vector<Job*> ended;
  const absl::MutexLock lock(&mutex_);
  while (WaitForJobs(dispatcher)) {
    const Clock::time_point start = Clock::now();
    const bool is_serving = device.state == State::kServing;
    // These are copies, since the watchdog may end the jobs once the mutex is released.
    const Job::BufferUpdate update = dispatcher.jobs[0]->buffer_update;
    blocks.clear();
    for (Job* job : dispatcher.jobs) blocks.push_back(&job->block);
    dispatcher.access.Grant();
    dispatcher.ticks = 0;
    NoteLaunches(device, 1);

    mutex_.Unlock();
    absl::StatusOr<uint64_t> nanoseconds = 0;
    if (!update) {
      nanoseconds = device.driver->Run({dispatcher.slot, blocks, is_serving}, dispatcher.access);
    } else if (auto status = update(*device.driver, dispatcher.slot, dispatcher.access);
               !status.ok()) {
      nanoseconds = std::move(status);
    }
    mutex_.Lock();

    NoteLaunches(device, -1);
    policy_.EndLaunch(dispatcher.index);
    ended.swap(dispatcher.jobs);
    if (ended.empty()) --device.hung_launches;
    if (is_serving && !update && nanoseconds.ok()) {
      ++device.launches;
      device.kernel_nanoseconds += *nanoseconds;
      for (const Job* job : ended) device.work += job->work();
      Counters::OfThisThread().requests_per_launch.Add(CountRequests(ended));
    }
    Report(ended, device, start, nanoseconds);
    if (!nanoseconds.ok() && !IsLackOfHostMemory(nanoseconds.status())) {
      SetAside(device, nanoseconds.status(), ended);
    }

    mutex_.Unlock();
    End(ended);
    ended.clear();
    mutex_.Lock();
  }
}

void Scheduler::NoteLaunches(DeviceState& device, int more) {
  Activity& activity = activity_[&device];
  const Clock::time_point now = Clock::now();
  if (activity.launches > 0 && device.state == State::kServing) {
    device.busy_nanoseconds += std::chrono::nanoseconds(now - activity.counted_until).count();
  }
  activity = {activity.launches + more, now};
}

void Scheduler::OnFailure(FailureListener listener) {
  const absl::MutexLock lock(&mutex_);
  on_failure_ = std::move(listener);
}

void Scheduler::Promote(DeviceState& device, State state, uint64_t failures) {
  const absl::MutexLock lock(&mutex_);
  if (device.failures == failures) device.state = state;
  WakeOne();
}

void Scheduler::SetAside(DeviceState& device, const absl::Status& cause) {
  std::vector<Job*> ended;
  {
    const absl::MutexLock lock(&mutex_);
    SetAside(device, cause, ended);
  }
  End(ended);
}

void Scheduler::SetAside(DeviceState& device, const absl::Status& cause, std::vector<Job*>& ended) {
  if (device.state.exchange(State::kSetAside) == State::kSetAside) return;
  ++device.failures;
  if (on_failure_) on_failure_(device, cause);
  policy_.RemoveIf([&](Job& job) {
    if (!devices_.Able(job.needs).empty()) return false;
    if (job.needs.device != nullptr) job.RemoveFrom(*job.needs.device);
    job.status = FailureOf(device, cause);
    ended.push_back(&job);
    return true;
  });
  WakeOne();
}

bool Scheduler::HasLaunches(const DeviceState& device) {
  const absl::MutexLock lock(&mutex_);
  return activity_[&device].launches > 0;
}

void Scheduler::GiveUpHungLaunches(int max_ticks) {
  const absl::Status cause = absl::UnavailableError("a launch hangs");
  std::vector<Job*> ended;
  {
    const absl::MutexLock lock(&mutex_);
    for (Dispatcher& dispatcher : dispatchers_) {
      if (dispatcher.jobs.empty() || ++dispatcher.ticks <= max_ticks) continue;
      dispatcher.access.Revoke();
      ++dispatcher.device->hung_launches;
      Report(dispatcher.jobs, *dispatcher.device, Clock::now(), cause);
      ended.insert(ended.end(), dispatcher.jobs.begin(), dispatcher.jobs.end());
      dispatcher.jobs.clear();
      SetAside(*dispatcher.device, cause, ended);
    }
  }
  End(ended);
}

}  // namespace gpuagg::engine
