// Tables with order_by: the sort of a put, and the merging of runs.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/synchronization/notification.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/storage/row_sort.h"
#include "server/storage/sorted_runs.h"
#include "tests/server/storage/store.h"

namespace gpuagg::engine::table {
namespace {

using Random = std::mt19937_64;

// In PostgreSQL's order, with NULL last. With a dictionary, text is in the order of its codes.
std::weak_ordering Compare(const Value& a, const Value& b, const Dictionary* codes = nullptr) {
  const bool a_is_null = a == Value();
  const bool b_is_null = b == Value();
  if (a_is_null || b_is_null) return a_is_null <=> b_is_null;
  if (const auto* text = std::get_if<std::string>(&a)) {
    const auto& other = std::get<std::string>(b);
    return codes != nullptr ? codes->Find(*text) <=> codes->Find(other) : *text <=> other;
  }
  if (const auto* number = std::get_if<Int128>(&a)) return *number <=> std::get<Int128>(b);
  const double x = std::get<double>(a);
  const double y = std::get<double>(b);
  return std::isnan(x) || std::isnan(y) ? std::isnan(x) <=> std::isnan(y) : (x > y) <=> (x < y);
}

struct RowOrder {
  bool operator()(const Row& a, const Row& b) const {
    for (const size_t i : columns) {
      const Dictionary* codes = source != nullptr ? source->columns[i].dictionary : nullptr;
      if (const auto order = Compare(a[i], b[i], codes); std::is_neq(order)) {
        return std::is_lt(order);
      }
    }
    return false;
  }

