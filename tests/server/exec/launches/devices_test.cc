// Several devices, their pools, and faults injected at the OpenCL API.

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <fstream>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/device/opencl/opencl.h"
#include "tests/server/exec/launches/local_server.h"
#include "tests/server/exec/launches/opencl_shim.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

using engine::DeviceState;
using engine::kKiB;
using engine::kMiB;
using engine::MemoryMode;
using Outcome = absl::StatusOr<Result>;

// Too many for a small call, and enough for two devices to share half of them.
constexpr size_t kRows = 66'000;
constexpr char kByKey[] = "SELECT k, count(*), sum(v) FROM t GROUP BY k ORDER BY k";
// Its keys are too far apart for a shared scan, so it leases a table.
constexpr char kByWideKey[] = "SELECT k * 100000, count(*), sum(v) FROM t GROUP BY 1 ORDER BY 1";

class Devices : public LocalServerTest {
 protected:
  enum class DeviceSet : uint8_t { kOne, kHalves, kTwo };

  Devices() {
    for (size_t row = 0; row < kRows; ++row) {
      keys_.push_back(static_cast<int32_t>(1000 + row * row % 37));
      values_.push_back(static_cast<int32_t>(row * 7919 % 1'000'003));
    }
  }

  // Only GiveUp() ends a launch, and a device comes back as soon as the shim lets it.
  absl::Status Start(DeviceSet devices, MemoryMode memory, size_t pool_bytes = 4 * kMiB,
                     size_t chunk_rows = 40'000, absl::Duration retry_time = {}) {
    return Serve({.selection = "cpu",
                  .sub_devices = devices == DeviceSet::kHalves ? 2U : 1U,
                  .memory = memory,
                  .specializing = engine::Specializing::kNever,
                  .arena_bytes = kMiB,
                  .slots = 1,
                  .group_buffer_bytes = kMiB,
                  .pool_bytes = pool_bytes},
                 devices == DeviceSet::kOne ? 1 : 2, {chunk_rows, {absl::Hours(1), retry_time}});
  }

  std::deque<DeviceState>& Members() { return Engine().scheduler.devices().all(); }
  size_t Serving() {
    return std::ranges::count(Members(), DeviceState::State::kServing,
                              [](const DeviceState& member) { return member.state.load(); });
  }
  void GiveUp() { Engine().scheduler.GiveUpHungLaunches(/*max_ticks=*/0); }
  bool HasLaunches() {
    return std::ranges::any_of(Members(), [&](const DeviceState& member) {
      return Engine().scheduler.HasLaunches(member);
    });
  }
  // Whatever a busy machine has taught them, they will share the next scan evenly.
  void AwaitAll() {
    Await([&] { return Serving() == Members().size() && client_.CheckHealth().ok(); });
    for (DeviceState& member : Members()) member.speed = 1;
  }

  std::vector<ColumnView> Columns(size_t first = 0, size_t count = kRows) const {
    return {ColumnView::Int4("k", {&keys_[first], count}),
            ColumnView::Int4("v", {&values_[first], count})};
  }
  Lines ByKey(size_t rows = kRows, int64_t factor = 1) const {
    std::map<int64_t, std::pair<int64_t, int64_t>> groups;
    for (size_t row = 0; row < rows; ++row) {
      auto& [count, sum] = groups[keys_[row] * factor];
      ++count;
      sum += values_[row];
    }
    Lines lines;
    for (const auto& [key, of] : groups)
      lines.push_back(absl::StrCat(key, "|", of.first, "|", of.second));
    return lines;
  }

  // These are the kinds of work. Each expects right answers, unless `may_be_refused_`.

  void SmallCall() { Expect(client_.AggregateUnary({kByKey, Columns(0, 50)}), ByKey(50)); }

  void ManyRequests() {
    std::array<int, 40> answers = {};
    for (size_t i = 0; i < answers.size(); ++i) {
      client_.Submit({kByKey, Columns(0, 1 + i)}, [&, i](const Outcome& outcome) {
        Expect(outcome, ByKey(1 + i));
        ++answers[i];
      });
    }
    client_.Wait();
    EXPECT_EQ(std::ranges::count(answers, 1), answers.size());
  }

  void SharedScan() {
    const Outcome both = client_.Aggregate({.sql = kByKey, .calls = Calls{.count = 2}});
    for (const size_t call : {0, 1}) Expect(both.ok() ? both->call(call) : both, by_key());
  }

