// Value indexes: the rows that they lead to, when they are built, and when they are given up.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "server/scalar/value_text.h"
#include "tests/server/zones/tables.h"
#include "tests/support/data_types.h"

namespace gpuagg::engine {
namespace {

using table::PutMode;

bool IsListed(const ChunkRows& rows) { return rows.index != nullptr; }

// Makes the call often enough for the indexes that it lacks to be wanted, and waits for them.
void KeepAsking(Tables& tables, const std::string& where,
                uint32_t calls = IndexSlot::kCallsToWant) {
  Call call(tables.Get(), where);
  call.Fit();
  for (; calls > 0; --calls) call.Find(/*uses_indexes=*/true);
  tables.catalog().indexer().AwaitIdle();
}

// The rows' numbers in ascending order. The host's copy of a list must be the pool's.
std::vector<uint64_t> NumbersOf(const Tables& tables, const std::vector<ChunkRows>& found) {
  std::vector<uint64_t> all;
  for (const ChunkRows& rows : found) {
    const std::vector<uint64_t> in_pool = tables.Numbers(rows);
    std::vector<uint64_t> on_host(rows.count, rows.chunk->first_row);
    for (uint32_t i = 0; i < rows.count; ++i) on_host[i] += RowOf(rows, i);
    EXPECT_TRUE(in_pool == on_host);
    all.insert(all.end(), in_pool.begin(), in_pool.end());
  }
  std::sort(all.data(), all.data() + all.size());
  return all;
}

constexpr int kValues = 250;
constexpr int kDays = 4;

// The first columns are stored in 8, 16, 32, 64 and 128 bits. `day` ascends through the table.
const Schema kSchema = {{"tiny", kInt2},
                        {"short", kInt4},
                        {"i", kInt4},
                        {"big", kInt8},
                        {"wide", DataType::Numeric(30, 1)},
                        {"f", kFloat8},
                        {"r", kFloat4},
                        {"price", DataType::Numeric(10, 2)},
                        {"s", kText},
                        {"day", kInt4}};
const size_t kDay = kSchema.size() - 1;
constexpr const char* kTypeNames[] = {"int2",   "int4",   "int4",          "int8", "numeric(30,1)",
                                      "float8", "float4", "numeric(10,2)", "text"};

Value ValueOf(size_t column, int64_t n) {
  const Int128 centred = n - kValues / 2;
  switch (column) {
    case 0:
      return centred;
    case 1:
      return 3 * centred;
    case 2:
      return 100'003 * centred;
    case 3:
      return (int64_t{1} << 55) * centred + n;
    case 4:
      return (Int128{1} << 70) * centred;
    case 5:
      return static_cast<double>(centred) / 3;
    case 6:
      return static_cast<double>(centred) / 8;
    case 7:
      return 25 * centred;
    default:
      return absl::StrCat("s", n);
  }
}

// Draws a table whose rows are copies of a few, so that a filter is evaluated on just those.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {
    Row row(kSchema.size());
    for (int n = 0; n < kValues; ++n) {
      for (size_t column = 0; column < kDay; ++column) {
        const bool is_null = (column + seed) % 3 == 0 && Below(10) == 0;
        row[column] = is_null ? Value() : ValueOf(column, static_cast<int64_t>(Below(kValues)));
      }
      if (n == 1 || n == 2) {
        row[3] = n == 1 ? RangeOfType(kInt8).least : RangeOfType(kInt8).greatest;
        row[5] = row[6] = n == 1 ? -HUGE_VAL : std::nan("");
      }
      for (int day = 0; day < kDays; ++day) {
        row[kDay] = Int128{day};
        originals_.push_back(row);
      }
    }
  }

  size_t Below(size_t end) { return random_() % end; }

  // One value has a third of the rows, and the others range from common to absent.
  Repeats Rows(size_t count) {
    Repeats rows;
    for (size_t row = 0; row < count; ++row) {
      const size_t n = Below(3) == 0 ? 0 : Below(1 + Below(kValues));
      original_of_row_.push_back(n * kDays + row * kDays / count);
      rows.push_back({originals_[original_of_row_.back()]});
    }
    return rows;
  }

  std::vector<uint64_t> NeededRows(const Call& call, RowRange within) const {
    std::vector<char> is_needed;
    is_needed.reserve(originals_.size());
    for (const Row& row : originals_) is_needed.push_back(call.Needs(row) ? 1 : 0);
    std::vector<uint64_t> needed;
    for (uint64_t row = within.first; row < within.end(); ++row) {
      if (is_needed[original_of_row_[row]] != 0) needed.push_back(row);
    }
    return needed;
  }

