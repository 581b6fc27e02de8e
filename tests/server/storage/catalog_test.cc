// Names, commits, and the memory that tables take on the host and in the pool.

#include <gtest/gtest.h>

#include <chrono>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "server/base/status.h"
#include "server/scalar/value_text.h"
#include "tests/server/storage/store.h"

namespace gpuagg::engine::table {
namespace {

using absl::InvalidArgumentError;

Schema Columns() { return {{"x", {TypeId::kInt8}}, {"s", {TypeId::kText}}}; }

PutHeader Header(PutMode mode, std::string name = "t") {
  return {std::move(name), mode, Columns()};
}

Rows Numbers(int first, int count) {
  Rows rows;
  for (int i = first; i < first + count; ++i) rows.push_back({Int128{i}, std::to_string(i)});
  return rows;
}

Rows Ones(size_t count) { return Rows(count, {Int128{1}, "one"}); }
// 64 rows of Ones().
constexpr size_t kChunkBytes = 128;
constexpr size_t kDictionaryBytes = 128;

bool ReachesDevice(const Store& store, const std::string& name) {
  for (int attempt = 0; attempt < 60'000; ++attempt) {
    if (store.Get(name)->device_rows() == store.Get(name)->source().rows) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

PutHeader WithId(PutHeader header, std::string id) {
  header.id = std::move(id);
  return header;
}

TEST(Catalog, APutWithAnIdTakesEffectOnce) {
  Store store;
  for (int i = 0; i < 2; ++i) {
    ASSERT_TRUE(store.Write(WithId(Header(PutMode::kCreate), "a"), Numbers(0, 2)).ok());
    ASSERT_TRUE(store.Write(WithId(Header(PutMode::kAppend), "b"), Numbers(2, 3)).ok());
    ASSERT_TRUE(store.Write(WithId(Header(PutMode::kCreate, "u"), "b"), Numbers(0, 1)).ok());
  }
  EXPECT_EQ(store.Read(), Numbers(0, 5));
  EXPECT_EQ(store.Read("u"), Numbers(0, 1));

  // The first is still under way when its client gives up on it and sends the second.
  const PutHeader append = WithId(Header(PutMode::kAppend), "c");
  auto first = store.Upload(append, Numbers(5, 1)).value();
  ASSERT_TRUE(store.Write(append, Numbers(5, 1)).ok());
  EXPECT_EQ(store.catalog.Commit(std::move(first)).value(), store.Get());
  EXPECT_EQ(store.Read(), Numbers(0, 6));

  EXPECT_EQ(store.Write(WithId(append, std::string(65, 'i')), {}),
            InvalidArgumentError("the put's id has 65 bytes, more than the limit of 64"));
}

TEST(Catalog, IdsGoWithTheRowsThatTheyAdded) {
  Store store;
  const PutHeader append = WithId(Header(PutMode::kAppend), "a");
  for (const PutMode mode : {PutMode::kCreate, PutMode::kReplace, PutMode::kCreate}) {
    if (mode == PutMode::kCreate) store.catalog.Drop("t").IgnoreError();
    ASSERT_TRUE(store.Write(Header(mode), {}).ok());
    ASSERT_TRUE(store.Upload(append, Numbers(7, 1)).ok());  // never committed
    ASSERT_TRUE(store.Write(append, Numbers(0, 1)).ok());
    EXPECT_EQ(store.Read(), Numbers(0, 1));
  }
  ASSERT_TRUE(store.catalog.Drop("t").ok());
  EXPECT_EQ(store.catalog.host_bytes(), 0);
}

TEST(Catalog, KeepsMetadataUntilTheTableIsReplaced) {
  Store store;
  const auto with = [](PutMode mode, Metadata::Entries entries) {
    PutHeader header = Header(mode);
    header.metadata = std::move(entries);
    return header;
  };
  ASSERT_TRUE(store.Write(with(PutMode::kCreate, {{"a", "1"}}), {}).ok());
  ASSERT_TRUE(store.Write(with(PutMode::kAppend, {{"a", "1"}, {"b", "2"}}), {}).ok());
  ASSERT_TRUE(store.Write(Header(PutMode::kAppend), {}).ok());
  EXPECT_EQ(store.Get()->label().metadata->entries, (Metadata::Entries{{"a", "1"}, {"b", "2"}}));

  auto overtaken = store.Upload(with(PutMode::kAppend, {{"a", "1"}}), Numbers(0, 1)).value();
  ASSERT_TRUE(store.Write(with(PutMode::kReplace, {{"a", "3"}}), {}).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(store.catalog.Commit(std::move(overtaken)).status()));
  const std::string large(Metadata::kMaxBytes, 'x');
  EXPECT_TRUE(
      absl::IsResourceExhausted(store.Write(with(PutMode::kAppend, {{"b", large}}), Ones(1))));
  EXPECT_EQ(store.Get()->label().metadata->entries, (Metadata::Entries{{"a", "3"}}));
  EXPECT_EQ(store.Read(), Rows());
  ASSERT_TRUE(store.catalog.Drop("t").ok());
  EXPECT_EQ(store.catalog.host_bytes(), 0);
}

TEST(PutIds, KeepsTheLatest) {
  HostMemory memory(kGiB);
  PutIds ids(memory);
  for (size_t i = 0; i <= PutIds::kMaxCount; ++i) ids.Add(std::to_string(i), {});
  EXPECT_FALSE(ids.Find("0"));
  EXPECT_TRUE(ids.Find("1"));
  EXPECT_TRUE(ids.Find(std::to_string(PutIds::kMaxCount)));
}

TEST(Catalog, RefusesABadHeader) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), {}).ok());
  const Field x = Columns()[0];
  const Field s = Columns()[1];
  const std::pair<PutHeader, absl::Status> cases[] = {
      {Header(PutMode::kCreate), absl::AlreadyExistsError("table \"t\" already exists")},
      {Header(PutMode::kAppend, "T"), absl::NotFoundError("table \"T\" does not exist")},
      {Header(PutMode::kCreate, ""), InvalidInput("42602", "the table needs a name")},
      {Header(PutMode::kCreate, std::string(64, 'n')),
       InvalidInput("42622", "the table's name has 64 bytes, more than the limit of 63")},
      {{"u", PutMode::kCreate, {}}, InvalidInput("42P16", "a table needs a column")},
      {{"u", PutMode::kCreate, {x, s, x}},
       InvalidInput("42701", "column \"x\" specified more than once")},
      {{"t", PutMode::kAppend, {x}},
       InvalidInput("42804", "table \"t\" has column \"s\", which the put lacks")},
      {{"t", PutMode::kAppend, {x, s, {"y", x.type}}},
       InvalidInput("42703", "table \"t\" has no column \"y\"")},
      {{"t", PutMode::kAppend, {x, {"s", x.type}}},
       InvalidInput("42804", "table \"t\" has column \"s\" as text, but the put has it as bigint")},
      {Header(PutMode::kReplaceRange),
       InvalidArgumentError("a put that replaces a range needs one")},
      {{"t", PutMode::kAppend, {x, s}, {{"x"}}},
       InvalidArgumentError("only a put that replaces a range takes one")},
      {{"t", PutMode::kReplaceRange, {x, s}, {{"y"}}},
       InvalidInput("42703", "the range's column \"y\" does not exist")},
      {{"t", PutMode::kReplaceRange, {x, s}, {{"x"}}},
       InvalidArgumentError(
           "the range on \"x\" has no bound, so it would remove every row that has "
           "a value there; give a start, an end or both, or replace the whole table")},
      {{"t", PutMode::kReplaceRange, {x, s}, {{"x", "2", "1"}}},
       InvalidInput("22000", "the range's start is after its end")},
      {{"t", PutMode::kReplaceRange, {x, s}, {{"x", "2", "soon"}}},
       InvalidInput(SqlStateOf(ParseValue("soon", x.type).status()),
                    "the range's end: invalid input syntax for type bigint: \"soon\"")},
  };
  for (const auto& [header, error] : cases)
    EXPECT_EQ(store.catalog.StartPut(header).status(), error);
}

