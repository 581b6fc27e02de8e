#include "server/scheduler/scheduler.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "server/scheduler/spin.h"

namespace gpuagg::engine {
namespace {

// About one round trip of a client that waits for each answer.
constexpr std::chrono::microseconds kIdleSpin{400};

}  // namespace

Scheduler::Scheduler(std::vector<std::unique_ptr<Device>> devices, bool coalesce)
    : devices_(std::move(devices)),
      coalesce_(coalesce),
      max_block_bytes_(std::numeric_limits<size_t>::max()),
      counters_(devices_.size()) {
  for (size_t device = 0; device < devices_.size(); ++device) {
    const DeviceInfo& info = devices_[device]->info();
    max_block_bytes_ = std::min(max_block_bytes_, info.arena_bytes / 2);

    for (int slot = 0; slot < (coalesce ? info.slots : 1); ++slot) {
      Dispatcher& dispatcher = dispatchers_.emplace_back();
      dispatcher.id = group_buffers_.AddSlot(info);
      dispatcher.device = device;
      dispatcher.device_slot = slot;
    }
  }
  for (Dispatcher& dispatcher : dispatchers_) {
    dispatcher.thread = std::thread([this, &dispatcher] { Dispatch(dispatcher); });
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
  if (!CanMeet(job.needs)) {
    job.status = absl::UnimplementedError(
        "float arithmetic on each row needs a device with cl_khr_fp64, and none in use has it");
  } else if (std::max(job.block.input_bytes(), job.block.output_bytes()) > max_block_bytes_) {
    job.status = absl::ResourceExhaustedError(
        "the query's code, constants and states do not fit an arena; raise --arena-bytes");
  }
  if (!job.status.ok()) return job.on_done();

  const absl::MutexLock lock(&mutex_);
  waiting_.push_back(&job);
  WakeFor(job);
}

bool Scheduler::CanMeet(Needs needs) const { return needs.AreMetBy(WidestDevice(needs)); }

const DeviceInfo& Scheduler::WidestDevice(Needs needs) const {
  const auto rank = [&](const std::unique_ptr<Device>& device) {
    return std::pair(needs.AreMetBy(device->info()), device->info().parallel_segments);
  };
  return (*std::ranges::max_element(devices_, {}, rank))->info();
}

bool Scheduler::CanRun(const Dispatcher& dispatcher, const Job& job) const {
  if (job.slot != kAnySlot) return job.slot == dispatcher.id;
  return job.needs.AreMetBy(devices_[dispatcher.device]->info());
}

void Scheduler::WakeFor(const Job& job) {
  const auto able = std::find_if(idle_.rbegin(), idle_.rend(),
                                 [&](const Dispatcher* idle) { return CanRun(*idle, job); });
  if (able == idle_.rend()) return;
  (*able)->is_woken = true;
  (*able)->wake.Signal();
  idle_.erase(std::next(able).base());
}

// Jobs leave in order, but that small ones pass costly ones which the launch has no time for.
void Scheduler::TakeJobs(const Dispatcher& dispatcher, std::vector<Job*>& jobs) {
  const size_t arena_bytes = devices_[dispatcher.device]->info().arena_bytes;
  size_t input_bytes = 0;
  size_t output_bytes = 0;
  uint64_t cost = 0;
  auto kept = waiting_.begin();
  auto next = waiting_.begin();
  for (; next != waiting_.end() && (coalesce_ || jobs.empty()); ++next) {
    Job& job = **next;
    const bool fits = input_bytes + job.block.input_bytes() <= arena_bytes &&
                      output_bytes + job.block.output_bytes() <= arena_bytes &&
                      (job.cost_nanoseconds == 0 || cost < kLaunchBudgetNanoseconds);
    if (!CanRun(dispatcher, job) || !fits) {
      *kept++ = &job;
      continue;
    }
    jobs.push_back(&job);
    input_bytes += job.block.input_bytes();
    output_bytes += job.block.output_bytes();
    cost += job.cost_nanoseconds;
  }
  waiting_.erase(kept, next);
}

bool Scheduler::WaitForJobs(Dispatcher& dispatcher, std::vector<Job*>& jobs) {
  const absl::MutexLock lock(&mutex_);
  while (true) {
    TakeJobs(dispatcher, jobs);
    if (!jobs.empty()) break;
    if (is_stopping_) return false;
    dispatcher.is_woken = false;
    idle_.push_back(&dispatcher);
    mutex_.Unlock();
    SpinUntil(kIdleSpin, [&] { return dispatcher.is_woken.load(); });
    mutex_.Lock();
    while (!dispatcher.is_woken && !is_stopping_) dispatcher.wake.Wait(&mutex_);
  }
  // This dispatcher may have been woken for a job that it has left behind.
  for (auto job = waiting_.begin(); job != waiting_.end() && !idle_.empty(); ++job) WakeFor(**job);
  return true;
}

void Scheduler::Dispatch(Dispatcher& dispatcher) {
  Device& device = *devices_[dispatcher.device];
  std::vector<Job*> jobs;
  std::vector<Block*> blocks;
  for (; WaitForJobs(dispatcher, jobs); jobs.clear(), blocks.clear()) {
    const Clock::time_point start = Clock::now();
    Execution execution{.device = &device.info(), .launches = 1};
    for (Job* job : jobs) {
      blocks.push_back(&job->block);
      execution.requests_in_launch += job->requests;
    }
    const absl::StatusOr<uint64_t> nanoseconds = device.Run(dispatcher.device_slot, blocks);
    execution.kernel_nanoseconds = nanoseconds.value_or(0);
    ++counters_[dispatcher.device].launches;
    counters_[dispatcher.device].kernel_nanoseconds += execution.kernel_nanoseconds;
    for (Job* job : jobs) {
      job->status = nanoseconds.status();
      job->execution = execution;
      job->execution.queue_nanoseconds = std::chrono::nanoseconds(start - job->submitted).count();
      job->on_done();
    }
  }
}

}  // namespace gpuagg::engine
