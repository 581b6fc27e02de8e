#include "server/scheduler/launch_policy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "server/base/limits.h"
#include "server/scheduler/launch_budget.h"
#include "tests/server/scheduler/fake_device.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kMicrosecond = 1000;
constexpr uint64_t kMillisecond = 1'000'000;

struct Wish {
  uint64_t nanoseconds = kMicrosecond;
  int client = 0;  // 0 for a share of its own
  bool is_morsel = false;
  int slot = kAnySlot;
  uint32_t requests = 1;
  size_t output_bytes = 0;
};

constexpr Wish kLight;
constexpr Wish kHeavy{.nanoseconds = kMillisecond};
constexpr Wish kMorsel{.nanoseconds = kMillisecond, .is_morsel = true};

class LaunchPolicyTest : public ::testing::Test {
 protected:
  void Start(int slots) {
    std::vector<std::unique_ptr<Device>> devices;
    devices.push_back(std::make_unique<FakeDevice>(
        DeviceInfo{.kind = "cpu", .compute_units = 2, .slots = slots, .arena_bytes = 16 * kMiB}));
    policy_.emplace(devices_.emplace(std::move(devices), true), true);
    device().state = DeviceState::State::kServing;
  }

  DeviceState& device() { return devices_.value().all()[0]; }
  LaunchPolicy& policy() { return policy_.value(); }

  // Jobs are named 0, 1, 2 and so on.
  void Add(const Wish& wish) {
    Job& job = jobs_.emplace_back();
    job.block.Write<uint64_t>(job.block.Reserve(1), jobs_.size() - 1);
    job.block.ReserveOutput(wish.output_bytes / kWordBytes);
    job.cost = LaunchBudget(device().info).total() * wish.nanoseconds / (5 * kMillisecond);
    job.client = wish.client == 0 ? nullptr : &clients_.at(wish.client);
    job.is_morsel = wish.is_morsel;
    job.slot = wish.slot;
    job.requests = wish.requests;
    job.submitted = Clock::time_point(std::chrono::nanoseconds(now_));
    wishes_.push_back(wish);
    policy().Add(job);
  }

  // Starts the slot's next launch, if it has one.
  Names Launch(size_t slot) {
    const bool has_launch = policy().HasLaunchFor(slot);
    std::vector<Job*> jobs;
    policy().StartLaunch(slot, jobs);
    EXPECT_EQ(has_launch, !jobs.empty());
    Names names;
    for (const Job* job : jobs) names.push_back(job->block.words()[0]);
    return names;
  }

  // Ends the slot's launch, and starts its next.
  Names Next(size_t slot = 0) {
    policy().EndLaunch(slot);
    return Launch(slot);
  }

  struct Served {
    uint64_t jobs = 0;
    uint64_t nanoseconds = 0;
    uint64_t longest_wait = 0;  // from a job's submission to its end, or to the end of the run
  };

  // Runs for a second on a device that takes its kernels in order, with three kernels to a launch
  // of light jobs. Each caller sends its next job soon after the last has ended.
  std::vector<Served> Simulate(const std::vector<Wish>& callers) {
    struct Kernel {
      size_t slot;
      Names jobs;
      int later_kernels;
    };
    std::mt19937_64 random(17);
    std::vector<Served> served(callers.size());
    std::vector<std::optional<uint64_t>> next_send(callers.size(), 0);
    std::vector<uint64_t> last_sent(callers.size());
    std::vector<size_t> caller_of_job;
    std::deque<Kernel> kernels;
    std::optional<uint64_t> kernel_end;
    for (; now_ < 1000 * kMillisecond; now_ += 10 * kMicrosecond) {
      if (kernel_end && now_ >= *kernel_end) {
        kernel_end.reset();
        Kernel ended = kernels.front();
        kernels.pop_front();
        if (ended.later_kernels-- > 0) {
          kernels.push_back(ended);
        } else {
          policy().EndLaunch(ended.slot);
          for (const uint64_t job : ended.jobs) {
            const size_t caller = caller_of_job[job];
            ++served[caller].jobs;
            served[caller].nanoseconds += wishes_[job].nanoseconds;
            next_send[caller] = now_ + random() % (200 * kMicrosecond);
          }
        }
      }
      for (size_t caller = 0; caller < callers.size(); ++caller) {
        uint64_t& longest = served[caller].longest_wait;
        if (!next_send[caller]) longest = std::max(longest, now_ - last_sent[caller]);
        if (!next_send[caller] || now_ < *next_send[caller]) continue;
        next_send[caller].reset();
        last_sent[caller] = now_;
        caller_of_job.push_back(caller);
        Add(callers[caller]);
      }
      for (size_t slot = 0; slot < static_cast<size_t>(device().info.slots); ++slot) {
        if (std::ranges::count(kernels, slot, &Kernel::slot) > 0) continue;
        const Names jobs = Launch(slot);
        if (jobs.empty()) continue;
        kernels.push_back({slot, jobs, wishes_[jobs[0]].nanoseconds == kMicrosecond ? 2 : 0});
      }
      if (!kernel_end && !kernels.empty()) {
        kernel_end = now_ + 20 * kMicrosecond;
        for (const uint64_t job : kernels.front().jobs) *kernel_end += wishes_[job].nanoseconds;
      }
    }
    return served;
  }

