// The pool and the group buffers grow as tables are put.

#include <gtest/gtest.h>

#include <atomic>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/server/exec/launches/local_server.h"
#include "tests/server/exec/launches/opencl_shim.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

using engine::DeviceState;
using engine::kMiB;
using engine::MemoryMode;
using engine::Specializing;

// A part is one chunk, of a mebibyte.
constexpr int64_t kPartRows = kMiB / sizeof(int64_t);
constexpr int64_t kBase = int64_t{1} << 35;

class Growth : public LocalServerTest, public ::testing::WithParamInterface<MemoryMode> {
 protected:
  absl::Status Start(size_t sub_devices = 1, Specializing specializing = Specializing::kNever) {
    return Serve({.selection = "cpu",
                  .sub_devices = sub_devices,
                  .memory = GetParam(),
                  .specializing = specializing,
                  .arena_bytes = kMiB,
                  .pool_bytes = 256 * kMiB,
                  .host_bytes = 4 * engine::kGiB},
                 sub_devices, {kPartRows, {absl::Hours(1), absl::ZeroDuration()}});
  }

  // Extends the table's x, which counts up from kBase. Returns how many parts are on the device.
  uint64_t Append(const std::string& table, int64_t first_part, int64_t parts) {
    std::vector<int64_t> values(parts * kPartRows);
    std::iota(values.begin(), values.end(), kBase + first_part * kPartRows);
    const PutMode mode = first_part == 0 ? PutMode::kReplace : PutMode::kAppend;
    return Store(client_, table, {ColumnView::Int8("x", values)}, mode).device_row_count /
           kPartRows;
  }

  void ExpectSum(const std::string& table, int64_t parts) {
    const int64_t rows = parts * kPartRows;
    EXPECT_TRUE(Gives(client_.Aggregate({"SELECT sum(x) FROM " + table}),
                      {absl::StrCat(rows * kBase + rows * (rows - 1) / 2)}));
  }

  DeviceState& First() { return Engine().scheduler.devices().all().front(); }

  Client client_ = Connect();
};

TEST_P(Growth, PutsDoubleThePoolAndQueriesMakeNothing) {
  TakeOpenClCalls();
  ASSERT_EQ(Start(), absl::OkStatus());
  const size_t group_bytes = First().group_buffers.max_table_words() * sizeof(uint64_t);
  // Two slots' group buffers, scratch buffers and arenas, and the pool.
  const size_t slot_bytes = group_bytes + First().info.scratch_bytes + 5 * kMiB;
  EXPECT_LT(TakeOpenClCalls().allocated_bytes, 2 * slot_bytes + 17 * kMiB);

  uint64_t allocations = 0;
  for (int64_t parts = 0; parts < 72; parts += 4) {
    EXPECT_EQ(Append("t", parts, 4), parts + 4);
    allocations += TakeOpenClCalls().allocations;
    ExpectSum("t", parts + 4);
    const OpenClCalls query = TakeOpenClCalls();
    EXPECT_EQ(query.allocations + query.arguments, 0);
  }
  // To 32, 64 and 128 MiB. A CPU's own group buffers start at their full size.
  const bool grows_groups = GetParam() == MemoryMode::kStaged;
  EXPECT_EQ(allocations, grows_groups ? 3 + 2 : 3);
  EXPECT_EQ(First().group_buffers.max_table_words() * sizeof(uint64_t),
            group_bytes * (grows_groups ? 8 : 1));

  // This group table needs more than the buffer's first size.
  EXPECT_TRUE(
      Gives(client_.Aggregate(
                {"SELECT x % 3000000 AS k, count(*) FROM t GROUP BY 1 ORDER BY 2, 1 LIMIT 1"}),
            {"0|3"}));
}

TEST_P(Growth, QueriesOnEveryPartOfADeviceGoOnMeanwhile) {
  ASSERT_EQ(Start(/*sub_devices=*/2), absl::OkStatus());
  Append("u", 0, 2);
  std::jthread asking([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      ExpectSum("u", 2);
      // Its leased table lasts over several launches.
      EXPECT_TRUE(Gives(client_.Aggregate({"SELECT count(DISTINCT x) FROM u"}),
                        {absl::StrCat(2 * kPartRows)}));
    }
  });
  for (int64_t parts = 0; parts < 40; parts += 8) EXPECT_EQ(Append("t", parts, 8), parts + 8);
  for (DeviceState& member : Engine().scheduler.devices().all()) {
    member.speed = 1e6;
    ExpectSum("t", 40);
    member.speed = 1;
  }
}

TEST_P(Growth, AShortageLeavesRowsOnTheHostUntilALaterPut) {
  ASSERT_EQ(Start(), absl::OkStatus());
  int64_t parts = 0;
  for (const bool is_lazy : {false, true}) {
    const MemoryShortage shortage(33 * kMiB, is_lazy);
    TakeOpenClCalls();
    EXPECT_EQ(Append("t", parts, 36), 32);
    EXPECT_LE(TakeOpenClCalls().allocations, 6);
    ExpectSum("t", parts += 36);
  }
  EXPECT_EQ(First().failures, 0);
  EXPECT_EQ(Append("t", parts, 1), parts + 1);
  ExpectSum("t", parts + 1);
}

TEST_P(Growth, ASpecializedKernelReadsTheGrownPool) {
  ASSERT_EQ(Start(1, Specializing::kAlways), absl::OkStatus());
  Append("t", 0, 2);
  ExpectSum("t", 2);
  const uint64_t kernels = First().driver->kernel_counts().specialized;
  EXPECT_GT(kernels, 0);
  // The same table again, but beyond the end of the first buffer.
  EXPECT_EQ(Append("filler", 0, 20), 20);
  Append("u", 0, 2);
  ExpectSum("u", 2);
  EXPECT_EQ(First().driver->kernel_counts().specialized, kernels);
}

TEST_P(Growth, ADeviceComesBackWithItsGrownBuffers) {
  ASSERT_EQ(Start(), absl::OkStatus());
  EXPECT_EQ(Append("t", 0, 40), 40);
  Engine().scheduler.SetAside(First(), absl::UnavailableError("a test's failure"));
  Await([&] { return First().state == DeviceState::State::kServing; });
  ExpectSum("t", 40);
  EXPECT_TRUE(Gives(client_.Aggregate({"SELECT count(DISTINCT x) FROM t"}),
                    {absl::StrCat(40 * kPartRows)}));
}

INSTANTIATE_TEST_SUITE_P(, Growth, EachMemoryMode(), NameOfMode);

}  // namespace
}  // namespace gpuagg::test