  // The test has @ for the column, and # for each constant.
  std::string Fill(std::string test, size_t column, bool may_use_parameters = true) {
    const int64_t near = static_cast<int64_t>(Below(kValues + 10)) - 5;
    for (size_t at = test.find('#'); at != std::string::npos; at = test.find('#')) {
      const int64_t n = Below(3) == 0 ? Below(kValues) : near + Below(4);
      std::string text = FormatValue(ValueOf(column, n), kSchema[column].type);
      if (may_use_parameters && Below(2) == 0) {
        parameters_.push_back(Below(20) == 0 ? "NULL" : text);
        text = absl::StrCat("$", parameters_.size());
      } else {
        text = absl::StrCat("'", text, "'");
      }
      test.replace(at, 1, absl::StrCat(text, "::", kTypeNames[column]));
    }
    return absl::StrReplaceAll(test, {{"@", kSchema[column].name}});
  }

  std::string Where(size_t column) {
    parameters_.clear();
    std::vector<std::string> tests = {Test(column)};
    while (Below(3) == 0) tests.push_back(Test(Below(kDay)));
    const auto day = [this] { return absl::StrCat(Below(kDays)); };
    if (Below(3) == 0) {
      tests.push_back(Pick({"day = " + day(), "day >= " + day(), "day IN (0, 3)", "day <> 1"}));
    }
    if (Below(4) == 0) {
      tests.push_back(Pick({"100 / tiny > 0", "big = 9223372036854775807", "f = 'NaN'",
                            "big = -9223372036854775807 - 1", "r = '-Infinity'", "short / 7 = 3",
                            "tiny * -2 IN (4, 10, -30)", "(tiny = 3 OR short = 30)"}));
    }
    std::shuffle(tests.begin(), tests.end(), random_);
    return absl::StrJoin(tests, " AND ");
  }
  const std::vector<std::string>& parameters() const { return parameters_; }

 private:
  std::string Pick(const std::vector<std::string>& choices) {
    return choices[Below(choices.size())];
  }

  std::string Test(size_t column) {
    return Fill(Pick({"@ = #", "@ = #", "@ = #", "@ IN (#, #)", "@ IN (#, #, #, #, #, NULL)",
                      "(@ = # OR @ = #)", "@ BETWEEN # AND #", "@ < #", "@ >= #", "@ <> #",
                      "(@ = # OR @ IS NULL)", "@ IS NULL", "@ IS NOT DISTINCT FROM #"}),
                column);
  }

  std::mt19937_64 random_;
  std::vector<Row> originals_;
  std::vector<size_t> original_of_row_;
  std::vector<std::string> parameters_;
};

TEST(Indexes, ListEachNeededRowOnce) {
  constexpr size_t kRows = 50'000;
  std::vector<int> uses_of_column(kDay);
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    Generator generator(seed);
    Tables tables({.chunk_rows = std::array<size_t, 3>{9001, 20'000, kRows}[seed % 3]});
    const Repeats rows = generator.Rows(kRows);
    const auto middle = rows.begin() + static_cast<ptrdiff_t>(generator.Below(kRows));
    ASSERT_TRUE(tables.Put(kSchema, {rows.begin(), middle}).ok());
    ASSERT_TRUE(tables.Put(kSchema, {middle, rows.end()}, PutMode::kAppend).ok());
    for (size_t column = 0; column < kDay; ++column) {
      KeepAsking(tables, generator.Fill("@ IN (#, #, #, #)", column, /*may_use_parameters=*/false));
    }
    for (size_t query = 0; query < 30 * kDay; ++query) {
      const size_t column = query % kDay;
      const std::string where = generator.Where(column);
      SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", where, " with ",
                                absl::StrJoin(generator.parameters(), ", ")));
      Call call(tables.Get(), where, generator.parameters());
      if (generator.Below(3) != 0) call.Fit();
      RowRange within{0, kRows};
      if (generator.Below(2) == 0) {
        within.first = generator.Below(kRows / 2);
        within.count = generator.Below(kRows - within.first + 1);
      }
      const std::vector<ChunkRows> found = call.Find(within, /*uses_indexes=*/true);
      const std::vector<uint64_t> numbers = NumbersOf(tables, found);
      ASSERT_TRUE(std::ranges::adjacent_find(numbers) == numbers.end());
      ASSERT_TRUE(numbers.empty() ||
                  (numbers.front() >= within.first && numbers.back() < within.end()));
      ASSERT_TRUE(std::ranges::includes(numbers, generator.NeededRows(call, within)));
      ASSERT_LE(numbers.size(), CountOf(call.Find(within)));
      for (const ChunkRows& part : found) {
        const IndexSlot* slot = part.chunk->columns[column].index_slot;
        if (IsListed(part) && slot->Get().get() == part.index) ++uses_of_column[column];
      }
    }
  }
  for (size_t column = 0; column < kDay; ++column) {
    const bool is_wide = kSchema[column].type.is_wide();
    EXPECT_EQ(uses_of_column[column] == 0, is_wide) << kSchema[column].name;
  }
}

