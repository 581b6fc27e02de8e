#include "server/scheduler/scheduler.h"

#include <gtest/gtest.h>

#include <deque>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "server/base/status.h"
#include "server/scheduler/watchdog.h"
#include "tests/server/scheduler/fake_device.h"

namespace gpuagg::engine {
namespace {

struct Wish {
  size_t input_bytes = 64;
  size_t output_bytes = 0;
  uint64_t nanoseconds = 0;
  bool is_morsel = false;
  int slot = kAnySlot;
  bool needs_fp64 = false;
  uint64_t rows = 0;
  std::optional<Needs> needs;
};

class SchedulerTest : public ::testing::Test {
 protected:
  FakeDevice& AddDevice(int slots, bool has_fp64 = true) {
    unstarted_.push_back(std::make_unique<FakeDevice>(slots, has_fp64));
    return *devices_.emplace_back(static_cast<FakeDevice*>(unstarted_.back().get()));
  }

  void Start(bool coalesce = true) {
    scheduler_.emplace(std::move(unstarted_), SchedulerOptions{.coalesces = coalesce});
    for (DeviceState& device : scheduler_->devices().all()) Admit(device);
  }

  Scheduler& scheduler() { return scheduler_.value(); }
  DeviceState& StateOf(size_t index) { return scheduler().devices().all()[index]; }
  void Admit(DeviceState& device) {
    scheduler().Promote(device, DeviceState::State::kServing, device.failures);
  }
  void AwaitDone(size_t jobs) {
    while (done_ < jobs) std::this_thread::yield();
  }

  // One slot, which runs job 0.
  FakeDevice& StartBusy(bool coalesce = true) {
    FakeDevice& device = AddDevice(coalesce ? 1 : 3);
    Start(coalesce);
    Submit();
    EXPECT_EQ(device.Running(), Names{0});
    return device;
  }

  // Jobs are named 0, 1, 2 and so on.
  Job& Submit(const Wish& wish = {}) {
    Job& job = jobs_.emplace_back();
    job.block.Write<uint64_t>(job.block.Reserve(wish.input_bytes / kWordBytes), jobs_.size() - 1);
    job.block.ReserveOutput(wish.output_bytes / kWordBytes);
    job.requests = 2;
    job.cost_nanoseconds = wish.nanoseconds;
    job.is_morsel = wish.is_morsel;
    job.slot = wish.slot;
    job.needs = wish.needs.value_or(Needs{.fp64 = wish.needs_fp64});
    job.rows = wish.rows;
    job.on_done = [this] { ++done_; };
    scheduler_.value().Submit(job);
    return job;
  }

  // After this the jobs may be read.
  void Stop() {
    for (FakeDevice* device : std::exchange(devices_, {})) device->Free();
    scheduler_.reset();
    EXPECT_EQ(done_, jobs_.size());
  }
  void TearDown() override { Stop(); }

  std::deque<Job> jobs_;
  std::atomic<size_t> done_ = 0;

