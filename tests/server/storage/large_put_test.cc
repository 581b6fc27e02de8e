// Batches that are large enough to be stored on several threads, with dictionaries that are large
// enough to be prefetched, grown on several threads and copied to the pool in several writes.

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/server/storage/store.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kRows = 40'000;
constexpr StoreOptions kOptions{.chunk_rows = 32'768, .pool_bytes = 32 * kMiB};
constexpr DataType kText{TypeId::kText};

PutHeader Header(PutMode mode, std::string id = "") {
  return {.table = "t",
          .mode = mode,
          .schema = {{"n", DataType::Numeric(9, 0)},
                     {"long", kText},
                     {"short", kText},
                     {"wide", DataType::Numeric(30, 0)}},
          .id = std::move(id)};
}

Rows RandomRows(unsigned seed) {
  std::mt19937 random(seed);
  Rows rows(kRows);
  for (Row& row : rows) {
    const size_t page = random() % (2 * kRows);
    row = {Int128{random() % 1000}, absl::StrCat(std::string(page % 300, '/'), page),
           page % 5 == 0 ? "" : absl::StrCat(random() % 9000), Int128{random()} << 60};
    if (random() % 4 == 0) row[random() % row.size()] = Value();
  }
  return rows;
}

std::vector<std::string> InOrderOfFirstRow(const Rows& rows, size_t column) {
  std::set<std::string> seen;
  std::vector<std::string> texts;
  for (const Row& row : rows) {
    const auto* text = std::get_if<std::string>(&row[column]);
    if (text != nullptr && seen.insert(*text).second) texts.push_back(*text);
  }
  return texts;
}

TEST(LargePut, KeepsRowsAndGivesCodesInOrderOfFirstAppearance) {
  Store store(kOptions);
  Rows rows = RandomRows(1);
  const Rows more = RandomRows(2);
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate), rows, kRows).ok());
  ASSERT_TRUE(store.Write(Header(PutMode::kAppend), more, kRows / 2).ok());
  rows.insert(rows.end(), more.begin(), more.end());
  EXPECT_TRUE(store.Read() == rows);
  for (const size_t column : {1, 2}) {
    const SourceColumn& text = store.Get()->source().columns[column];
    EXPECT_EQ(text.strings.pool, 0);
    EXPECT_TRUE(std::ranges::equal(text.dictionary->entries(), InOrderOfFirstRow(rows, column)));
  }
}

TEST(LargePut, IsRecognisedWhenRepeatedInSmallBatches) {
  Store store(kOptions);
  const PutHeader header = Header(PutMode::kCreate, "monday");
  Rows rows = RandomRows(3);
  ASSERT_TRUE(store.Write(header, rows, kRows).ok());
  EXPECT_TRUE(store.Write(header, rows, 500).ok());
  rows[kRows / 2][2] = "another";
  EXPECT_TRUE(absl::StrContains(store.Write(header, rows, kRows).message(), "other rows"));
}

TEST(LargePut, ReportsTheFirstBadColumnAndFreesAllItTook) {
  Store store(kOptions);
  Rows rows = RandomRows(4);
  rows[30'000][0] = Int128{1'000'000'000};
  rows[0][3] = Int128{1} << 110;
  const absl::Status status = store.Write(Header(PutMode::kCreate), rows, kRows);
  EXPECT_TRUE(absl::StartsWith(status.message(), "column \"n\": row 30000 has")) << status;
  EXPECT_EQ(store.catalog.host_bytes(), 0);
}

TEST(LargePut, IsRefusedPastTheLimit) {
  Store store({.chunk_rows = kOptions.chunk_rows, .max_host_bytes = 3 * kMiB});
  EXPECT_TRUE(
      absl::IsResourceExhausted(store.Write(Header(PutMode::kCreate), RandomRows(5), kRows)));
  EXPECT_EQ(store.catalog.host_bytes(), 0);
}

// The one row uses one entry of the batch's dictionary, so the table takes almost nothing.
TEST(LargePut, IsChargedForTheStringsOfABatchWhileItIsStored) {
  constexpr size_t kEntries = 100'000;
  const std::string offsets((kEntries + 1) * sizeof(int32_t), '\0');
  const std::string index(sizeof(int32_t), '\0');
  const ColumnView column{
      .type = kText, .rows = 1, .values = index, .strings = {offsets, ""}, .has_dictionary = true};
  for (const size_t bytes_per_entry : {11, 13}) {
    Store store({.max_host_bytes = kEntries * bytes_per_entry});
    const std::unique_ptr<Put> put =
        store.catalog.StartPut({.table = "t", .schema = {{"s", kText}}, .id = "monday"}).value();
    EXPECT_EQ(put->Add({&column, 1}).code(),
              bytes_per_entry < 12 ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kOk);
    EXPECT_LT(store.catalog.host_bytes(), kEntries);
  }
}

TEST(LargePut, RefusesABadDictionaryIndexWhileItHashesTheRows) {
  const std::string offsets(2 * sizeof(int32_t), '\0');
  for (const int32_t bad : {-1, 1, 1 << 30}) {
    std::vector<int32_t> indexes(kRows);
    indexes[30'000] = bad;
    const ColumnView column{
        .type = kText,
        .rows = kRows,
        .values = {reinterpret_cast<const char*>(indexes.data()), kRows * sizeof(int32_t)},
        .strings = {offsets, ""},
        .has_dictionary = true};
    Store store(kOptions);
    const std::unique_ptr<Put> put =
        store.catalog.StartPut({.table = "t", .schema = {{"s", kText}}, .id = "monday"}).value();
    const absl::Status status = put->Add({&column, 1});
    EXPECT_TRUE(absl::StrContains(status.message(), "row 30000 has dictionary index")) << status;
  }
}

}  // namespace
}  // namespace gpuagg::engine::table
