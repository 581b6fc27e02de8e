#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/notification.h"
#include "server/base/byte_budget.h"
#include "server/base/limits.h"
#include "server/base/range_allocator.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/base/worker_pool.h"
#include "server/base/working_memory.h"
#include "server/scheduler/group_buffers.h"

namespace gpuagg::engine {
namespace {

TEST(ByteBudget, AdmitsUpToItsLimit) {
  ByteBudget budget(100);
  EXPECT_TRUE(budget.TryTake(60));
  EXPECT_FALSE(budget.TryTake(41));
  EXPECT_TRUE(budget.TryTake(40));
  EXPECT_FALSE(budget.TryTake(1));
  budget.Give(60);
  EXPECT_EQ(budget.held(), 40);
}

TEST(ByteBudget, AdmitsAnythingWhenEmpty) {
  ByteBudget budget(100);
  budget.Take(1000);
  EXPECT_FALSE(budget.TryTake(1));
  budget.Give(1000);
  EXPECT_TRUE(budget.TryTake(1000));
}

TEST(ByteBudget, LetsNobodyPassOneWhoWaits) {
  ByteBudget budget(100);
  budget.Take(60);
  std::thread waiter([&] { budget.Take(50); });
  while (budget.TryTake(0)) std::this_thread::yield();
  EXPECT_FALSE(budget.TryTake(1));
  EXPECT_EQ(budget.held(), 60);
  budget.Give(10);
  waiter.join();
  EXPECT_EQ(budget.held(), 100);
}

TEST(WorkingMemory, LargeClaimsLeaveRoomForSmallOnes) {
  WorkingMemory memory(100 * kMiB);
  Claim first(&memory);
  Claim second(&memory);
  Claim small(&memory);
  EXPECT_FALSE(first.CoverGroups(101 * kMiB));
  EXPECT_FALSE(IsBusy(first.Refusal()));
  EXPECT_TRUE(first.CoverGroups(30 * kMiB) && first.CoverResult(20 * kMiB));
  EXPECT_FALSE(second.CoverResult(50 * kMiB));
  EXPECT_TRUE(IsBusy(second.Refusal()));
  EXPECT_TRUE(second.CoverResult(44 * kMiB));
  EXPECT_TRUE(small.CoverGroups(5 * kMiB));
  EXPECT_EQ(memory.held(), 99 * kMiB);
  first.ReleaseGroups();
  EXPECT_EQ(memory.held(), 69 * kMiB);
}

TEST(WorkingMemory, NeverRefusesTheFirstStep) {
  WorkingMemory memory(1);
  Claim claim(&memory);
  EXPECT_TRUE(claim.CoverGroups(Claim::kStepBytes));
  EXPECT_FALSE(claim.CoverGroups(Claim::kStepBytes + 1));
  EXPECT_EQ(memory.held(), 0);
}

TEST(WorkerPool, UrgentWorkPassesAFullPool) {
  std::vector<int> order;
  std::promise<void> urgent_is_done;
  {
    WorkerPool pool(1);
    EXPECT_TRUE(pool.Run([&] {
                      urgent_is_done.get_future().wait();
                      order.push_back(2);
                    })
                    .ok());
    EXPECT_TRUE(pool.Run([&] { order.push_back(3); }).ok());
    EXPECT_TRUE(pool.Run(
                        [&] {
                          order.push_back(1);
                          urgent_is_done.set_value();
                        },
                        /*is_urgent=*/true)
                    .ok());
  }
  EXPECT_EQ(order, std::vector({1, 2, 3}));
}

// The model is a character for each unit.
TEST(Threads, CallsThatWorkAtOnceLeaveCoresFree) {
  EXPECT_EQ(MaxThreadsPerCall(/*cores=*/2), 2);
  EXPECT_EQ(MaxThreadsPerCall(/*cores=*/16), 8);
  absl::Notification is_checked;
  RunInParallel(8, [&](size_t part) {
    if (part > 0) return is_checked.WaitForNotification();
    EXPECT_EQ(MaxThreadsPerCall(/*cores=*/2), 1);
    EXPECT_EQ(MaxThreadsPerCall(/*cores=*/16), 4);
    EXPECT_EQ(MaxThreadsPerCall(/*cores=*/64), 8);
    is_checked.Notify();
  });
  EXPECT_EQ(MaxThreadsPerCall(/*cores=*/16), 8);
}

TEST(RangeAllocator, GivesTheFirstFitAndJoinsNeighbours) {
  constexpr size_t kSize = 200;
  RangeAllocator allocator(kSize);
  std::string model(kSize, '.');
  std::vector<std::pair<size_t, size_t>> taken;
  std::mt19937 random(1);
  for (int step = 0; step < 5000; ++step) {
    if (!taken.empty() && random() % 5 < 2) {
      std::swap(taken[random() % taken.size()], taken.back());
      const auto [offset, size] = taken.back();
      taken.pop_back();
      allocator.Give(offset, size);
      model.replace(offset, size, size, '.');
    } else {
      const size_t size = 1 + random() % 40;
      const size_t fit = model.find(std::string(size, '.'));
      ASSERT_EQ(allocator.Take(size).value_or(std::string::npos), fit) << model;
      if (fit == std::string::npos) continue;
      model.replace(fit, size, size, '#');
      taken.emplace_back(fit, size);
    }
    ASSERT_EQ(allocator.free_size(), std::ranges::count(model, '.'));
  }
  for (const auto& [offset, size] : taken) allocator.Give(offset, size);
  EXPECT_EQ(allocator.Take(kSize), 0);
}

TEST(GroupBuffers, SpreadsLeasesOverSlotsAndThenWaitsForRoom) {
  DeviceInfo device;
  device.group_buffer_bytes = 100 * kWordBytes;
  GroupBuffers buffers(device, 2);
  auto first = buffers.Lease(30);
  auto second = buffers.Lease(30);
  EXPECT_NE(first->slot, second->slot);

  const int freed_slot = second->slot;
  std::atomic<bool> is_freed = false;
  std::thread waiter([&] {
    EXPECT_EQ(buffers.Lease(100)->slot, freed_slot);
    EXPECT_TRUE(is_freed);
  });
  is_freed = true;
  second.reset();
  waiter.join();
}

TEST(GroupBuffers, ASmallLeasePassesALargeOneAndLeavesItASlotToWaitFor) {
  DeviceInfo device;
  device.group_buffer_bytes = 6400 * kWordBytes;
  GroupBuffers buffers(device, 2);
  auto lesser = buffers.Lease(3200);
  const auto greater = buffers.Lease(4800);
  std::thread large([&] { EXPECT_NE(buffers.Lease(6400)->slot, greater->slot); });
  while (buffers.waiting() == 0) std::this_thread::yield();

  const auto small = buffers.Lease(64);
  EXPECT_EQ(small->slot, greater->slot);
  lesser.reset();
  large.join();
}

TEST(GroupBuffers, AnInterruptedRequestStopsWaitingAndTheNextTakesItsTurn) {
  DeviceInfo device;
  device.group_buffer_bytes = 6400 * kWordBytes;
  GroupBuffers buffers(device, 1);
  const auto held = buffers.Lease(3200);
  std::atomic<bool> is_cancelled = false;
  std::thread cancelled([&] {
    const RequestScope::Interruption interruption = [&] {
      return is_cancelled ? absl::CancelledError() : absl::OkStatus();
    };
    const RequestScope scope(&interruption, nullptr);
    EXPECT_EQ(buffers.Lease(6400), nullptr);
    EXPECT_TRUE(absl::IsCancelled(RequestScope::status()));
  });
  while (buffers.waiting() < 1) std::this_thread::yield();
  std::thread next([&] { EXPECT_NE(buffers.Lease(3200), nullptr); });
  while (buffers.waiting() < 2) std::this_thread::yield();

  is_cancelled = true;
  cancelled.join();
  next.join();
  EXPECT_EQ(buffers.waiting(), 0);
}

}  // namespace
}  // namespace gpuagg::engine