 private:
  std::vector<std::unique_ptr<Device>> unstarted_;
  std::vector<FakeDevice*> devices_;
  std::optional<Scheduler> scheduler_;
};

TEST_F(SchedulerTest, ALoneJobLeavesAtOnceAndThoseThatWaitLeaveTogether) {
  FakeDevice& device = StartBusy();
  for (int i = 0; i < 3; ++i) Submit();
  device.End();
  EXPECT_EQ(device.End(), (Names{1, 2, 3}));
  Stop();
  EXPECT_EQ(jobs_[0].execution.requests_in_launch, 2);
  EXPECT_EQ(jobs_[3].execution.requests_in_launch, 6);
  EXPECT_EQ(jobs_[3].execution.kernel_nanoseconds, kKernelNanoseconds);
}

TEST_F(SchedulerTest, WithoutCoalescingEachJobHasItsOwnLaunch) {
  FakeDevice& device = StartBusy(/*coalesce=*/false);
  Submit();
  Submit();
  for (const uint64_t job : {0, 1, 2}) EXPECT_EQ(device.End(), Names{job});
}

TEST_F(SchedulerTest, ALaunchFillsEachArenaAndNoMore) {
  FakeDevice& device = StartBusy();
  for (int i = 0; i < 2; ++i) Submit({.input_bytes = kArenaBytes / 2});
  for (int i = 0; i < 2; ++i) Submit({.output_bytes = kArenaBytes / 2});
  Submit({.output_bytes = kWordBytes});
  Submit();
  device.End();
  EXPECT_EQ(device.End(), (Names{1, 2}));
  EXPECT_EQ(device.End(), (Names{3, 4, 6}));
  EXPECT_EQ(device.End(), Names{5});
}

TEST_F(SchedulerTest, AnOversizedJobIsRefusedWithoutALaunch) {
  StartBusy();
  EXPECT_TRUE(absl::IsResourceExhausted(Submit({.input_bytes = kArenaBytes / 2 + 8}).status));
  EXPECT_TRUE(absl::IsResourceExhausted(Submit({.output_bytes = kArenaBytes / 2 + 8}).status));
  EXPECT_EQ(done_, 2);
}

TEST_F(SchedulerTest, AJobThatIsHeldBackLeavesWhenAnotherSlotsLaunchEnds) {
  constexpr uint64_t kLong = LaunchPolicy::kLaunchNanoseconds;
  FakeDevice& device = AddDevice(3);
  Start();
  for (const int slot : {0, 1}) {
    Submit({.nanoseconds = kLong, .slot = slot});
    device.Running(slot);
  }
  Submit({.nanoseconds = kLong, .slot = 2});
  Submit();
  EXPECT_EQ(device.End(2), Names{3});
  device.End(0);
  EXPECT_EQ(device.End(2), Names{2});
}

TEST_F(SchedulerTest, ALackOfHostMemoryFailsALaunchAndNotItsDevice) {
  FakeDevice& device = StartBusy();
  Submit();
  device.End(0, OutOfMemory());
  EXPECT_EQ(device.End(), Names{1});
  EXPECT_EQ(StateOf(0).failures, 0);
  Stop();
  EXPECT_EQ(jobs_[0].status, OutOfMemory());
}

TEST_F(SchedulerTest, AJobWaitsForItsOwnSlotWhileOthersUseTheFreeOne) {
  FakeDevice& device = AddDevice(2);
  Start();
  Submit({.slot = 1});
  EXPECT_EQ(device.Running(1), Names{0});
  Submit({.slot = 1});
  Submit();
  EXPECT_EQ(device.End(0), Names{2});
  device.End(1);
  EXPECT_EQ(device.End(1), Names{1});
}

TEST_F(SchedulerTest, FloatArithmeticWaitsForADeviceThatHasIt) {
  FakeDevice& without = AddDevice(1, /*has_fp64=*/false);
  FakeDevice& with = AddDevice(1);
  Start();
  Submit({.needs_fp64 = true});
  EXPECT_EQ(with.Running(), Names{0});
  Submit({.needs_fp64 = true});
  Submit();
  EXPECT_EQ(without.End(), Names{2});
  with.End();
  EXPECT_EQ(with.End(), Names{1});
}

TEST_F(SchedulerTest, FloatArithmeticIsRefusedIfNoDeviceHasIt) {
  AddDevice(1, /*has_fp64=*/false);
  Start();
  EXPECT_TRUE(absl::IsUnimplemented(Submit({.needs_fp64 = true}).status));
}

TEST_F(SchedulerTest, ASlowDeviceTakesOnlyWhatItWouldFinishFirst) {
  FakeDevice& slow = AddDevice(1);
  FakeDevice& fast = AddDevice(1);
  Start();
  StateOf(1).speed = 10;
  Submit({.rows = 10'000'000});
  EXPECT_EQ(fast.Running(), Names{0});
  Submit({.rows = 1'000'000});
  Submit({.rows = 50});
  EXPECT_EQ(slow.End(), Names{2});
  fast.End();
  EXPECT_EQ(fast.End(), Names{1});
}

TEST_F(SchedulerTest, AFailedDeviceLeavesWaitingJobsToTheOther) {
  FakeDevice& first = AddDevice(1);
  FakeDevice& second = AddDevice(1);
  Start();
  StateOf(0).speed = 100;
  const Needs on_first = Needs().PinnedTo(StateOf(0));
  Submit();
  first.Running();
  Submit();
  Submit({.needs = on_first});
  first.End(0, absl::InternalError("it is lost"));
  EXPECT_EQ(second.End(), Names{1});
  AwaitDone(3);
  EXPECT_TRUE(jobs_[1].status.ok());
  for (const size_t job : {0, 2})
    EXPECT_EQ(jobs_[job].status, absl::UnavailableError(": it is lost"));
  EXPECT_TRUE(scheduler().devices().is_healthy());
  EXPECT_EQ(StateOf(0).outstanding_work, 0);

  // Whatever such a job had left on the device is gone.
  Admit(StateOf(0));
  EXPECT_TRUE(absl::IsUnavailable(Submit({.needs = on_first}).status));
  Submit();
  EXPECT_EQ(first.End(), Names{4});
}

TEST_F(SchedulerTest, AHungLaunchEndsItsJobsOnceAndThoseBehindIt) {
  FakeDevice& device = StartBusy();
  Submit();
  scheduler().GiveUpHungLaunches(/*max_ticks=*/1);
  EXPECT_EQ(done_, 0);
  scheduler().GiveUpHungLaunches(/*max_ticks=*/1);
  Submit();
  ASSERT_EQ(done_, 3);
  for (const Job& job : jobs_) EXPECT_TRUE(absl::IsUnavailable(job.status));
  EXPECT_EQ(StateOf(0).hung_launches, 1);
  EXPECT_FALSE(scheduler().devices().is_healthy());

  device.End();
  while (scheduler().HasLaunches(StateOf(0))) std::this_thread::yield();
  Admit(StateOf(0));
  EXPECT_TRUE(scheduler().devices().is_healthy());
}

TEST_F(SchedulerTest, ADeviceThatNeverOpensDoesNotKeepTheOtherFromStarting) {
  FakeDevice& stuck = AddDevice(1);
  AddDevice(1).Free();
  Start();
  for (const size_t index : {0, 1}) scheduler().SetAside(StateOf(index), absl::AbortedError(""));
  Watchdog watchdog(scheduler(), [](DeviceState&) { return absl::OkStatus(); },
                    {.hang_time = absl::Milliseconds(1)});
  EXPECT_TRUE(watchdog.AwaitStart().ok());
  EXPECT_EQ(StateOf(0).state, DeviceState::State::kSetAside);
  stuck.Free();
  while (StateOf(0).state != DeviceState::State::kServing) std::this_thread::yield();
}

// Dispatchers fall idle between the bursts. A lost wake-up would hang.
TEST_F(SchedulerTest, EveryJobRunsOnceWhateverSlotItWants) {
  AddDevice(3).Free();
  Start();
  for (int i = 0; i < 3000; ++i) {
    Submit({.output_bytes = i % 3 * kArenaBytes / 4,
            .nanoseconds = i % 5 * LaunchPolicy::kLaunchNanoseconds / 4,
            .is_morsel = i % 11 < 6,
            .slot = i % 4 == 3 ? kAnySlot : i % 4});
    while (i % 7 == 0 && done_ < jobs_.size()) std::this_thread::yield();
  }
  Stop();
  for (const Job& job : jobs_) ASSERT_EQ(job.execution.launches, 1);
}

}  // namespace
}  // namespace gpuagg::engine
