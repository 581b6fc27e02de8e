// What a well-behaved producer cannot show: addresses, ownership and malformed arrays.

#include "gpuagg/arrow.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "tests/client/cpp/results.h"

namespace gpuagg::test {
namespace {

using ::testing::HasSubstr;

template <typename Struct>
void Forget(Struct* borrowed) {
  borrowed->release = nullptr;
}

// A batch of one column, x, over the test's own buffers.
struct Batch {
  Batch(const char* format, int64_t length, std::vector<const void*> column_buffers)
      : buffers(std::move(column_buffers)) {
    field.format = format;
    column = {.length = length,
              .null_count = -1,
              .n_buffers = std::ssize(buffers),
              .buffers = buffers.data()};
    array.length = length;
  }

  void SetDictionary(Batch& entries) {
    field.dictionary = &entries.field;
    column.dictionary = &entries.column;
  }

  absl::StatusOr<ColumnView> Import() {
    importer = ArrowImporter::Create(schema);
    if (!importer.ok()) return importer.status();
    const auto views = importer->Import(array, {0});
    if (!views.ok()) return views.status();
    return views->front();
  }

  std::vector<const void*> buffers;
  ArrowSchema field = {.name = "x"};
  ArrowArray column;
  ArrowSchema* fields = &field;
  ArrowArray* columns = &column;
  ArrowSchema schema = {.format = "+s", .n_children = 1, .children = &fields, .release = Forget};
  ArrowArray array = {.n_children = 1, .children = &columns, .release = Forget};
  absl::StatusOr<ArrowImporter> importer;
};

constexpr std::array<int64_t, 4> kLongs = {0, 1, 3, 6};
constexpr std::array<int32_t, 4> kOffsets = {0, 1, 3, 6};
constexpr std::array<int32_t, 4> kIndexes = {2, 0, 1, 2};
constexpr uint8_t kBits = 0b1101;
constexpr char kText[] = "abbccc";

TEST(Import, CopiesNothingWhereTheLayoutSuits) {
  for (const char* format : {"b", "s", "i", "l", "f", "g", "tdD", "tsu:", "tsu:UTC"}) {
    Batch batch(format, 3, {&kBits, kLongs.data()});
    batch.column.offset = batch.array.offset = 1;
    batch.array.length = 2;
    const ColumnView::Buffers buffers = batch.Import()->buffers();
    EXPECT_EQ(buffers.values, kLongs.data()) << format;
    EXPECT_EQ(buffers.validity, &kBits);
    EXPECT_EQ(buffers.first_row, 2);
  }
  Batch text("u", 3, {nullptr, kOffsets.data(), kText});
  Batch large_text("U", 3, {nullptr, kLongs.data(), kText});
  EXPECT_EQ(text.Import()->GetText(2).data(), kText + 3);
  EXPECT_EQ(large_text.Import()->GetText(2).data(), kText + 3);
  Batch coded("i", 4, {nullptr, kIndexes.data()});
  coded.SetDictionary(text);
  EXPECT_EQ(coded.Import()->buffers().values, kIndexes.data());
  EXPECT_EQ(coded.Import()->GetText(0).data(), kText + 3);
}

TEST(Import, TakesOnlyWhatItUsesOfALongDictionary) {
  Batch text("u", 3, {nullptr, kOffsets.data(), kText});
  Batch coded("i", 1, {nullptr, kIndexes.data()});
  coded.SetDictionary(text);
  EXPECT_EQ(coded.Import()->buffers().text, "ccc");
}

TEST(Import, NamesWhatIsMalformed) {
  const std::pair<std::function<void(Batch&)>, const char*> cases[] = {
      {[](Batch& b) { b.schema.release = nullptr; }, "schema is released"},
      {[](Batch& b) { b.schema.format = "l"; }, "not a record batch's"},
      {[](Batch& b) { b.field.format = nullptr; }, "schema is malformed"},
      {[](Batch& b) { b.field.format = "d:x"; }, "no type for Arrow's decimal"},
      {[](Batch& b) { b.field.name = "\xff"; }, "name is not valid UTF-8"},
      {[](Batch& b) { b.field.dictionary = &b.field; }, "schema is malformed"},
      {[](Batch& b) { b.array.release = nullptr; }, "batch is released"},
      {[](Batch& b) { b.array.length = -1; }, "batch is malformed"},
      {[](Batch& b) { b.array.n_children = 0; }, "0 columns, but its schema has 1"},
      {[](Batch& b) { b.array.offset = 1; }, "shorter than its batch"},
      {[](Batch& b) { b.buffers[1] = nullptr; }, "lacks the values"},
      {[](Batch& b) { b.field.format = "u"; }, "lacks the values"},
      {[](Batch& b) { b.column.dictionary = &b.column; }, "gives it no dictionary"},
  };
  for (const auto& [spoil, message] : cases) {
    Batch batch("l", 4, {nullptr, kLongs.data()});
    spoil(batch);
    EXPECT_THAT(batch.Import().status().ToString(), HasSubstr(message));
  }
  Batch text("u", 3, {nullptr, kOffsets.data(), kText});
  Batch coded("l", 4, {nullptr, kLongs.data()});
  coded.SetDictionary(text);
  EXPECT_THAT(coded.Import().status().ToString(), HasSubstr("outside the dictionary"));
  const std::array<int32_t, 4> view = {13, 0, 0, 0};
  Batch views("vu", 1, {nullptr, view.data(), kText, &kLongs[3]});
  EXPECT_THAT(views.Import().status().ToString(), HasSubstr("outside its buffer"));
}

TEST(Batches, AreOnlyBorrowed) {
  Client client = SharedClient();
  const Batch batch("l", 4, {&kBits, kLongs.data()});
  const char* sql = "select sum(x) from t where x > $1";
  EXPECT_EQ(Text(AggregateArrow(client, {.sql = sql, .parameters = {Value::Int8(3)}}, batch.schema,
                                batch.array)),
            "6");
  EXPECT_EQ(Text(ScanArrow(client, {.sql = sql, .parameters = {Value::Text("0")}}, batch.schema,
                           batch.array)),
            "9");
  EXPECT_EQ(PutArrow(client, {.table = "borrowed"}, batch.schema, batch.array)->row_count, 4);
  EXPECT_NE(batch.array.release, nullptr);
}

TEST(Batches, MayBeExplained) {
  Client client = SharedClient();
  const Batch batch("l", 4, {&kBits, kLongs.data()});
  const char* sql = "explain analyze select sum(x) from t where x > 0";
  EXPECT_THAT(Text(AggregateArrow(client, {.sql = sql}, batch.schema, batch.array)),
              HasSubstr("4 rows read, 2 passed"));
  EXPECT_THAT(Text(ScanArrow(client, {.sql = sql}, batch.schema, batch.array)),
              HasSubstr("4 rows read, 2 passed"));
}

TEST(Export, AChildOutlivesItsBatchAndTheResult) {
  ArrowSchema schema;
  ArrowArray batch;
  {
    const absl::StatusOr<Result> result = SharedClient().Aggregate(
        {.sql = "select x from t", .columns = {ColumnView::Int8("x", kLongs)}});
    ASSERT_TRUE(ExportArrow(*result, &schema, &batch).ok());
    EXPECT_EQ(batch.children[0]->buffers[1], result->column(0).buffers().values);
  }
  ArrowArray child = *batch.children[0];
  batch.children[0]->release = nullptr;
  batch.release(&batch);
  schema.release(&schema);
  EXPECT_EQ(batch.release, nullptr);
  EXPECT_EQ(absl::MakeSpan(static_cast<const int64_t*>(child.buffers[1]), child.length), kLongs);
  child.release(&child);
}

TEST(Export, RefusesPartialStates) {
  const absl::StatusOr<Result> result =
      SharedClient().Aggregate({.sql = "select sum(x) from t",
                                .columns = {ColumnView::Int8("x", kLongs)},
                                .partial_states = true});
  ArrowArrayStream stream = {};
  EXPECT_TRUE(absl::IsFailedPrecondition(ExportArrow(*result, &stream)));
  EXPECT_EQ(stream.release, nullptr);
}

}  // namespace
}  // namespace gpuagg::test
