// Launches that are large enough to be copied on several threads, and sent while they are copied.

#include "server/device/opencl/launch_input.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <string>
#include <vector>

#include "server/base/limits.h"
#include "server/data/column.h"

namespace gpuagg::engine {
namespace {

// Its transfers are instant, so bytes that are sent before they are written never arrive.
class InstantArena final : public Arena {
 public:
  absl::Status Bind(cl::Kernel& /*kernel*/, cl_uint /*argument*/) override { return Unused(); }
  absl::StatusOr<char*> BeginWrite(size_t bytes) override {
    host_.assign(bytes, '\0');
    device_.clear();
    return host_.data();
  }
  bool is_staged() const override { return true; }
  absl::Status SendEarly(size_t end) override { return EndWrite(end); }
  absl::Status EndWrite(size_t bytes) override {
    // OpenCL refuses an empty write.
    if (bytes <= device_.size() || bytes > host_.size()) return absl::OutOfRangeError("bad write");
    device_.append(host_.data() + device_.size(), bytes - device_.size());
    return absl::OkStatus();
  }
  absl::Status EndWriteInto(const cl::Buffer& /*pool*/, size_t /*offset*/,
                            size_t /*bytes*/) override {
    return Unused();
  }
  absl::Status Clear(size_t /*offset*/, size_t /*bytes*/) override { return Unused(); }
  absl::StatusOr<const char*> BeginRead(size_t /*bytes*/) override { return Unused(); }

  const std::string& device() const { return device_; }

 private:
  static absl::Status Unused() { return absl::UnimplementedError("not for an input"); }

  std::string host_;
  std::string device_;
};

class LaunchInput : public ::testing::Test {
 protected:
  // Lays out about 10 MiB: some blocks without data, and some with parts of very different sizes.
  void LayOut(unsigned seed) {
    std::mt19937 random(seed);
    blocks_ = std::deque<Block>(1 + random() % 20);
    pointers_.clear();
    for (Block& block : blocks_) pointers_.push_back(&block);
    for (size_t bytes = 0; bytes < 10 * kMiB;) {
      const size_t size = random() % (size_t{2} << random() % 21);
      Block& block = blocks_[random() % blocks_.size() / 2 * 2];
      block.Gather(absl::string_view(source_).substr(random() % kMiB, size));
      bytes += size;
    }
    for (Block& block : blocks_) block.Write(block.Reserve(1), uint64_t{random()});
    packer_.LayOut(pointers_, [](const Block&, const Block::TaskRef&) { return 0; });
  }

  void SetUp() override {
    std::mt19937 random(1);
    for (char& byte : source_) byte = static_cast<char>(random());
  }

  std::string source_ = std::string(3 * kMiB, '\0');
  std::deque<Block> blocks_;
  std::vector<Block*> pointers_;
  Packer packer_{Tuning()};
  InstantArena arena_;
  RevocableAccess access_;
};

TEST_F(LaunchInput, ArrivesWhole) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    LayOut(seed);
    ASSERT_EQ(WriteInput(packer_, arena_, access_), absl::OkStatus());
    const absl::string_view arrived = arena_.device();
    ASSERT_EQ(arrived.size(), packer_.input_bytes());
    size_t start = Packer::kHeaderBytes;
    for (const Block& block : blocks_) {
      EXPECT_EQ(ElementAt<uint64_t>(arrived.substr(start), 0), block.words()[0]);
      start += kernels::kColumnAlignmentBytes;
      for (const auto& [bytes, offset] : block.gathered()) {
        ASSERT_TRUE(arrived.substr(start + offset, bytes.size()) == bytes) << "seed " << seed;
      }
      start += block.data_bytes();
    }
  }
}

TEST_F(LaunchInput, IsNotSentOnceTheLaunchIsGivenUp) {
  LayOut(0);
  access_.Revoke();
  EXPECT_TRUE(absl::IsUnavailable(WriteInput(packer_, arena_, access_)));
  EXPECT_EQ(arena_.device().size(), 0);
}

}  // namespace
}  // namespace gpuagg::engine