  void LeasedTable() {
    static const Lines expected = ByKey(kRows, 100'000);
    Expect(client_.Aggregate({kByWideKey}), expected);
  }

  void Stream() {
    Scan scan =
        client_.StartScan({.sql = kByKey, .schema = {{"k", TypeId::kInt4}, {"v", TypeId::kInt4}}});
    scan.Write(Columns(0, 100)).IgnoreError();
    scan.Write(Columns(100, kRows - 100)).IgnoreError();
    Expect(scan.Finish(), by_key());
  }

  // No row may be lost, repeated or out of order.
  void Selection() {
    Lines expected;
    for (size_t row = 0; row < kRows; ++row) {
      if (keys_[row] == 1004) expected.push_back(absl::StrCat(values_[row]));
    }
    Expect(client_.Aggregate({"SELECT v FROM t WHERE k = 1004", Columns()}), expected);
  }

  // Each time in another order, so that a write that is lost leaves other bytes.
  void PutTable() {
    const size_t middle = 1 + ++puts_ * 31 % (kRows - 1);
    Put put =
        client_.StartPut({"t", PutMode::kReplace, {{"k", TypeId::kInt4}, {"v", TypeId::kInt4}}});
    put.Write(Columns(middle, kRows - middle)).IgnoreError();
    put.Write(Columns(0, middle)).IgnoreError();
    EXPECT_TRUE(put.Commit().ok());
  }

  using Work = void (Devices::*)();
  static constexpr Work kSmallCall = &Devices::SmallCall;
  static constexpr Work kManyRequests = &Devices::ManyRequests;
  static constexpr Work kSharedScan = &Devices::SharedScan;
  static constexpr Work kLeasedTable = &Devices::LeasedTable;
  static constexpr Work kStream = &Devices::Stream;
  static constexpr Work kSelection = &Devices::Selection;
  static constexpr Work kPut = &Devices::PutTable;

  // Does the work with a fault at each position in turn, and `inspect`s the server while the device
  // is out. Returns the calls that were struck.
  std::set<std::string> Sweep(Fault::Kind kind, Work work, const std::function<void()>& inspect,
                              int step = 1) {
    std::set<std::string> victims;
    for (int position = 0; !HasFailure(); position += step) {
      AwaitTableInPool();
      const Fault fault(kind, position);
      std::atomic<bool> is_done = false;
      std::thread worker([&] {
        (this->*work)();
        is_done = true;
      });
      if (kind == Fault::Kind::kHang) {
        Await([&] { return is_done || !fault.victim().empty(); });
        GiveUp();
      }
      worker.join();
      if (fault.victim().empty()) break;
      victims.insert(fault.victim());
      // A launch does not wait for its last command; the next one does.
      for (DeviceState& member : Members()) {
        if (Serving() < Members().size() || kind == Fault::Kind::kHang) break;
        member.speed = 1e6;
        SmallCall();
        member.speed = 1;
      }
      Await([&] { return Serving() < Members().size(); });
      inspect();
      EXPECT_FALSE(HasFailure()) << "with a fault at " << position << ", in " << fault.victim();
    }
    AwaitAll();
    Await([&] { return Engine().queue.held() == 0 && !HasLaunches(); });
    for (const DeviceState& member : Members()) EXPECT_EQ(member.outstanding_work, 0);
    return victims;
  }

  void AwaitTableInPool() {
    AwaitAll();
    Await([&] { return client_.ListTables().value().at(0).device_row_count == kRows; });
  }
  void ExpectTableInPool() {
    AwaitTableInPool();
    EXPECT_TRUE(Gives(client_.Aggregate({kByKey}), by_key()));
  }

  Client client_ = Connect();
  bool may_be_refused_ = false;

 private:
  const Lines& by_key() const {
    static const Lines lines = ByKey();
    return lines;
  }
  void Expect(const Outcome& outcome, const Lines& expected) const {
    if (may_be_refused_ && absl::IsUnavailable(outcome.status())) return;
    EXPECT_TRUE(Gives(outcome, expected));
  }

  std::vector<int32_t> keys_;
  std::vector<int32_t> values_;
  size_t puts_ = 0;
};

class InMode : public Devices, public ::testing::WithParamInterface<MemoryMode> {
 protected:
  void StartWithTable(DeviceSet devices) {
    ASSERT_EQ(Start(devices, GetParam()), absl::OkStatus());
    PutTable();
  }
};

TEST_P(InMode, TheOtherDeviceAnswersWhereverAnErrorStrikes) {
  ASSERT_NO_FATAL_FAILURE(StartWithTable(DeviceSet::kHalves));
  std::set<std::string> victims;
  for (const Work work : {kSmallCall, kManyRequests, kSharedScan, kLeasedTable, kStream}) {
    victims.merge(
        Sweep(Fault::Kind::kError, work, [&] { EXPECT_TRUE(client_.CheckHealth().ok()); }));
  }
  victims.merge(Sweep(
      Fault::Kind::kError, kSelection, [] {}, 3));
  victims.merge(Sweep(Fault::Kind::kError, kPut, [&] { SharedScan(); }));
  ExpectTableInPool();

  std::set<std::string> calls = {"clWaitForEvents", "clGetEventProfilingInfo"};
  std::vector<std::string> enqueues = {"NDRangeKernel", "WriteBuffer"};
  if (GetParam() != MemoryMode::kMapped) calls.insert("clFinish");
  if (GetParam() == MemoryMode::kMapped)
    enqueues.insert(enqueues.end(), {"MapBuffer", "UnmapMemObject"});
  if (GetParam() == MemoryMode::kStaged) enqueues.emplace_back("ReadBuffer");
  for (const std::string& name : enqueues)
    calls.insert({"clEnqueue" + name, "clEnqueue" + name + " later"});
  EXPECT_EQ(victims, calls);
}

// Each recovery makes a new context, and builds the kernel again.
TEST_P(InMode, TheOnlyDeviceIsUnavailableAfterAnErrorAndComesBackWithItsTables) {
  ASSERT_NO_FATAL_FAILURE(StartWithTable(DeviceSet::kOne));
  may_be_refused_ = true;
  const auto expect_refusals = [&] {
    EXPECT_TRUE(absl::IsUnavailable(client_.Aggregate({kByKey}).status()));
    EXPECT_TRUE(absl::IsUnavailable(client_.Aggregate({kByKey, Columns(0, 9)}).status()));
    EXPECT_FALSE(client_.CheckHealth().ok());
    const ServerStatus::Device device = client_.GetStatus().value().devices.at(0);
    EXPECT_EQ(device.state, ServerStatus::DeviceState::kSetAside);
    EXPECT_TRUE(absl::StrContains(device.last_failure, "failed with OpenCL error"));
  };
  for (const Work work : {kManyRequests, kSharedScan, kLeasedTable, kStream, kPut}) {
    EXPECT_FALSE(Sweep(Fault::Kind::kError, work, expect_refusals, /*step=*/23).empty());
    ExpectTableInPool();
  }
}

class Strings : public Devices {
 protected:
  static constexpr char kSql[] = "SELECT count(*) FROM pages WHERE s LIKE '%/7%'";

