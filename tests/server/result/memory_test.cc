#include "server/result/memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "server/base/limits.h"
#include "server/result/buffer_cache.h"

namespace gpuagg::engine::result {
namespace {

TEST(MemoryBudget, NamesTheCauseOfItsLatestRefusal) {
  WorkingMemory memory(kMiB);
  Claim claim(&memory);
  MemoryBudget budget;
  budget.Reset(8 * kMiB, &claim);
  ASSERT_FALSE(budget.Charge(4 * kMiB));
  EXPECT_EQ(budget.Refusal(), claim.Refusal());

  // A thread's share has no claim to ask.
  for (MemoryBudget refusing : {budget, budget.Share(2)}) {
    ASSERT_FALSE(refusing.Charge(9 * kMiB));
    EXPECT_EQ(refusing.Refusal().message(),
              "the query's groups need more than max_group_bytes, which is 8388608 bytes");
  }
}

TEST(Buffer, KeepsItsBytesAndZeroesNewOnesAsItBecomesMappedAndMoves) {
  MemoryBudget budget;
  budget.Reset(4 * kMiB + 1, nullptr);
  Buffer<char> buffer(budget);
  for (int pass = 0; pass < 2; ++pass) {
    for (const size_t threshold : {size_t{256}, kMiB, 2 * kMiB, 4 * kMiB}) {
      for (const size_t size : {threshold - 1, threshold, threshold + 1}) {
        const size_t before = buffer.size();
        ASSERT_TRUE(buffer.Resize(size));
        const std::string expected = std::string(before, 'x') + std::string(size - before, '\0');
        ASSERT_TRUE(std::equal(expected.begin(), expected.end(), buffer.data())) << size;
        std::fill_n(buffer.data(), size, 'x');
      }
    }
    EXPECT_FALSE(buffer.Resize(buffer.size() + 1));
    buffer.Truncate(0);
  }
}

TEST(Buffer, ClearGivesBackAllButSmallMemory) {
  MemoryBudget budget;
  budget.Reset(kGiB, nullptr);
  Buffer<char> buffer(budget);
  for (const size_t size : {64 * kKiB - 1, 64 * kKiB, 64 * kKiB + 1, 4 * kMiB}) {
    ASSERT_TRUE(buffer.Resize(size));
    buffer.Clear();
    EXPECT_EQ(buffer.data() == nullptr, size > 64 * kKiB) << size;
  }
}

TEST(BufferCache, GiveTheBestFitAndForgetTheOldestPastTheirBound) {
  BufferCache<std::vector<char>> spares(100);
  for (const size_t bytes : {35, 20, 40, 101, 30}) spares.Give(std::vector<char>(bytes));
  const auto take = [&](size_t bytes, bool keeps_growing) {
    return spares.Take(bytes, keeps_growing).value_or(std::vector<char>()).size();
  };
  EXPECT_EQ(take(41, false), 0);
  EXPECT_EQ(take(21, false), 30);
  EXPECT_EQ(take(1, true), 40);
  EXPECT_EQ(take(1, true), 20);
  EXPECT_EQ(take(1, true), 0);
}

TEST(BufferCache, ARecycledStringShowsNothingOfItsPast) {
  std::string first(kMiB, 'x');
  Recycle(first);
  EXPECT_EQ(first, "");
  std::string second = "kept";
  Reserve(second, kMiB);
  EXPECT_EQ(second, "kept");
  EXPECT_GE(second.capacity(), kMiB);
}

TEST(Arena, AllocationsOfAnySizeStayApartAndAreRefunded) {
  const std::vector<size_t> sizes = {1, 511, 512, 513, 4095, 4096, 4097};
  MemoryBudget budget;
  budget.Reset(size_t{10} * 13825 * sizeof(uint64_t), nullptr);
  Arena arena(budget);
  for (int pass = 0; pass < 2; ++pass) {
    std::vector<std::span<uint64_t>> taken;
    for (size_t i = 0; i < 10 * sizes.size(); ++i) {
      const size_t size = sizes[i % sizes.size()];
      uint64_t* words = arena.Allocate(size);
      ASSERT_NE(words, nullptr);
      std::ranges::fill(taken.emplace_back(words, size), i);
    }
    EXPECT_EQ(arena.Allocate(1), nullptr);
    for (size_t i = 0; i < taken.size(); ++i) {
      EXPECT_EQ(std::ranges::count(taken[i], i), taken[i].size());
    }
    arena.Clear();
  }
}

}  // namespace
}  // namespace gpuagg::engine::result