  std::vector<size_t> columns;
  const Source* source = nullptr;
};

Rows Sorted(Rows rows, const RowOrder& order) {
  std::stable_sort(rows.begin(), rows.end(), order);
  return rows;
}

bool AreSame(const Rows& a, const Rows& b) {
  return std::ranges::equal(a, b, [](const Row& x, const Row& y) {
    return std::ranges::equal(
        x, y, [](const Value& v, const Value& w) { return std::is_eq(Compare(v, w)); });
  });
}

size_t RunCount(const Store& store) { return RunsOf(store.Get()->contents().chunks).size(); }

template <typename Condition>
bool Eventually(const Condition& condition) {
  for (int attempt = 0; attempt < 60'000 && !condition(); ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return condition();
}

// Expects sorted runs that hold the rows of `model`, with equal ones in its order.
void ExpectRunsOf(const Store& store, const Rows& model, std::vector<size_t> order_by) {
  const VersionPointer version = store.Get();
  const RowOrder order{std::move(order_by), &version->source()};
  const Rows rows = store.Read(*version);
  auto first = rows.begin();
  for (const SortedRun& run : RunsOf(version->contents().chunks)) {
    const auto end = first + static_cast<ptrdiff_t>(run.rows);
    EXPECT_TRUE(std::is_sorted(first, end, order));
    first = end;
  }
  EXPECT_TRUE(AreSame(Sorted(rows, order), Sorted(model, order)));
}

Schema EveryType() {
  return {{"flag", {TypeId::kBool}},     {"small", {TypeId::kInt2}},
          {"big", {TypeId::kInt8}},      {"real", {TypeId::kFloat4}},
          {"double", {TypeId::kFloat8}}, {"wide", {TypeId::kNumeric, 38, 0}},
          {"text", {TypeId::kText}},     {"none", {TypeId::kDate}},
          {"serial", {TypeId::kInt4}}};
}

// Values tie often, lie at the ends of their types, and differ in their last bits alone.
Rows RowsOfEveryType(size_t count, Random& random) {
  const auto pick = [&]<typename T>(std::initializer_list<T> values) {
    return random() % 8 == 0 ? Value() : Value(values.begin()[random() % values.size()]);
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr Int128 kWidest = PowerOfTen(38) - 1;
  Rows rows;
  while (rows.size() < count) {
    const Int128 few = random() % 5;
    const Int128 any = static_cast<int64_t>(random());
    rows.push_back(
        {pick({Int128{0}, Int128{1}}), pick({few - 32768, few, Int128{32767}}),
         pick({INT64_MIN + few, INT64_MAX - few, few, any}),
         pick({std::nan(""), -kInfinity, kInfinity, 0.0, -1.5, 0.25}),
         pick(
             {std::nan(""), -std::nan(""), kInfinity, -0.0, 0.0, 5e-324, static_cast<double>(any)}),
         pick({few - kWidest, kWidest - few, few, any * 1'000'000'007}),
         pick({std::string(), std::string("é"), "a long prefix " + std::to_string(random() % 300)}),
         Value(), Int128{rows.size()}});
  }
  return rows;
}

TEST(Sort, IsStableForAnyColumns) {
  Random random(1);
  const Schema schema = EveryType();
  for (int round = 0; round < 120; ++round) {
    std::vector<size_t> order(schema.size() - 1);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    order.resize(1 + random() % order.size());
    PutHeader header{"t", PutMode::kCreate, schema};
    for (const size_t column : order) header.order_by.push_back(schema[column].name);
    const Rows rows = RowsOfEveryType(random() % (round % 4 == 0 ? 3000 : 70), random);
    Store store({.chunk_rows = round % 8 == 0 ? size_t{2048} : 50, .pool_bytes = 0});
    ASSERT_TRUE(store.Write(header, rows).ok());
    ASSERT_TRUE(AreSame(store.Read(), Sorted(rows, {order}))) << "round " << round;
    EXPECT_EQ(RunCount(store), rows.empty() ? 0 : 1);
    EXPECT_EQ(store.catalog.host_bytes(), store.Get()->host_bytes());
  }
}

// One tenant has half the rows, and the key does not fit a word.
TEST(Sort, GivesTheSameRowsOnManyThreads) {
  Random random(2);
  Rows rows;
  for (int i = 0; i < 100'000; ++i) {
    const Int128 time = static_cast<int64_t>(random() % 2 == 0 ? random() : random() % 1000);
    rows.push_back({Int128{random() % 2 * (random() % 5000)}, time, Int128{i}});
  }
  const DataType type{TypeId::kInt8};
  Store store({.chunk_rows = 30'000, .pool_bytes = 0});
  ASSERT_TRUE(
      store.Write({"t", PutMode::kCreate, {{"a", type}, {"b", type}, {"c", type}}}, rows).ok());
  HostMemory memory(kGiB);
  Contents contents = store.Get()->contents();
  const std::vector<size_t> order{0, 1};
  contents.chunks = SortRows(memory, contents.chunks, {order, 30'000, /*threads=*/5}).value();
  EXPECT_TRUE(store.Read(Version({}, contents)) == Sorted(rows, {order}));
}

PutHeader Header(PutMode mode, std::vector<std::string> order_by = {}) {
  const Schema schema{{"s", {TypeId::kText}}, {"x", {TypeId::kInt8}}, {"serial", {TypeId::kInt8}}};
  return {.table = "t", .mode = mode, .schema = schema, .order_by = std::move(order_by)};
}

PutHeader Create() { return Header(PutMode::kCreate, {"s", "x"}); }
PutHeader Append() { return Header(PutMode::kAppend); }

// Makes rows for Header(), and keeps them all.
struct Model {
  Rows Add(size_t count, size_t strings = 5) {
    Rows added;
    while (added.size() < count) {
      added.push_back({random() % 20 == 0 ? Value() : std::to_string(random() % strings),
                       Int128{random() % 100}, Int128{++serial}});
    }
    rows.insert(rows.end(), added.begin(), added.end());
    return added;
  }

  // Forgets the rows with start <= x < end, and returns the put that removes them.
  PutHeader Remove(int start, int end) {
    std::erase_if(rows, [&](const Row& row) {
      return std::get<Int128>(row[1]) >= start && std::get<Int128>(row[1]) < end;
    });
    PutHeader header = Header(PutMode::kReplaceRange);
    header.range = {"x", std::to_string(start), std::to_string(end)};
    return header;
  }

  Random random{3};
  int serial = 0;
  Rows rows;
};

TEST(Sort, RefusesABadOrAnotherOrder) {
  Store store;
  const auto refusal = [&](const PutHeader& header) {
    return store.catalog.StartPut(header).status();
  };
  EXPECT_EQ(refusal(Header(PutMode::kCreate, {"y"})),
            InvalidInput("42703", "column \"y\" of order_by does not exist"));
  EXPECT_EQ(refusal(Header(PutMode::kCreate, {"x", "s", "x"})),
            InvalidInput("42701", "column \"x\" appears twice in order_by"));
  EXPECT_EQ(refusal(Header(PutMode::kCreate, std::vector<std::string>(33, "x"))),
            InvalidInput("54011", "order_by has 33 columns, more than the limit of 32"));
  ASSERT_TRUE(store.Write(Create(), {}).ok());
  EXPECT_EQ(refusal(Header(PutMode::kAppend, {"x"})),
            InvalidInput("42P16", R"(table "t" has order_by ("s", "x"), but the put has order_by )",
                         R"(("x"); only replacing a table changes its order)"));

  auto late = store.Upload(Header(PutMode::kAppend, {"s", "x"}), {}).value();
  ASSERT_TRUE(store.Write(Header(PutMode::kReplace), {}).ok());
  EXPECT_TRUE(absl::StartsWith(
      store.catalog.Commit(std::move(late)).status().message(),
      "the table changed while the put was under way: table \"t\" has no order_by, but"));
}

TEST(Sort, APutIdCoversTheOrderOfANewTable) {
  Store store;
  const auto write = [&](PutHeader header, const char* id) {
    header.id = id;
    return store.Write(header, Model().Add(3));
  };
  ASSERT_TRUE(write(Create(), "a").ok());
  EXPECT_TRUE(write(Create(), "a").ok());
  EXPECT_TRUE(absl::IsInvalidArgument(write(Header(PutMode::kCreate, {"x"}), "a")));
  ASSERT_TRUE(write(Append(), "b").ok());
  EXPECT_TRUE(write(Header(PutMode::kAppend, {"s", "x"}), "b").ok());
  EXPECT_EQ(store.Get()->source().rows, 6);
}

TEST(Sort, FollowsCodesThatAnotherPutHasGivenMeanwhile) {
  Store store;
  const auto row = [](const char* text) { return Row{text, Int128{0}, Int128{0}}; };
  ASSERT_TRUE(store.Write(Create(), Rows(50, row("m"))).ok());
  auto put = store.Upload(Append(), {row("b"), row("m"), row("a")}).value();
  ASSERT_TRUE(put->Sort(&store.Get()->contents()).ok());
  ASSERT_TRUE(store.Write(Append(), {row("b")}).ok());
  ASSERT_TRUE(store.catalog.Commit(std::move(put)).ok());
  const Rows rows = store.Read();
  EXPECT_EQ(Rows(rows.begin() + 50, rows.end()), (Rows{row("b"), row("m"), row("b"), row("a")}));
}

TEST(Sort, StopsWhenItIsInterrupted) {
  Store store({.chunk_rows = 1 << 20});
  auto put = store.Upload(Create(), Model().Add(70'000)).value();
  EXPECT_TRUE(absl::IsCancelled(
      store.catalog.Commit(std::move(put), [] { return absl::CancelledError(); }).status()));
  EXPECT_EQ(store.catalog.host_bytes(), 0);
}

// Raising the limit a step at a time makes each allocation of the sort fail in turn.
TEST(Sort, RunningOutOfMemoryChangesNothing) {
  int failed_sorts = 0;
  for (size_t limit = 0;; limit += 100) {
    Store store({.pool_bytes = 0, .max_host_bytes = limit});
    Model model;
    if (!store.Write(Create(), model.Add(20)).ok()) continue;
    const Rows old_rows = store.Read();
    const size_t held = store.catalog.host_bytes();
    const absl::Status status = store.Write(Append(), model.Add(300, 20));
    if (status.ok()) {
      ExpectRunsOf(store, model.rows, {0, 1});
      break;
    }
    ASSERT_EQ(SqlStateOf(status), "53400");
    failed_sorts += absl::StartsWith(status.message(), "sorting by order_by takes") ? 1 : 0;
    ASSERT_EQ(store.catalog.host_bytes(), held);
    ASSERT_EQ(store.Read(), old_rows);
  }
  EXPECT_GT(failed_sorts, 0);
}

TEST(Runs, HoldTheRowsOfAnySeriesOfPuts) {
  for (const size_t chunk_rows : {16, 256}) {
    Store store({.chunk_rows = chunk_rows, .pool_bytes = 64 * kKiB});
    Model model;
    ASSERT_TRUE(store.Write(Create(), model.Add(200)).ok());
    for (size_t step = 1; step <= 600; ++step) {
      const uint64_t choice = model.random() % 100;
      if (choice < 4) {
        const int start = static_cast<int>(model.random() % 100);
        ASSERT_TRUE(
            store.Write(choice == 0 ? model.Remove(0, 98) : model.Remove(start, start + 9), {})
                .ok());
      } else {
        const size_t count = model.random() % (choice < 10 ? 200 : 8);
        ASSERT_TRUE(store.Write(Append(), model.Add(count, step)).ok());
      }
      // Half of the time, a merge has to wait for the next put.
      while (step % 2 == 0 && !store.Get()->FixRowNumbers()) std::this_thread::yield();
      ASSERT_LE(RunCount(store), 40);
      if (step % 25 == 0) ExpectRunsOf(store, model.rows, {0, 1});
    }
    ASSERT_TRUE(store.Write(Append(), {}).ok());
    EXPECT_TRUE(
        Eventually([&] { return RunCount(store) <= 1 + std::log2(model.rows.size()) / 2; }));
    ExpectRunsOf(store, model.rows, {0, 1});
    ASSERT_TRUE(store.catalog.Drop("t").ok());
    EXPECT_TRUE(
        Eventually([&] { return store.catalog.host_bytes() + store.catalog.pool_bytes() == 0; }));
  }
}

TEST(Runs, AreFewAndRewriteEachRowLogarithmicallyOften) {
  Random random(4);
  for (const size_t max_put_rows : {1, 10, 100'000}) {
    std::vector<SortedRun> runs;
    double rows = 0;
    double rewritten = 0;
    for (int put = 0; put < 100'000; ++put) {
      runs.push_back({.rows = 1 + random() % max_put_rows});
      rows += static_cast<double>(runs.back().rows);
      if (const size_t count = RunsToMerge(runs, SIZE_MAX).size(); count > 0) {
        for (size_t i = 1; i < count; ++i) {
          runs[runs.size() - 2].rows += runs.back().rows;
          runs.pop_back();
        }
        rewritten += static_cast<double>(runs.back().rows);
      }
      ASSERT_LE(runs.size(), 1 + std::log2(rows) / 2);
    }
    EXPECT_LE(rewritten / rows, 2 * std::log2(100'000));
  }
}

TEST(Runs, StayOneWhileRowsArriveInOrder) {
  Store store;
  Model model;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate, {"serial"}), model.Add(640)).ok());
  const auto first_column = store.Get()->contents().chunks[0].columns[0];
  for (int i = 0; i < 200; ++i) {
    ASSERT_TRUE(store.Write(Append(), model.Add(7)).ok());
    ASSERT_EQ(RunCount(store), 1);
  }
  EXPECT_EQ(store.Read(), model.rows);
  EXPECT_EQ(store.Get()->contents().chunks[0].columns[0], first_column);
  EXPECT_LT(store.Get()->contents().chunks.size(), 2 * model.rows.size() / 64);
}

TEST(Runs, TakeAppendsFromManyThreads) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate, {"s", "serial"}), {}).ok());
  Model model;
  std::vector<std::vector<Rows>> batches(4);
  for (size_t i = 0; i < 400; ++i) batches[i % 4].push_back(model.Add(1 + i % 30, 1 + i));
  RunInParallel(batches.size(), [&](size_t thread) {
    for (const Rows& rows : batches[thread]) EXPECT_TRUE(store.Write(Append(), rows).ok());
  });
  ExpectRunsOf(store, model.rows, {0, 2});
}

// Merges take turns, so this gives another table one and waits for that.
bool AwaitEarlierMerges(Store& store) {
  for (PutHeader header : {Create(), Append()}) {
    header.table = "u";
    if (!store.Write(header, Model().Add(100)).ok()) return false;
  }
  return Eventually([&] { return RunsOf(store.Get("u")->contents().chunks).size() == 1; });
}

// The table has two runs, whose merge is held up as it writes to the pool.
class HeldMerge : public testing::Test {
 protected:
  void SetUp() override {
    store_->device.set_before_write([this, test_thread = std::this_thread::get_id()] {
      if (std::this_thread::get_id() == test_thread) return;
      is_held_ = true;
      released_.WaitForNotification();
    });
    ASSERT_TRUE(store_->Write(Create(), model_.Add(5000)).ok());
    ASSERT_TRUE(store_->Write(Append(), model_.Add(5000)).ok());
    ASSERT_TRUE(Eventually([this] { return is_held_.load(); }));
  }
  void TearDown() override {
    if (!released_.HasBeenNotified()) released_.Notify();
  }

  void ReleaseAndExpectOneRun() {
    released_.Notify();
    EXPECT_TRUE(Eventually([this] { return RunCount(*store_) == 1; }));
    ExpectRunsOf(*store_, model_.rows, {0, 1});
  }

  std::atomic<bool> is_held_ = false;
  absl::Notification released_;
  Model model_;
  std::optional<Store> store_{std::in_place};
};

TEST_F(HeldMerge, ChangesNeitherTheVersionNumberNorAReadersRows) {
  const VersionPointer reader = store_->Get();
  const Rows rows = store_->Read(*reader);
  ReleaseAndExpectOneRun();
  EXPECT_EQ(store_->Get()->label().number, reader->label().number);
  EXPECT_EQ(store_->Get()->device_rows(), rows.size());
  EXPECT_TRUE(store_->Read(*reader) == rows);
  EXPECT_FALSE(reader->FixRowNumbers());
  EXPECT_TRUE(store_->Get()->FixRowNumbers());
}

TEST_F(HeldMerge, WaitsForTheNextPutOnceARequestHasFixedTheRowNumbers) {
  ASSERT_TRUE(store_->Get()->FixRowNumbers());
  const Rows rows = store_->Read();
  released_.Notify();
  ASSERT_TRUE(AwaitEarlierMerges(*store_));
  EXPECT_TRUE(store_->Read() == rows);
  const VersionPointer next = store_->catalog.Commit(store_->Upload(Append(), {}).value()).value();
  EXPECT_EQ(RunsOf(next->contents().chunks).size(), 1);
}

TEST_F(HeldMerge, HoldsUpNoAppendAndLetsFewRunsGather) {
  for (int i = 0; i < 400; ++i) {
    ASSERT_TRUE(store_->Write(Append(), model_.Add(10)).ok());
    ASSERT_LE(RunCount(*store_), 2 + 16);
  }
  ReleaseAndExpectOneRun();
}

TEST_F(HeldMerge, BringsBackNoRowOfAReplacedRange) {
  ASSERT_TRUE(store_->Write(model_.Remove(10, 20), {}).ok());
  ReleaseAndExpectOneRun();
}

TEST_F(HeldMerge, BringsBackNoRowOfAReplacedTable) {
  model_.rows.clear();
  for (const PutHeader& header : {Header(PutMode::kReplace, {"s", "x"}), Append()}) {
    ASSERT_TRUE(store_->Write(header, model_.Add(5000)).ok());
  }
  ReleaseAndExpectOneRun();
}

// A long string that comes and goes makes the table start a new dictionary, with other codes.
TEST_F(HeldMerge, BringsBackNoOldCode) {
  ASSERT_TRUE(store_->Write(Append(), {{std::string(50'000, 'a'), Int128{100}, Int128{0}}}).ok());
  const uint64_t old_id = store_->Get()->contents().chunks[0].run;
  ASSERT_TRUE(store_->Write(model_.Remove(100, 101), {}).ok());
  ASSERT_EQ(store_->Get()->source().columns[0].dictionary->entries().size(), 5);
  EXPECT_NE(store_->Get()->contents().chunks[0].run, old_id);
  ReleaseAndExpectOneRun();
}

TEST_F(HeldMerge, EndsWhenTheTableIsDropped) {
  ASSERT_TRUE(store_->catalog.Drop("t").ok());
  released_.Notify();
  EXPECT_TRUE(Eventually([this] { return store_->catalog.host_bytes() == 0; }));
  EXPECT_TRUE(Eventually([this] { return store_->catalog.pool_bytes() == 0; }));
  EXPECT_TRUE(store_->catalog.List().empty());
}

// The first table's merge would take about 200 KiB, which fits.
TEST(Merge, LeavesHalfOfTheFreeMemoryForPuts) {
  Store store({.chunk_rows = 1024, .pool_bytes = 0, .max_host_bytes = 400 * kKiB});
  Model model;
  ASSERT_TRUE(store.Write(Create(), model.Add(5000)).ok());
  ASSERT_TRUE(store.Write(Append(), model.Add(5000)).ok());
  ASSERT_TRUE(AwaitEarlierMerges(store));
  EXPECT_EQ(RunCount(store), 2);
}

}  // namespace
}  // namespace gpuagg::engine::table
