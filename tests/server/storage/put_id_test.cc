// What counts as a repeat of a put, and what as another put with the same id.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "tests/server/storage/store.h"

namespace gpuagg::engine::table {
namespace {

constexpr DataType kInt8{TypeId::kInt8};
constexpr DataType kText{TypeId::kText};

PutHeader Header(PutMode mode, std::string id = "monday") {
  return {.table = "t",
          .mode = mode,
          .schema = {{"a", kInt8}, {"b", kInt8}, {"s", kText}},
          .id = std::move(id)};
}

Row RowOf(int a, int b, const char* s) { return {Int128{a}, Int128{b}, s}; }

bool IsRefusedFor(const absl::Status& status, absl::string_view difference) {
  return absl::IsInvalidArgument(status) &&
         absl::StrContains(status.message(), "\"monday\" has already been used") &&
         absl::StrContains(status.message(), difference);
}

TEST(PutId, RefusesOtherRows) {
  const Rows first = {RowOf(1, 0, "x"), RowOf(2, 3, "")};
  const Rows others[] = {
      {},
      {first[0]},
      {first[0], first[1], first[1], first[1]},
      {first[0], first[1], Row(3)},
      {RowOf(1, 0, "x"), RowOf(2, 4, "")},
      {RowOf(1, 0, "y"), RowOf(2, 3, "")},
      {RowOf(0, 1, "x"), RowOf(3, 2, "")},  // values change columns
      {RowOf(1, 3, "x"), RowOf(2, 0, "")},  // values change rows
      {RowOf(1, 0, ""), RowOf(2, 3, "x")},  // the same dictionary codes
      {{Int128{1}, Value(), "x"}, first[1]},
      {first[0], {Int128{2}, Int128{3}, Value()}},
  };
  for (const PutMode mode : {PutMode::kCreate, PutMode::kReplace, PutMode::kAppend}) {
    Store store;
    if (mode == PutMode::kAppend) {
      ASSERT_TRUE(store.Write(Header(PutMode::kCreate, ""), {}).ok());
    }
    ASSERT_TRUE(store.Write(Header(mode), first).ok());
    for (const Rows& rows : others) {
      const absl::Status status = store.Write(Header(mode), rows);
      EXPECT_TRUE(IsRefusedFor(status, "other rows")) << &rows - others << ": " << status;
    }
    EXPECT_EQ(store.Read(), first);
  }
}

TEST(PutId, RefusesAnotherModeRangeOrColumnsBeforeAnyRow) {
  Store store;
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate, ""), {}).ok());
  PutHeader first = Header(PutMode::kReplaceRange);
  first.range = {"a", "1", "5"};
  std::vector others(6, first);
  others[0] = Header(PutMode::kAppend);
  others[1] = Header(PutMode::kReplace);
  others[2].range->column = "b";
  others[3].range->start = "0";
  others[4].range->end.reset();
  others[5].schema[1].type = {TypeId::kInt4};
  auto overtaken = store.Upload(others[0], {}).value();
  ASSERT_TRUE(store.Write(first, {}).ok());
  for (const PutHeader& header : others) {
    EXPECT_TRUE(IsRefusedFor(store.catalog.StartPut(header).status(), "another mode, range"));
  }
  EXPECT_TRUE(IsRefusedFor(store.catalog.Commit(std::move(overtaken)).status(), "another mode"));
}

TEST(PutId, TakesARepeatInAnyBatchesAndOrder) {
  std::mt19937 random(1);
  Rows rows;
  for (int i = 0; i < 3000; ++i) {
    Row& row = rows.emplace_back(Row{Int128{i}, Int128{random()}, std::to_string(random() % 50)});
    if (i > 2000 && random() % 4 == 0) row[random() % 3] = Value();
  }
  Store store({.chunk_rows = 2048});
  ASSERT_TRUE(store.Write(Header(PutMode::kCreate, ""), {}).ok());
  PutHeader header = Header(PutMode::kAppend);
  ASSERT_TRUE(store.Write(header, rows).ok());
  const Rows stored = rows;
  for (const size_t batch_rows : {1, 7, 1025, 3000}) {
    EXPECT_EQ(store.Write(header, rows, batch_rows), absl::OkStatus());
    std::ranges::shuffle(rows, random);
    std::ranges::reverse(header.schema);
    for (Row& row : rows) std::ranges::reverse(row);
  }
  EXPECT_EQ(store.Read(), stored);
}

}  // namespace
}  // namespace gpuagg::engine::table