TEST(Catalog, RefusesANewRowOutsideTheRange) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Numbers(0, 9)).ok());
  const PutHeader header{"t", PutMode::kReplaceRange, Columns(), {{"x", "0", "5"}}};
  EXPECT_EQ(store.Write(header, Numbers(3, 3)),
            InvalidInput("23514", "column \"x\": row 2 is outside the range being replaced"));
  EXPECT_EQ(store.Write(header, {{Value(), "a"}}).message(),
            "column \"x\": row 0 is NULL, and so in no range");
  EXPECT_TRUE(store.Read() == Numbers(0, 9));
}

TEST(Catalog, ResolvesANameExactlyOrElseInAnyCase) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate, "Sales"), {}).ok());
  EXPECT_EQ(store.Get("sales")->label().name, "Sales");
  EXPECT_TRUE(absl::IsNotFound(store.catalog.Drop("sales")));
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate, "SALES"), {}).ok());
  EXPECT_EQ(store.Get("SALES")->label().name, "SALES");
  EXPECT_EQ(SqlStateOf(store.catalog.Resolve("sales").status()), "42P09");
  EXPECT_EQ(store.catalog.Resolve("sales").status().message(),
            "table name \"sales\" is ambiguous: there are \"Sales\" and \"SALES\"");
  ASSERT_TRUE(store.catalog.Drop("Sales").ok());
  EXPECT_EQ(store.Get("sales")->label().name, "SALES");
}

