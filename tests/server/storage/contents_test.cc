// What a table holds after a series of puts.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "server/base/status.h"
#include "tests/server/storage/store.h"
#include "tests/support/data_types.h"

namespace gpuagg::engine::table {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool Same(const Rows& a, const Rows& b) {
  const auto same_value = [](const Value& x, const Value& y) {
    return x == y || (x != x && y != y);
  };
  return std::ranges::equal(
      a, b, [&](const Row& x, const Row& y) { return std::ranges::equal(x, y, same_value); });
}

Rows OneColumn(const Row& values) {
  Rows rows;
  for (const Value& value : values) rows.push_back({value});
  return rows;
}

// Values lie at the edges of the encodings, and most puts stay within a narrow one.
Value RandomValue(DataType type, size_t widths, std::mt19937_64& random) {
  if (type.id == TypeId::kBool) return Int128{random() % 2};
  if (type.is_text()) {
    const uint64_t number = random() % (size_t{1} << (3 * widths));
    return number == 0 ? "" : std::to_string(number);
  }
  if (type.is_float()) {
    const std::array floats{0.0,       1.5,        -2.25,        0x1p-149,
                            kInfinity, -kInfinity, std::nan(""), -0x1p127};
    return floats.at(random() % (2 * widths));
  }
  const Int128 edge = Int128{1} << ((8 << (random() % widths)) - 1);
  const Int128 past = random() % 500 == 0 ? 1 : 0;
  const std::array<Int128, 3> values{edge - 1 + past, -edge - past, random() % 100};
  const ValueRange range = RangeOfType(type);
  return std::clamp(values.at(random() % 3), range.least, range.greatest);
}

Rows RandomRows(const Schema& schema, size_t count, int least_key, int keys,
                std::mt19937_64& random) {
  const size_t widths = 1 + random() % 4;
  const uint64_t nulls_in_1000 = std::array{0, 0, 2, 300, 1000}.at(random() % 5);
  Rows rows(count);
  for (Row& row : rows) {
    row.emplace_back(Int128{least_key + random() % keys});
    while (row.size() < schema.size()) {
      const bool is_null = random() % 1000 < nulls_in_1000;
      row.push_back(is_null ? Value() : RandomValue(schema[row.size()].type, widths, random));
    }
  }
  return rows;
}

TEST(Contents, FollowAModelThroughRandomPuts) {
  Schema schema{{"key", kInt8}};
  for (int id = 1; id <= static_cast<int>(TypeId::kText); ++id) {
    const DataType type{static_cast<TypeId>(id)};
    schema.push_back({TypeName(type), type.is_numeric() ? DataType::Numeric(18, 2) : type});
  }
  for (const size_t chunk_rows : {1, 7, 64, 2500}) {
    SCOPED_TRACE(chunk_rows);
    std::mt19937_64 random(chunk_rows);
    Store store({.chunk_rows = chunk_rows, .pool_bytes = 64 * kKiB});
    Rows model;
    for (int step = 0; step < (chunk_rows > 100 ? 16 : 80) && !HasFailure(); ++step) {
      const VersionPointer before = step == 0 ? nullptr : store.Get();
      const Rows model_before = model;
      const int start = static_cast<int>(random() % 10);
      const int keys = 1 + static_cast<int>(random() % 4);
      Rows rows = RandomRows(schema, random() % (random() % 2 == 0 ? 5 : 2 * chunk_rows), start,
                             keys, random);
      PutHeader header{"t", PutMode::kAppend, schema};
      if (step % 40 == 0) {
        header.mode = PutMode::kReplace;
        model.clear();
      } else if (random() % 3 == 0) {
        header.mode = PutMode::kReplaceRange;
        header.range = {"key", std::to_string(start), std::to_string(start + keys)};
        std::erase_if(model, [&](const Row& row) {
          return std::get<Int128>(row[0]) >= start && std::get<Int128>(row[0]) < start + keys;
        });
      }
      model.insert(model.end(), rows.begin(), rows.end());
      if (step % 2 == 1) {
        std::ranges::reverse(header.schema);
        for (Row& row : rows) std::ranges::reverse(row);
      }
      ASSERT_EQ(store.Write(header, rows, 1 + random() % (2 * chunk_rows)), absl::OkStatus());
      EXPECT_TRUE(Same(store.Read(), model)) << step;
      EXPECT_TRUE(before == nullptr || Same(store.Read(*before), model_before)) << step;
      for (const SourceChunk& chunk : store.Get()->source().chunks) {
        EXPECT_LE(chunk.rows, chunk_rows);
      }
    }
  }
}

TEST(Contents, WidenAndGainValidityLateInAChunk) {
  Row values(4001, Int128{-3});
  values[1100] = Int128{128};
  values[2100] = Int128{-32769};
  values[3100] = Int128{1} << 31;
  values[4000] = Value();
  Store store({.chunk_rows = 5000});
  ASSERT_TRUE(store.Write({"t", PutMode::kCreate, {{"x", kInt8}}}, OneColumn(values), 999).ok());
  EXPECT_TRUE(store.Read() == OneColumn(values));
}

TEST(Contents, HaveOneZeroAndOneNan) {
  for (const TypeId id : {TypeId::kFloat4, TypeId::kFloat8}) {
    Store store;
    ASSERT_TRUE(
        store.Write({"t", PutMode::kCreate, {{"x", {id}}}}, OneColumn({-0.0, -std::nan("7")}))
            .ok());
    const ColumnStats stats = store.Get()->source().columns[0].stats;
    EXPECT_TRUE((stats.range == ValueRange{0, 0x7ff8000000000000}));
    EXPECT_FALSE(stats.magnitudes.has_value());
  }
}

TEST(Contents, TakeOnlyTheUsedEntriesOfASendersDictionary) {
  Store store;
  Column entries;
  entries.Reset(kText);
  for (const char* text : {"b", "unused", "a", "b"}) entries.Append(std::string(text));
  std::array<int32_t, 5> indexes{3, 2, 0, -9, 2};
  const std::array columns{ColumnView{kText,
                                      indexes.size(),
                                      {reinterpret_cast<const char*>(&indexes), sizeof indexes},
                                      "\x17",
                                      entries.view().strings,
                                      true}};
  auto put = store.catalog.StartPut({"t", PutMode::kCreate, {{"x", kText}}}).value();
  ASSERT_TRUE(put->Add(columns).ok());
  ASSERT_TRUE(store.catalog.Commit(std::move(put)).ok());
  EXPECT_TRUE(store.Read() == OneColumn({"b", "a", "b", Value(), "a"}));
  EXPECT_EQ(store.Get()->source().columns[0].dictionary->entries().size(), 2);

  indexes[4] = 4;
  put = store.catalog.StartPut({"t", PutMode::kAppend, {{"x", kText}}}).value();
  EXPECT_EQ(put->Add(columns).message(),
            "column \"x\": row 4 has dictionary index 4, but the dictionary has 4 entries");
}

TEST(Contents, HideLaterStringsFromAnOlderVersion) {
  Store store;
  ASSERT_TRUE(store.Write({"t", PutMode::kCreate, {{"x", kText}}}, OneColumn({"a"})).ok());
  const VersionPointer old = store.Get();
  ASSERT_TRUE(store.Write({"t", PutMode::kAppend, {{"x", kText}}}, OneColumn({"b"})).ok());
  const Dictionary& then = *old->source().columns[0].dictionary;
  const Dictionary& now = *store.Get()->source().columns[0].dictionary;
  EXPECT_EQ(then.entries().data(), now.entries().data());
  EXPECT_EQ(then.entries().size(), 1);
  EXPECT_FALSE(then.Find("b").has_value());
  EXPECT_TRUE(now.Find("b") == 1);
}

TEST(Contents, RefuseANumericPastItsPrecision) {
  Store store;
  const PutHeader header{"t", PutMode::kCreate, {{"price", DataType::Numeric(4, 2)}}};
  Row values(1500, Int128{-9999});
  values[1234] = Int128{10000};
  EXPECT_EQ(store.Write(header, OneColumn(values)),
            InvalidInput("22003",
                         "column \"price\": row 1234 has 100.00, which does not fit numeric(4,2)"));
  values[1234] = Int128{9999};
  EXPECT_TRUE(store.Write(header, OneColumn(values)).ok());
}

TEST(Contents, KeepWhatIsOutsideARange) {
  const auto n = [](int64_t value) { return Value(Int128{value}); };
  const Row cents{n(-101), n(-100), n(100), n(101), n(999), Value()};
  const Row floats{-kInfinity, 0.0, 2.5, kInfinity, std::nan(""), Value()};
  const Row texts{"b", "", "z", "ab", "é", "a", Value()};
  const DataType money = DataType::Numeric(3, 2);
  const struct {
    DataType type;
    Row values;
    std::optional<std::string> start;
    std::optional<std::string> end;
    Row kept;
  } cases[] = {
      {money, cents, "-1.009", "1.001", {n(-101), n(101), n(999), Value()}},
      {money, cents, "1.001", "1e37", {n(-101), n(-100), n(100), Value()}},
      {money, cents, "1", "1", cents},
      {money, cents, {}, "10", {Value()}},
      {kFloat8, floats, "-0", "NaN", {-kInfinity, std::nan(""), Value()}},
      {kFloat8, floats, "2.5", {}, {-kInfinity, 0.0, Value()}},
      {kText, texts, "a", "b", {"b", "", "z", "é", Value()}},
      {kText, texts, "z", {}, {"b", "", "ab", "a", Value()}},
      {{TypeId::kInt2}, {n(32767), n(5)}, "6", "32768", {n(5)}},
      {{TypeId::kDate}, {n(0), n(1), n(2)}, "1970-01-02", "1970-01-03", {n(0), n(2)}},
  };
  for (const auto& [type, values, start, end, kept] : cases) {
    SCOPED_TRACE(TypeName(type) + " " + start.value_or("") + " " + end.value_or(""));
    Store store;
    ASSERT_TRUE(store.Write({"t", PutMode::kCreate, {{"x", type}}}, OneColumn(values)).ok());
    ASSERT_EQ(store.Write({"t", PutMode::kReplaceRange, {{"x", type}}, {{"x", start, end}}}, {}),
              absl::OkStatus());
    EXPECT_TRUE(Same(store.Read(), OneColumn(kept)));
  }
}

TEST(Cost, ARangeRewritesOnlyTheChunksThatItCuts) {
  Store store;
  Rows rows;
  for (int i = 0; i < 640; ++i) rows.push_back({Int128{1000 + i}});
  ASSERT_TRUE(store.Write({"t", PutMode::kCreate, {{"x", kInt8}}}, rows).ok());
  const size_t written = store.device.bytes_written();
  ASSERT_TRUE(
      store.Write({"t", PutMode::kReplaceRange, {{"x", kInt8}}, {{"x", "1128", "1330"}}}, {}).ok());
  EXPECT_EQ(store.Get()->source().chunks.size(), 7);
  EXPECT_EQ(store.device.bytes_written() - written, 64 * sizeof(int16_t));
}

TEST(Cost, SmallAppendsLeaveFewChunksAndRewriteLittle) {
  constexpr size_t kAppends = 3000;
  constexpr size_t kRowsEach = 8;
  Store store({.chunk_rows = 8192});
  ASSERT_TRUE(store.Write({"t", PutMode::kCreate, {{"x", kFloat8}}}, {}).ok());
  for (size_t i = 1; i <= kAppends; ++i) {
    ASSERT_TRUE(
        store.Write({"t", PutMode::kAppend, {{"x", kFloat8}}}, Rows(kRowsEach, {1.0})).ok());
    ASSERT_LE(store.Get()->source().chunks.size(), i * kRowsEach / 8192 + 10);
  }
  EXPECT_LE(store.device.bytes_written(), 7 * kAppends * kRowsEach * sizeof(double));
}

TEST(Cost, ReplacingARangeDoesNotHoardStrings) {
  const Schema schema{{"day", kInt8}, {"note", kText}};
  Store store;
  ASSERT_TRUE(store.Write({"t", PutMode::kCreate, schema}, {}).ok());
  Rows model;
  for (int round = 0; round < 200; ++round) {
    Rows rows;
    const int day = round % 3;
    for (int i = 0; i < 50; ++i) rows.push_back({Int128{day}, std::to_string(100 * round + i)});
    const RangeText range{"day", std::to_string(day), std::to_string(day + 1)};
    ASSERT_TRUE(store.Write({"t", PutMode::kReplaceRange, schema, range}, rows).ok());
    if (round >= 197) model.insert(model.end(), rows.begin(), rows.end());
    ASSERT_LE(store.Get()->source().columns[1].dictionary->entries().size(), 2 * 150);
  }
  EXPECT_TRUE(store.Read() == model);
}

}  // namespace
}  // namespace gpuagg::engine::table