// A table in time order, in which the tenants take turns.
class Tenants : public ::testing::Test {
 protected:
  static constexpr uint64_t kTenants = 200;
  static constexpr uint64_t kChunkRows = 20'000;
  static constexpr uint64_t kRows = 3 * kChunkRows;

  static absl::Status Put(Tables& tables, RowRange rows, PutMode mode = PutMode::kReplace) {
    Repeats repeats;
    for (uint64_t id = rows.first; id < rows.end(); ++id) {
      repeats.push_back({{Int128{id}, Int128{id % kTenants}, Int128{id % 7}, Int128{id / 8000}}});
    }
    return tables.Put({{"id", kInt4}, {"tenant", kInt4}, {"weekday", kInt4}, {"month", kInt4}},
                      repeats, mode);
  }

  static void Stock(Tables& tables) {
    ASSERT_TRUE(Put(tables, {0, kRows}).ok());
    KeepAsking(tables, "tenant = 7");
    ASSERT_GT(IndexBytes(tables), 0);
  }

  // Puts another table, whose values take this many bytes.
  static absl::Status PutFiller(Tables& tables, size_t bytes) {
    return tables.Put({{"x", kInt8}}, {{{Int128{1} << 40}, bytes / sizeof(int64_t)}},
                      PutMode::kReplace, "filler");
  }

  static size_t IndexBytes(Tables& tables) { return tables.catalog().indexer().host_bytes(); }

  static std::vector<uint64_t> Found(Tables& tables, const std::string& where) {
    Call call(tables.Get(), where);
    call.Fit();
    return NumbersOf(tables, call.Find(/*uses_indexes=*/true));
  }

  static std::vector<uint64_t> Every(uint64_t step, uint64_t first, uint64_t end = kRows) {
    std::vector<uint64_t> rows;
    for (uint64_t row = first; row < end; row += step) rows.push_back(row);
    return rows;
  }
};

TEST_F(Tenants, GetAnIndexOnceEnoughCallsHaveAsked) {
  Tables tables({.chunk_rows = kChunkRows});
  ASSERT_TRUE(Put(tables, {0, kRows}).ok());
  KeepAsking(tables, "tenant = 7", IndexSlot::kCallsToWant - 1);
  EXPECT_EQ(IndexBytes(tables), 0);
  KeepAsking(tables, "tenant = 8", 1);
  EXPECT_EQ(Found(tables, "tenant = 9"), Every(kTenants, 9));
  EXPECT_EQ(Found(tables, "tenant IN (9, 109)"), Every(kTenants / 2, 9));
  // Reading the rows side by side costs less than so many lists do.
  EXPECT_EQ(Found(tables, "tenant < 100").size(), kRows);
}

TEST_F(Tenants, GetNoIndexThatWouldSpareFewRows) {
  Tables tables({.chunk_rows = kChunkRows});
  ASSERT_TRUE(Put(tables, {0, kRows}).ok());
  for (const char* where : {"id = 30000", "id BETWEEN 100 AND 50000", "month = 3", "weekday = 2",
                            "tenant = 7 AND id < 2000", "tenant = 7 OR weekday = 2"}) {
    KeepAsking(tables, where);
    EXPECT_EQ(IndexBytes(tables), 0) << where;
  }
}

TEST_F(Tenants, GetAnIndexOnlyInTheChunksThatAreRead) {
  Tables tables({.chunk_rows = kChunkRows});
  ASSERT_TRUE(Put(tables, {0, kRows}).ok());
  KeepAsking(tables, absl::StrCat("tenant = 7 AND id >= ", 2 * kChunkRows));
  EXPECT_EQ(Found(tables, "tenant = 7").size(), 2 * kChunkRows + kChunkRows / kTenants);
}