  uint64_t now_ = 0;

 private:
  std::array<char, 8> clients_{};
  std::deque<Job> jobs_;
  std::vector<Wish> wishes_;
  std::optional<DeviceSet> devices_;
  std::optional<LaunchPolicy> policy_;
};

TEST_F(LaunchPolicyTest, LightJobsGoFirstAndInALaunchOfTheirOwn) {
  Start(1);
  Add(kHeavy);
  Add(kLight);
  Add({.nanoseconds = 200 * kMicrosecond});                   // one request that is not cheap
  Add({.nanoseconds = 200 * kMicrosecond, .requests = 100});  // many that are
  Add({.output_bytes = 2 * kMiB});
  EXPECT_EQ(Launch(0), (Names{1, 3}));
  EXPECT_EQ(Next(), (Names{4, 2, 0}));
}

TEST_F(LaunchPolicyTest, LightAndHeavyLaunchesTakeTurns) {
  Start(1);
  Add(kHeavy);
  Add(kHeavy);
  Add(kLight);
  EXPECT_EQ(Launch(0), Names{2});
  Add(kLight);
  EXPECT_EQ(Next(), Names{0});
  EXPECT_EQ(Next(), Names{3});
  EXPECT_EQ(Next(), Names{1});
}

TEST_F(LaunchPolicyTest, ALaunchTakesAllTheJobsThatFitItsTime) {
  Start(1);
  for (int i = 0; i < 20; ++i) Add({.nanoseconds = 100 * kMicrosecond});
  Add({.nanoseconds = 100 * kMillisecond});
  EXPECT_EQ(Launch(0).size(), 15);
  EXPECT_EQ(Next().size(), 5);
  EXPECT_EQ(Next(), Names{20});
}

TEST_F(LaunchPolicyTest, AClientGainsNothingBySendingManyJobs) {
  Start(1);
  for (int i = 0; i < 4; ++i) Add({.nanoseconds = kMillisecond, .client = 1});
  EXPECT_EQ(Launch(0), Names{0});
  for (int i = 0; i < 2; ++i) Add({.nanoseconds = kMillisecond, .client = 2});
  for (const uint64_t job : {1, 4, 2, 5, 3}) EXPECT_EQ(Next(), Names{job});
}

TEST_F(LaunchPolicyTest, OnlyShortHeavyLaunchesTakeMoreThanTwoSlots) {
  Start(4);
  for (int i = 0; i < 3; ++i) Add(kHeavy);
  EXPECT_EQ(Launch(0), Names{0});
  EXPECT_EQ(Launch(1), Names{1});
  EXPECT_EQ(Launch(2), Names{});
  EXPECT_EQ(Next(0), Names{2});

  for (const size_t slot : {0, 1}) policy().EndLaunch(slot);
  for (size_t slot = 0; slot < 4; ++slot) {
    Add({.nanoseconds = 100 * kMicrosecond});
    EXPECT_EQ(Launch(slot), Names{3 + slot});
  }
}