  // Of each hundred pages, eleven match.
  void PutHundred(int number) {
    Column pages("s", TypeId::kText);
    for (int page = 0; page < 100; ++page) pages.AppendText(absl::StrCat(number, "/", page));
    Store(client_, "pages", {pages}, number == 0 ? PutMode::kReplace : PutMode::kAppend);
  }
};

TEST_F(Strings, ComeBackWithTheirDevice) {
  ASSERT_EQ(Start(DeviceSet::kOne, MemoryMode::kStaged), absl::OkStatus());
  PutHundred(0);
  PutHundred(1);
  {
    may_be_refused_ = true;
    const Fault fault(Fault::Kind::kError, /*position=*/0);
    SmallCall();
    Await([&] { return Serving() == 0; });
  }
  AwaitAll();
  EXPECT_TRUE(MatchesInKernel(client_, {kSql}));
  EXPECT_TRUE(Gives(client_.Aggregate({kSql}), {"22"}));
  PutHundred(2);
  EXPECT_TRUE(MatchesInKernel(client_, {kSql}));
  EXPECT_TRUE(Gives(client_.Aggregate({kSql}), {"33"}));
}

TEST_F(Strings, HaveLookUpTablesThatComeBackToo) {
  ASSERT_EQ(Start(DeviceSet::kOne, MemoryMode::kStaged), absl::OkStatus());
  Column pages("s", TypeId::kText);
  for (int page = 0; page < 100'000; ++page) pages.AppendText(absl::StrCat("/", page));
  Store(client_, "pages", {pages});
  const Request request{"SELECT count(*) FROM pages WHERE s ~ '7$'"};
  EXPECT_TRUE(Gives(client_.Aggregate(request), {"10000"}));
  {
    may_be_refused_ = true;
    const Fault fault(Fault::Kind::kError, /*position=*/0);
    SmallCall();
    Await([&] { return Serving() == 0; });
  }
  AwaitAll();
  EXPECT_TRUE(Gives(client_.Aggregate(request), {"10000"}));
}

TEST_F(Strings, AreMatchedByTheHostIfADeviceHasAnotherPool) {
  ASSERT_EQ(Start(DeviceSet::kTwo, MemoryMode::kStaged), absl::OkStatus());
  PutHundred(0);
  EXPECT_FALSE(MatchesInKernel(client_, {kSql}));
  EXPECT_TRUE(Gives(client_.Aggregate({kSql}), {"11"}));
}

TEST_F(Devices, AShortageNamesItsCause) {
  ASSERT_EQ(Start(DeviceSet::kOne, MemoryMode::kStaged), absl::OkStatus());
  may_be_refused_ = true;
  for (const auto& [error, cause] :
       {std::pair(CL_MEM_OBJECT_ALLOCATION_FAILURE, ": the device lacks the memory; lower --pool"),
        std::pair(CL_OUT_OF_HOST_MEMORY, ": the host or the device lacks the memory; lower --pool"),
        std::pair(CL_OUT_OF_RESOURCES, ": the device lacks memory or other resources")}) {
    AwaitAll();
    const Fault fault(Fault::Kind::kError, /*position=*/0, error);
    SmallCall();
    Await([&] { return Serving() == 0; });
    const std::string failure = client_.GetStatus().value().devices.at(0).last_failure;
    EXPECT_TRUE(absl::StrContains(failure, absl::StrCat("OpenCL error ", error, cause))) << failure;
  }
}

TEST_P(InMode, WorkIsRerunWhereverALaunchHangs) {
  ASSERT_NO_FATAL_FAILURE(StartWithTable(DeviceSet::kHalves));
  const auto expect_hung = [&] {
    EXPECT_FALSE(client_.CheckHealth().ok());
    const ServerStatus status = client_.GetStatus().value();
    EXPECT_GE(std::ranges::count(status.devices, ServerStatus::DeviceState::kHung,
                                 &ServerStatus::Device::state),
              1);
  };
  EXPECT_FALSE(Sweep(Fault::Kind::kHang, kSmallCall, [&] {
                 expect_hung();
                 // The pool is in use, and waiting for it would hang the other half too.
                 PutTable();
                 SharedScan();
               }).empty());
  EXPECT_FALSE(Sweep(Fault::Kind::kHang, kPut, expect_hung).empty());
  // The other half's launch may be under way, and be given up too.
  may_be_refused_ = true;
  for (const Work work : {kSharedScan, kStream}) Sweep(Fault::Kind::kHang, work, expect_hung, 3);
  ExpectTableInPool();
}

size_t ResidentBytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

TEST_P(InMode, ATableIsInMemoryOnceUnlessItIsStaged) {
  constexpr size_t kParts = 128;
  ASSERT_EQ(Start(DeviceSet::kOne, GetParam(), 256 * kMiB, 1 << 20), absl::OkStatus());
  const std::vector<int64_t> part(kMiB / sizeof(int64_t), int64_t{1} << 35);
  const size_t before = ResidentBytes();
  const auto copies = [&] {
    return (ResidentBytes() + kParts * kMiB / 2 - before) / (kParts * kMiB);
  };

  Put put = client_.StartPut({"t", PutMode::kCreate, {{"x", TypeId::kInt8}}});
  for (size_t i = 0; i < kParts; ++i) ASSERT_TRUE(put.Write({ColumnView::Int8("x", part)}).ok());
  ASSERT_EQ(put.Commit().value().device_row_count, kParts * part.size());
  EXPECT_TRUE(Gives(client_.Aggregate({"SELECT sum(x) FROM t"}),
                    {std::to_string(kParts * part.size() * part[0])}));
  EXPECT_EQ(copies(), GetParam() == MemoryMode::kStaged ? 2 : 1);
}

TEST_P(InMode, ATableSpreadsOverTwoPoolsOutlivesEitherDeviceAndMovesToTheFaster) {
  // A pool holds seven of its eleven chunks.
  constexpr size_t kChunkRows = 6000;
  ASSERT_EQ(Start(DeviceSet::kTwo, GetParam(), 256 * kKiB, kChunkRows), absl::OkStatus());
  const auto chunks_by_pool = [&](const char* table) {
    std::map<int, int> counts;
    const auto version = Engine().tables.Resolve(table).value();
    for (const auto& chunk : version->source().chunks) ++counts[chunk.pool];
    return counts;
  };
  PutTable();
  const int faster = Engine().tables.Resolve("t").value()->source().chunks[0].pool;
  EXPECT_EQ(chunks_by_pool("t"), (std::map<int, int>{{faster, 7}, {1 - faster, 4}}));
  SharedScan();
  for (const DeviceState& member : Members()) EXPECT_GT(member.work, 0);
  EXPECT_FALSE(Sweep(
                   Fault::Kind::kError, kLeasedTable, [&] { SharedScan(); }, 23)
                   .empty());
  ExpectTableInPool();

  Store(client_, "u", Columns(0, 2 * kChunkRows));
  EXPECT_EQ(chunks_by_pool("u"), (std::map<int, int>{{1 - faster, 2}}));
  ASSERT_TRUE(client_.DropTable("t").ok());
  Await([&] { return chunks_by_pool("u")[faster] == 2; });
  EXPECT_TRUE(Gives(client_.Aggregate({"SELECT k, count(*), sum(v) FROM u GROUP BY k ORDER BY k"}),
                    ByKey(2 * kChunkRows)));
}

INSTANTIATE_TEST_SUITE_P(, InMode, EachMemoryMode(), NameOfMode);

// A key of 0 would send the kernel far outside its table.
TEST_F(Devices, AHungLaunchThatGoesOnStillFindsTheTableThatWasDropped) {
  ASSERT_EQ(Start(DeviceSet::kOne, MemoryMode::kSvm), absl::OkStatus());
  PutTable();
  {
    const Fault fault(Fault::Kind::kHang, 0);
    client_.Submit({kByKey}, [](const Outcome& outcome) {
      EXPECT_TRUE(absl::IsUnavailable(outcome.status()));
    });
    Await([&] { return fault.victim() == "clEnqueueNDRangeKernel"; });
    GiveUp();
    client_.Wait();
    ASSERT_TRUE(client_.DropTable("t").ok());
    Await([&] { return Engine().tables.pool_bytes() == 0; });
  }
  AwaitAll();
  SmallCall();
}

TEST_F(Devices, APoolWriteThatIsGivenUpWhileItWaitsNeverLands) {
  ASSERT_EQ(Start(DeviceSet::kHalves, MemoryMode::kStaged), absl::OkStatus());
  AwaitAll();
  may_be_refused_ = true;
  {
    const Fault fault(Fault::Kind::kHang, 1);
    std::jthread asking([&] { SmallCall(); });
    Await([&] { return fault.victim() == "clEnqueueNDRangeKernel"; });
    std::jthread putting([&] { PutTable(); });
    for (const DeviceState& member : Members())
      Await([&] { return Engine().scheduler.HasLaunches(member); });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // for it to reach the wait
    GiveUp();
    asking.join();
    putting.join();
    TakeOpenClCalls();
    fault.Resume();
    Await([&] { return !HasLaunches(); });
    EXPECT_EQ(TakeOpenClCalls().written_bytes, 0);
  }
  ExpectTableInPool();
}

TEST_F(Devices, OneThatAnswersWronglyIsKeptOutUntilItStops) {
  {
    const WrongSums wrong;
    ASSERT_EQ(
        Start(DeviceSet::kHalves, MemoryMode::kStaged, 4 * kMiB, kRows, absl::Milliseconds(20)),
        absl::OkStatus());
    PutTable();
    for (const Work work : {kManyRequests, kSharedScan, kLeasedTable}) (this->*work)();
    EXPECT_EQ(Serving(), 1);
    const ServerStatus status = client_.GetStatus().value();
    for (const ServerStatus::Device& device : status.devices) {
      EXPECT_EQ(absl::StrContains(device.last_failure, "wrongly"), device.work == 0);
    }
  }
  ExpectTableInPool();
}

TEST_F(Devices, AServerWhoseOnlyOneAnswersWronglyDoesNotStart) {
  const WrongSums wrong;
  EXPECT_EQ(Start(DeviceSet::kOne, MemoryMode::kStaged, 0, kRows, absl::Hours(1)),
            absl::UnavailableError("no device is fit to serve"));
}

}  // namespace
}  // namespace gpuagg::test