TEST_F(Tenants, KeepTheirIndexesOverAnAppend) {
  Tables tables({.chunk_rows = kChunkRows});
  ASSERT_NO_FATAL_FAILURE(Stock(tables));
  uint64_t rows = kRows;
  // The second append rewrites the chunk that the first one began.
  for (const uint64_t more : {kChunkRows / 2, kChunkRows / 2}) {
    ASSERT_TRUE(Put(tables, {rows, more}, PutMode::kAppend).ok());
    rows += more;
    const std::vector<uint64_t> found = Found(tables, "tenant = 7");
    EXPECT_TRUE(std::ranges::includes(found, Every(kTenants, 7, rows)));
    EXPECT_LE(found.size(), kRows / kTenants + rows - kRows);
    KeepAsking(tables, "tenant = 7");
    EXPECT_EQ(Found(tables, "tenant = 7"), Every(kTenants, 7, rows));
  }
}

TEST_F(Tenants, LoseTheirIndexesWithTheLastCallOnTheirTable) {
  Tables tables({.chunk_rows = kChunkRows});
  ASSERT_NO_FATAL_FAILURE(Stock(tables));
  {
    Call call(tables.Get(), "tenant = 7");
    const std::vector<ChunkRows> found = call.Find(/*uses_indexes=*/true);
    ASSERT_TRUE(Put(tables, {5, kRows}).ok());
    KeepAsking(tables, "tenant = 7");
    EXPECT_EQ(Found(tables, "tenant = 7"), Every(kTenants, 2));
    ASSERT_TRUE(tables.catalog().Drop("t").ok());
    ASSERT_TRUE(PutFiller(tables, kMiB).ok());
    ASSERT_TRUE(tables.catalog().Drop("filler").ok());
    EXPECT_EQ(NumbersOf(tables, found), Every(kTenants, 7));
  }
  EXPECT_EQ(IndexBytes(tables), 0);
  EXPECT_EQ(tables.catalog().host_bytes(), 0);
  EXPECT_EQ(tables.catalog().pool_bytes(), 0);
}

TEST_F(Tenants, HaveTheirIndexesInAPoolThatIsRefilled) {
  Tables tables({.chunk_rows = kChunkRows});
  ASSERT_NO_FATAL_FAILURE(Stock(tables));
  tables.LosePool();
  ASSERT_TRUE(tables.catalog().pools().Refill(0).ok());
  EXPECT_EQ(Found(tables, "tenant = 7"), Every(kTenants, 7));
}

TEST_F(Tenants, GiveTheHostsMemoryBackToAPut) {
  constexpr size_t kLimit = 4 * kMiB;
  Tables tables({.chunk_rows = kChunkRows, .max_host_bytes = kLimit});
  ASSERT_NO_FATAL_FAILURE(Stock(tables));
  const size_t free_bytes = kLimit - tables.catalog().host_bytes();
  const absl::Status status = PutFiller(tables, free_bytes + IndexBytes(tables) / 4);
  ASSERT_TRUE(status.ok()) << status;
  KeepAsking(tables, "tenant = 7");
  EXPECT_EQ(IndexBytes(tables), 0);
  EXPECT_EQ(Found(tables, "tenant = 7").size(), kRows);

  ASSERT_TRUE(tables.catalog().Drop("filler").ok());
  KeepAsking(tables, "tenant = 7");
  EXPECT_EQ(Found(tables, "tenant = 7"), Every(kTenants, 7));
  EXPECT_TRUE(absl::IsResourceExhausted(PutFiller(tables, kLimit)));
}

TEST_F(Tenants, GiveThePoolsRoomBackToAPut) {
  constexpr size_t kPoolBytes = 2 * kMiB;
  Tables tables({.chunk_rows = kChunkRows, .pool_bytes = kPoolBytes});
  ASSERT_NO_FATAL_FAILURE(Stock(tables));
  const size_t bytes = kPoolBytes - tables.catalog().pool_bytes() + kRows;
  ASSERT_TRUE(PutFiller(tables, bytes).ok());
  EXPECT_EQ(tables.Get("filler")->device_rows(), bytes / sizeof(int64_t));
  KeepAsking(tables, "tenant = 7");
  EXPECT_EQ(IndexBytes(tables), 0);

  ASSERT_TRUE(tables.catalog().Drop("filler").ok());
  KeepAsking(tables, "tenant = 7");
  EXPECT_EQ(Found(tables, "tenant = 7"), Every(kTenants, 7));
}

}  // namespace
}  // namespace gpuagg::engine