TEST_F(LaunchPolicyTest, AContendedDeviceKeepsASlotForLightJobs) {
  Start(4);
  for (size_t slot = 0; slot < 3; ++slot) {
    Add({.nanoseconds = 100 * kMicrosecond});
    EXPECT_EQ(Launch(slot), Names{slot});
  }
  Add(kLight);
  EXPECT_EQ(Launch(3), Names{3});
  Add({.nanoseconds = 100 * kMicrosecond});
  EXPECT_EQ(Next(3), Names{});
}

TEST_F(LaunchPolicyTest, ContentionStartsWhenALightRequestMeetsHeavyWorkAndPasses) {
  Start(2);
  Add(kLight);
  Add(kMorsel);
  Add({.is_morsel = true});
  EXPECT_FALSE(device().is_contended);
  Add(kLight);
  EXPECT_TRUE(device().is_contended);
  now_ += std::chrono::nanoseconds(LaunchPolicy::kContentionTime).count();
  Add(kMorsel);
  EXPECT_FALSE(device().is_contended);
}

TEST_F(LaunchPolicyTest, ALightLaunchWaitsForOnlyOneLongMorsel) {
  Start(4);
  for (int i = 0; i < 2; ++i) Add(kMorsel);
  EXPECT_EQ(Launch(0), Names{0});
  Add(kLight);
  EXPECT_EQ(Launch(1), Names{2});
  EXPECT_EQ(Launch(2), Names{});
  EXPECT_EQ(Next(0), Names{});
  // A light launch that starts now does not hold the morsel back further.
  Add(kLight);
  EXPECT_EQ(Launch(2), Names{3});
  EXPECT_EQ(Next(1), Names{1});
}

TEST_F(LaunchPolicyTest, RoomForAHeavyLaunchGoesToTheSlotOfTheFirstJob) {
  Start(4);
  for (int i = 0; i < 2; ++i) Add(kHeavy);
  Add({.nanoseconds = kMillisecond, .slot = 3});
  Add(kHeavy);
  EXPECT_EQ(Launch(0), Names{0});
  EXPECT_EQ(Launch(1), Names{1});
  EXPECT_EQ(Next(0), Names{});
  EXPECT_EQ(Launch(3), Names{2});
}

class SlotsTest : public LaunchPolicyTest, public ::testing::WithParamInterface<int> {};

TEST_P(SlotsTest, ALightRequestWaitsLittleBesideScansWhichKeepMostOfTheDevice) {
  Start(GetParam());
  std::vector<Wish> callers = {kLight};
  for (int i = 0; i < 8; ++i) {
    callers.push_back({.nanoseconds = kMillisecond, .is_morsel = true, .slot = i % GetParam()});
  }
  const std::vector<Served> served = Simulate(callers);
  EXPECT_LT(served[0].longest_wait, 2500 * kMicrosecond);
  for (size_t scan = 1; scan < served.size(); ++scan) EXPECT_GT(served[scan].jobs, 105);
}

TEST_P(SlotsTest, NoJobStarves) {
  Start(GetParam());
  std::vector<Wish> callers = {{.nanoseconds = 10 * kMillisecond, .slot = GetParam() - 1},
                               {.nanoseconds = kMillisecond, .is_morsel = true, .slot = 0},
                               kMorsel};
  callers.insert(callers.end(), 30, kLight);
  callers.insert(callers.end(), 30, {.nanoseconds = 100 * kMicrosecond, .client = 1});
  callers.insert(callers.end(), 4, {.nanoseconds = kMillisecond, .client = 2});
  for (const Served& caller : Simulate(callers)) EXPECT_LT(caller.longest_wait, 100 * kMillisecond);
}

TEST_P(SlotsTest, ClientsGetEqualTimeWhateverTheSizeAndNumberOfTheirJobs) {
  Start(GetParam());
  std::vector<Wish> callers(6, {.nanoseconds = 3 * kMillisecond, .client = 1});
  callers.insert(callers.end(), 60, {.nanoseconds = 300 * kMicrosecond, .client = 2});
  const std::vector<Served> served = Simulate(callers);
  uint64_t first = 0;
  for (size_t caller = 0; caller < 6; ++caller) first += served[caller].nanoseconds;
  EXPECT_NEAR(first, 500 * kMillisecond, 50 * kMillisecond);
}

INSTANTIATE_TEST_SUITE_P(LaunchPolicy, SlotsTest, ::testing::Values(1, 2, 4));

}  // namespace
}  // namespace gpuagg::engine
