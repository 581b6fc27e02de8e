// Dictionaries in the pool. Store::Read() compares the pool's strings with the dictionary's.

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/server/storage/store.h"

namespace gpuagg::engine::table {
namespace {

PutHeader Header(PutMode mode, std::string name = "t") {
  return {std::move(name), mode, {{"x", {TypeId::kInt8}}, {"s", {TypeId::kText}}}};
}

// Different strings of 1 to 100 bytes, and the empty one.
Rows Pages(int first, int count) {
  Rows rows;
  for (int i = first; i < first + count; ++i) {
    rows.push_back({Int128{i}, i == 3 ? "" : absl::StrCat(std::string(i % 97, '/'), i)});
  }
  return rows;
}

bool HasStringsInPool(const Version& version) {
  return version.source().columns[1].strings.pool != kNoPool;
}

template <typename Condition>
bool Await(Condition holds) {
  for (int attempt = 0; attempt < 60'000 && !holds(); ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return holds();
}

TEST(PooledStrings, EveryVersionKeepsItsOwnThroughAppendsAndARefill) {
  Store store;
  std::vector<VersionPointer> versions;
  for (int rows = 0, step = 1; rows < 2000; rows += step, step = step * 5 % 173) {
    ASSERT_TRUE(
        store.Write(Header(rows == 0 ? PutMode::kCreate : PutMode::kAppend), Pages(rows, step))
            .ok());
    versions.push_back(store.Get());
  }
  for (const bool is_lost : {false, true}) {
    if (is_lost) {
      store.device.LoseContents();
      ASSERT_TRUE(store.catalog.pools().Refill(0).ok());
    }
    for (const VersionPointer& version : versions) {
      ASSERT_TRUE(HasStringsInPool(*version));
      EXPECT_TRUE(store.Read(*version) == Pages(0, static_cast<int>(version->source().rows)));
    }
  }
  versions.clear();
  ASSERT_TRUE(store.catalog.Drop("t").ok());
  EXPECT_EQ(store.catalog.pool_bytes(), 0);
  EXPECT_EQ(store.catalog.host_bytes(), 0);
}

TEST(PooledStrings, AppendsWriteLittleMoreThanTheirOwn) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Pages(0, 64)).ok());
  for (int first = 64; first < 6400; first += 64) {
    ASSERT_TRUE(store.Write(Header(PutMode::kAppend), Pages(first, 64)).ok());
  }
  Store at_once;
  ASSERT_TRUE(at_once.Write(Header(PutMode::kCreate), Pages(0, 6400)).ok());
  ASSERT_TRUE(HasStringsInPool(*store.Get()));
  EXPECT_LT(store.device.bytes_written(), at_once.device.bytes_written() * 3 / 2);
  EXPECT_LT(store.catalog.pool_bytes(), at_once.catalog.pool_bytes() * 3 / 2);
}

TEST(PooledStrings, AReplacedDictionaryFreesItsRoom) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Pages(0, 5000)).ok());
  const size_t full = store.catalog.pool_bytes();
  PutHeader header = Header(PutMode::kReplaceRange);
  header.range = {"x", "0", "4990"};
  ASSERT_TRUE(store.Write(header, {}).ok());
  ASSERT_TRUE(HasStringsInPool(*store.Get()));
  EXPECT_TRUE(store.Read() == Pages(4990, 10));
  EXPECT_LT(store.catalog.pool_bytes(), full / 100);
}

TEST(PooledStrings, MoveInWhenRoomAppears) {
  Store store({.pool_bytes = 100 * kKiB});
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate, "u"), Pages(0, 1000)).ok());
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Pages(0, 1000)).ok());
  EXPECT_EQ(store.Get()->device_rows(), 1000);
  EXPECT_FALSE(HasStringsInPool(*store.Get()));
  ASSERT_TRUE(store.catalog.Drop("u").ok());
  EXPECT_TRUE(Await([&] { return HasStringsInPool(*store.Get()); }));
  EXPECT_TRUE(store.Read() == Pages(0, 1000));
}

TEST(PooledStrings, GiveWayToTheirTablesRows) {
  Store store({.pool_bytes = 100 * kKiB});
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Pages(0, 1000)).ok());
  ASSERT_TRUE(HasStringsInPool(*store.Get()));
  ASSERT_TRUE(store.Write(Header(PutMode::kAppend), Rows(32'000, Pages(0, 1)[0])).ok());
  EXPECT_TRUE(Await([&] { return store.Get()->device_rows() == 33'000; }));
  EXPECT_FALSE(HasStringsInPool(*store.Get()));
}

TEST(PooledStrings, ReturnAfterAnAppendThatCouldNotBeWritten) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Pages(0, 100)).ok());
  store.device.set_is_broken(true);
  ASSERT_TRUE(store.Write(Header(PutMode::kAppend), Pages(100, 100)).ok());
  EXPECT_FALSE(HasStringsInPool(*store.Get()));
  store.device.LoseContents();
  store.device.set_is_broken(false);
  ASSERT_TRUE(store.catalog.pools().Refill(0).ok());
  EXPECT_TRUE(Await([&] { return HasStringsInPool(*store.Get()); }));
  EXPECT_TRUE(store.Read() == Pages(0, 200));
}

TEST(PooledStrings, CountAsHostMemoryIfThePoolIsThere) {
  const auto host_bytes = [](size_t limit, bool is_on_host, bool expects_strings) {
    Store store({.pool_bytes = 0, .max_host_bytes = limit});
    store.device.Resize(kMiB);
    store.catalog.pools().Add({.number = 0,
                               .bytes = kMiB,
                               .host_memory = is_on_host ? store.device.host_memory() : nullptr},
                              [] { return false; });
    EXPECT_TRUE(store.Write(Header(PutMode::kCreate), Pages(0, 1000)).ok());
    EXPECT_EQ(HasStringsInPool(*store.Get()), expects_strings);
    EXPECT_EQ(store.catalog.host_bytes(), store.Get()->host_bytes());
    return store.catalog.host_bytes();
  };
  const size_t without = host_bytes(kGiB, /*is_on_host=*/false, /*expects_strings=*/true);
  const size_t with = host_bytes(kGiB, /*is_on_host=*/true, /*expects_strings=*/true);
  EXPECT_GT(with, without + 50'000);
  EXPECT_EQ(host_bytes(with - 1, /*is_on_host=*/true, /*expects_strings=*/false), without);
}

}  // namespace
}  // namespace gpuagg::engine::table
