#include "server/base/system_memory.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace gpuagg::engine {
namespace {

// Has the files of /proc and /sys that Linux would show, under a folder of its own.
class Cgroups : public ::testing::Test {
 protected:
  Cgroups() { EXPECT_NE(mkdtemp(root_.data()), nullptr); }
  ~Cgroups() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << "\n";
  }
  uint64_t Usable() const { return UsableMemoryBytes(root_); }

 private:
  std::string root_ = ::testing::TempDir() + "cgroups-XXXXXX";
};

TEST_F(Cgroups, V2TakesTheLowestLimitOnThePathToTheProcess) {
  const uint64_t machine = Usable();
  EXPECT_GT(machine, 512 * kMiB);
  Write("/proc/self/mountinfo", "35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw");
  Write("/proc/self/cgroup", "0::/system.slice/gpuagg.service");
  Write("/sys/fs/cgroup/system.slice/gpuagg.service/memory.max", "max");
  Write("/sys/fs/cgroup/user.slice/memory.max", "1000");
  EXPECT_EQ(Usable(), machine);
  Write("/sys/fs/cgroup/system.slice/memory.max", "300000000");
  EXPECT_EQ(Usable(), 300'000'000);
  Write("/sys/fs/cgroup/system.slice/gpuagg.service/memory.high", "200000000");
  EXPECT_EQ(Usable(), 200'000'000);
}

TEST_F(Cgroups, V2InAContainerHasItsLimitAtTheTop) {
  Write("/proc/self/mountinfo", "35 24 0:30 / /my\\040groups ro - cgroup2 cgroup rw");
  Write("/proc/self/cgroup", "0::/");
  Write("/my groups/memory.max", "400000000");
  EXPECT_EQ(Usable(), 400'000'000);
}

TEST_F(Cgroups, V1InAContainerIsMountedAtItsOwnGroup) {
  const uint64_t machine = Usable();
  Write("/proc/self/mountinfo",
        "39 36 0:35 /docker/ab /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "40 36 0:36 /docker/ab /sys/fs/cgroup/memory ro master:7 - cgroup cgroup rw,memory");
  Write("/proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/ab/job\n0::/");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(Usable(), machine);
  Write("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "300000000");
  EXPECT_EQ(Usable(), 300'000'000);
  Write("/sys/fs/cgroup/memory/memory.stat", "cache 5\nhierarchical_memory_limit 200000000");
  EXPECT_EQ(Usable(), 200'000'000);
}

TEST(DefaultLimits, FitBesideTheDevicesAndUseMostOfTheRest) {
  for (const uint64_t memory : {kGiB, 4 * kGiB, 24 * kGiB, 1024 * kGiB}) {
    for (const uint64_t devices : {uint64_t{0}, memory / 8, memory * 7 / 16}) {
      const Limits limits = DefaultLimits(memory, devices);
      const uint64_t sum =
          devices + limits.max_table_bytes + limits.max_working_bytes + limits.max_queued_bytes;
      EXPECT_LE(sum, memory - memory / 8 - 256 * kMiB) << memory << " " << devices;
      EXPECT_GT(sum, memory * 0.45) << memory << " " << devices;
      EXPECT_LT(limits.max_group_bytes, limits.max_working_bytes);
      EXPECT_LT(limits.max_result_bytes, limits.max_working_bytes);
      EXPECT_LE(limits.max_result_bytes, kGiB);
    }
  }
}

}  // namespace
}  // namespace gpuagg::engine