TEST(Catalog, LandsOverlappingAppendsInTheOrderOfTheirCommits) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Numbers(0, 10)).ok());
  auto slow = store.Upload(Header(PutMode::kAppend), Numbers(110, 100)).value();
  ASSERT_TRUE(store.Write(Header(PutMode::kAppend), Numbers(10, 100)).ok());
  ASSERT_TRUE(store.catalog.Commit(std::move(slow)).ok());
  EXPECT_TRUE(store.Read() == Numbers(0, 210));
  EXPECT_EQ(store.Get()->label().number, 3);
}

TEST(Catalog, FailsAPutWhoseTableChangedMeanwhile) {
  Store store;
  auto create = store.Upload(Header(PutMode::kCreate), Ones(1)).value();
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), {}).ok());
  EXPECT_TRUE(absl::IsAlreadyExists(store.catalog.Commit(std::move(create)).status()));

  auto first = store.Upload(Header(PutMode::kAppend), Ones(1)).value();
  auto second = store.Upload(Header(PutMode::kAppend), Ones(1)).value();
  ASSERT_TRUE(store.Write({"t", PutMode::kReplace, {Columns()[0]}}, {}).ok());
  EXPECT_EQ(store.catalog.Commit(std::move(first)).status(),
            InvalidInput("42703", "the table changed while the put was under way: ",
                         "table \"t\" has no column \"s\""));
  ASSERT_TRUE(store.catalog.Drop("t").ok());
  EXPECT_TRUE(absl::IsNotFound(store.catalog.Commit(std::move(second)).status()));
  EXPECT_EQ(store.catalog.host_bytes(), 0);
}

TEST(Memory, IsHeldUntilTheLastReaderOfADroppedTableGoes) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Numbers(0, 500)).ok());
  VersionPointer reader = store.Get();
  ASSERT_TRUE(store.catalog.Drop("t").ok());
  EXPECT_EQ(store.catalog.host_bytes(), reader->host_bytes());
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Ones(500)).ok());
  EXPECT_TRUE(store.Read(*reader) == Numbers(0, 500));
  reader = nullptr;
  ASSERT_TRUE(store.catalog.Drop("t").ok());
  EXPECT_EQ(store.catalog.host_bytes(), 0);
  EXPECT_EQ(store.catalog.pool_bytes(), 0);
}

