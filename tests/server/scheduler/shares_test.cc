#include "server/exec/shares.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <random>
#include <utility>
#include <vector>

namespace gpuagg::engine {
namespace {

constexpr uint32_t kChunkRows = 1001;

class IdleDevice final : public Device {
 public:
  explicit IdleDevice(DeviceInfo info) : info_(std::move(info)) {}

  const DeviceInfo& info() const override { return info_; }
  KernelCounts kernel_counts() const override { return {}; }
  absl::Status Open() override { return absl::OkStatus(); }
  absl::StatusOr<uint64_t> Run(const Launch&, RevocableAccess&) override { return 0; }
  absl::Status WritePool(int, size_t, absl::string_view, RevocableAccess&) override { return {}; }
  absl::StatusOr<DeviceCosts> Measure() const override { return DeviceCosts(); }

 private:
  DeviceInfo info_;
};

struct Kind {
  double speed = 1;
  int pool = kNoPool;
  bool has_fp64 = true;
  bool is_fallback = false;
};

class Shares : public ::testing::Test {
 protected:
  void Start(const std::vector<Kind>& kinds, const std::vector<int>& pool_of_each_chunk) {
    std::vector<std::unique_ptr<Device>> devices;
    devices.reserve(kinds.size());
    for (const Kind& kind : kinds) {
      devices.push_back(std::make_unique<IdleDevice>(DeviceInfo{.has_fp64 = kind.has_fp64,
                                                                .is_fallback = kind.is_fallback,
                                                                .min_segment_rows = 100,
                                                                .pool = {.number = kind.pool}}));
    }
    devices_.emplace(std::move(devices), true);
    for (size_t i = 0; i < kinds.size(); ++i) {
      device(i).speed = kinds[i].speed;
      device(i).state = DeviceState::State::kServing;
    }
    chunks_.clear();
    for (const int pool : pool_of_each_chunk) {
      chunks_.push_back({chunks_.size() * kChunkRows, kChunkRows, {}, pool});
    }
  }

  DeviceState& device(size_t index) { return devices_.value().all()[index]; }

  std::vector<Share> Split(std::vector<RowRange> rows, Needs needs = {}) {
    if (rows.empty()) rows = {{0, chunks_.size() * kChunkRows}};
    return SplitRows(devices_.value(), {.chunks = chunks_}, rows, needs).value();
  }

  // Of each device, in hundreds.
  std::vector<uint64_t> Counts(const std::vector<Share>& shares) {
    std::vector<uint64_t> counts(devices_.value().all().size());
    for (size_t i = 0; i < counts.size(); ++i) {
      for (const Share& share : shares) {
        for (const RowRange& rows : share.rows)
          counts[i] += &share.device() == &device(i) ? rows.count : 0;
      }
      counts[i] = (counts[i] + 50) / 100;
    }
    return counts;
  }

 private:
  std::optional<DeviceSet> devices_;
  std::vector<SourceChunk> chunks_;
};

using Hundreds = std::vector<uint64_t>;

TEST_F(Shares, FollowSpeedAndLeaveOutADeviceTooSlowToHelp) {
  Start({{.speed = 3}, {.speed = 0.5}, {.speed = 1}}, {kNoPool, kNoPool, kNoPool, kNoPool});
  EXPECT_EQ(Counts(Split({})), (Hundreds{30, 0, 10}));
}

TEST_F(Shares, OfFewRowsGoToTheDeviceThatIsFreeFirst) {
  Start({{}, {}}, {kNoPool});
  device(0).outstanding_work = 1;
  EXPECT_EQ(Counts(Split({{0, 199}})), (Hundreds{0, 2}));
}

TEST_F(Shares, ReadAPoolWhereItIsUnlessItsDeviceHasFailed) {
  Start({{.speed = 100, .pool = 0}, {.pool = 1}}, {0, 1, 1, kNoPool});
  EXPECT_EQ(Counts(Split({})), (Hundreds{20, 20}));
  device(0).state = DeviceState::State::kSetAside;
  const std::vector<Share> shares = Split({});
  EXPECT_EQ(Counts(shares), (Hundreds{0, 40}));
  EXPECT_EQ(shares[0].needs.pool, 1);
}

TEST_F(Shares, GoToAFallbackOnlyForWhatNoOtherCanDo) {
  Start({{.pool = 0, .has_fp64 = false}, {.speed = 9, .is_fallback = true}}, {0, kNoPool});
  EXPECT_EQ(Counts(Split({})), (Hundreds{20, 0}));
  EXPECT_EQ(Counts(Split({}, {.fp64 = true})), (Hundreds{0, 20}));
}

TEST_F(Shares, ConvergeOnTheSpeedsThatScansShow) {
  Start({{}, {}}, {kNoPool, kNoPool, kNoPool});
  for (int scan = 0; scan < 50; ++scan) {
    std::vector<Share> shares = Split({});
    const auto run = [&](size_t index) {
      for (const RowRange& rows : shares[index].rows) {
        shares[index].execution.kernel_nanoseconds += rows.count * (index == 0 ? 1000 : 2000);
      }
      return absl::OkStatus();
    };
    ASSERT_TRUE(RunShares(shares, run).ok());
  }
  EXPECT_EQ(Counts(Split({})), (Hundreds{20, 10}));
}

TEST_F(Shares, HoldEachRowOnceAndRunOnFromTileToTile) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const auto any_pool = [&] { return static_cast<int>(random() % 3) - 1; };
    std::vector<Kind> kinds(1 + random() % 4);
    for (Kind& kind : kinds) kind = {1.0 + static_cast<double>(random() % 50) / 10, any_pool()};
    std::vector<int> pools(6);
    std::ranges::generate(pools, any_pool);
    Start(kinds, pools);
    const uint64_t first = random() % kChunkRows;
    const std::vector<RowRange> wanted = {{first, 2 * kChunkRows - first},
                                          {3 * kChunkRows, 1 + random() % (3 * kChunkRows)}};
    std::vector<int> times(pools.size() * kChunkRows);
    for (const RowRange& rows : wanted) std::fill_n(&times[rows.first], rows.count, -1);
    for (const Share& share : Split(wanted)) {
      for (const RowRange& rows : share.rows) {
        ASSERT_GT(rows.count, 0);
        ASSERT_TRUE(&rows == share.rows.data() || rows.first % kChunkRows % 8 == 0);
        for (uint64_t row = rows.first; row < rows.end(); ++row) ++times[row];
      }
    }
    ASSERT_EQ(std::ranges::count(times, 0), times.size());
  }
}

}  // namespace
}  // namespace gpuagg::engine