// Raising the limit a step at a time makes each allocation of the put fail in turn.
TEST(Memory, RunningOutAtAnyPointChangesNothing) {
  const Rows old_rows = Numbers(0, 100);
  const PutHeader header{"t", PutMode::kReplaceRange, Columns(), {{"x", "90"}}};
  size_t limit = 0;
  int failed_uploads = 0;
  int failed_commits = 0;
  for (;; limit += 100) {
    Store store({.pool_bytes = 16 * kKiB, .max_host_bytes = limit});
    if (!store.Write(Header(PutMode::kCreate), old_rows).ok()) {
      ASSERT_EQ(store.catalog.host_bytes(), 0);
      continue;
    }
    const size_t held = store.catalog.host_bytes();
    auto put = store.Upload(header, Numbers(90, 80));
    const bool is_uploaded = put.ok();
    const absl::Status status =
        is_uploaded ? store.catalog.Commit(*std::move(put)).status() : put.status();
    if (status.ok()) {
      EXPECT_TRUE(store.Read() == Numbers(0, 170));
      break;
    }
    ++(is_uploaded ? failed_commits : failed_uploads);
    ASSERT_TRUE(absl::IsResourceExhausted(status)) << status;
    ASSERT_EQ(SqlStateOf(status), "53400");
    ASSERT_TRUE(absl::StrContains(status.message(), "limit of " + std::to_string(limit)));
    ASSERT_EQ(store.catalog.host_bytes(), held);
    ASSERT_TRUE(store.Read() == old_rows);
    ASSERT_EQ(store.Get()->source().columns[1].dictionary->entries().size(), 100);
  }
  EXPECT_GT(failed_uploads, 0);
  EXPECT_GT(failed_commits, 0);
}

TEST(Pool, HoldsTheChunksThatFit) {
  for (const size_t chunks : {0, 3}) {
    Store store({.pool_bytes = chunks * kChunkBytes});
    ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Ones(640)).ok());
    EXPECT_EQ(store.Get()->device_rows(), chunks * 64);
    EXPECT_EQ(store.catalog.pool_bytes(), chunks * kChunkBytes);
    EXPECT_TRUE(store.Read() == Ones(640));
  }
}

TEST(Pool, TakesAReplacementOnceTheOldVersionLeaves) {
  Store store({.pool_bytes = 12 * kChunkBytes + kDictionaryBytes});
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Ones(640)).ok());
  ASSERT_TRUE(store.Write(Header(PutMode::kReplace), Ones(640)).ok());
  EXPECT_EQ(store.Get()->device_rows(), 640);

  VersionPointer reader = store.Get();
  ASSERT_TRUE(store.Write(Header(PutMode::kReplace), Ones(640)).ok());
  EXPECT_EQ(store.Get()->device_rows(), 128);
  reader = nullptr;
  EXPECT_TRUE(ReachesDevice(store, "t"));
  EXPECT_EQ(store.Get()->label().number, 3);

  ASSERT_TRUE(store.Write(Header(PutMode::kCreate, "u"), Ones(640)).ok());
  ASSERT_TRUE(store.catalog.Drop("t").ok());
  EXPECT_TRUE(ReachesDevice(store, "u"));
  EXPECT_TRUE(store.Read("u") == Ones(640));
}

TEST(Pool, TakesAChunkTooLargeToGather) {
  Store store({.chunk_rows = 1 << 20});
  Rows rows(140'000, {0.5});
  rows[77] = {Value()};
  ASSERT_TRUE(store.Write({"t", PutMode::kCreate, {{"x", {TypeId::kFloat8}}}}, rows).ok());
  EXPECT_EQ(store.Get()->device_rows(), rows.size());
  EXPECT_TRUE(store.Read() == rows);
}

TEST(Pool, LeavesRowsOnTheHostWhenItCannotBeWritten) {
  Store store;
  store.device.set_is_broken(true);
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), Ones(100)).ok());
  EXPECT_EQ(store.Get()->device_rows(), 0);
  EXPECT_EQ(store.catalog.pool_bytes(), 0);
  EXPECT_TRUE(store.Read() == Ones(100));
}

}  // namespace
}  // namespace gpuagg::engine::table
