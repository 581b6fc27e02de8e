#include "tests/server/exec/support/ways.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

namespace gpuagg::test {
namespace {

using Random = std::mt19937_64;
using Outcome = absl::StatusOr<Result>;

// Some of the batches are empty.
std::vector<std::vector<ColumnView>> RandomBatches(const Table& table, Random& random) {
  std::vector<size_t> cuts = {0, table.row_count()};
  for (size_t left = 1 + random() % 4; left > 0; --left) {
    cuts.push_back(random() % 8 == 0 ? cuts.back() : random() % (table.row_count() + 1));
  }
  std::ranges::sort(cuts);
  std::vector<std::vector<ColumnView>> batches;
  for (size_t i = 1; i < cuts.size(); ++i) {
    batches.push_back(table.Slice(cuts[i - 1], cuts[i] - cuts[i - 1]));
  }
  return batches;
}

Outcome Alone(Client& client, const Question& question, Random& /*random*/) {
  return client.AggregateUnary({.sql = question.sql, .columns = question.table.columns()});
}

Outcome AmongOthers(Client& client, const Question& question, Random& random) {
  const auto submit_others = [&] {
    for (const Plain query : {Plain::kTotals, Plain::kCountsByText, Plain::kSelection}) {
      const size_t count = std::min<size_t>(random() % 100, question.rows.size());
      client.Submit({.sql = FreshSql(query), .columns = question.table.Slice(0, count)},
                    [expected = PlainAnswer(query, std::span(question.rows).first(count))](
                        const Outcome& result) { EXPECT_TRUE(Gives(result, expected)); });
    }
  };
  Outcome outcome;
  submit_others();
  client.Submit({.sql = question.sql, .columns = question.table.columns()},
                [&](const Outcome& result) { outcome = result; });
  submit_others();
  client.Wait();
  return outcome;
}

template <bool kIsResident>
Outcome AsOneOfManyCalls(Client& client, const Question& question, Random& random) {
  const size_t margin = 1 + random() % 70;
  Rows rows = MakeRows({.rows = 2 * margin, .keys = 50, .texts = 50, .seed = random()});
  rows.insert(rows.begin() + static_cast<ptrdiff_t>(margin), question.rows.begin(),
              question.rows.end());
  const std::vector<uint64_t> starts = {rows.size() - margin, 0, margin, 1};
  const std::vector<uint64_t> counts = {margin, 0, question.rows.size(), margin};
  const Table table(rows);
  Request request{.sql = question.sql, .calls = Calls{.row_starts = starts, .row_counts = counts}};
  if (kIsResident) {
    Store(client, TableOf(question.sql), table.columns());
  } else {
    request.columns = table.columns();
  }
  const Outcome all = client.Aggregate(request);
  EXPECT_TRUE(!kIsResident || client.DropTable(TableOf(question.sql)).ok());
  return all.ok() ? all->call(2) : all;
}

// Calls that are too large for one launch share a scan, if their plan allows it.
Outcome FromAppendedRows(Client& client, const Question& question, Random& random) {
  PutMode mode = PutMode::kCreate;
  for (const auto& batch : RandomBatches(question.table, random)) {
    Store(client, TableOf(question.sql), batch, std::exchange(mode, PutMode::kAppend));
  }
  Outcome alone;
  client.Submit({.sql = question.sql}, [&](const Outcome& result) { alone = result; });
  const Outcome pair = client.Aggregate({.sql = question.sql, .calls = Calls{.count = 2}});
  client.Wait();
  EXPECT_TRUE(client.DropTable(TableOf(question.sql)).ok());
  if (!alone.ok()) return alone;
  EXPECT_TRUE(Gives(pair.ok() ? pair->call(1) : pair, LinesOf(*alone)));
  return alone;
}

Outcome InBatches(Client& client, const Question& question, Random& random) {
  Scan scan = client.StartScan({.sql = question.sql, .schema = question.table.schema()});
  for (const auto& batch : RandomBatches(question.table, random)) scan.Write(batch).IgnoreError();
  return scan.Finish();
}

Outcome Shuffled(Client& client, const Question& question, Random& random) {
  Rows rows = question.rows;
  std::shuffle(rows.begin(), rows.end(), random);
  return client.Aggregate({.sql = question.sql, .columns = Table(rows).columns()});
}

// One batch goes as rows, somewhere among the states of the others.
Outcome FromPartialStates(Client& client, const Question& question, Random& random) {
  auto batches = RandomBatches(question.table, random);
  std::shuffle(batches.begin(), batches.end(), random);
  std::vector<std::string> states;
  for (const auto& batch : std::span(batches).subspan(1)) {
    Outcome part =
        client.Aggregate({.sql = question.sql, .columns = batch, .partial_states = true});
    if (!part.ok()) return part;
    states.insert(states.end(), part->partial_states().begin(), part->partial_states().end());
  }
  std::shuffle(states.begin(), states.end(), random);
  const size_t before = random() % (states.size() + 1);
  Scan scan = client.StartScan({.sql = question.sql, .schema = question.table.schema()});
  scan.Merge(absl::MakeConstSpan(states).first(before)).IgnoreError();
  scan.Write(batches[0]).IgnoreError();
  scan.Merge(absl::MakeConstSpan(states).subspan(before)).IgnoreError();
  return scan.Finish();
}

int LaunchesOf(const Outcome& result) {
  return result.ok() ? static_cast<int>(result->execution().launches) : 0;
}

}  // namespace

std::span<const Way> AllWays() {
  static constexpr std::array kWays = {
      Way{"alone", Alone},
      Way{"among other requests", AmongOthers},
      Way{"as one of many calls", AsOneOfManyCalls<false>},
      Way{"as a range of a resident table", AsOneOfManyCalls<true>},
      Way{"from a resident table that grew by appends", FromAppendedRows},
      Way{"in batches", InBatches},
      Way{"shuffled", Shuffled, /*needs_aggregates=*/true},
      Way{"from partial states", FromPartialStates, /*needs_aggregates=*/true},
  };
  return kWays;
}

std::string_view TableOf(std::string_view sql) {
  const std::string_view rest = sql.substr(sql.rfind(" FROM t") + std::strlen(" FROM "));
  return rest.substr(0, rest.find(' '));
}

gpuagg::Table Store(Client& client, std::string_view name, absl::Span<const ColumnView> columns,
                    PutMode mode, const std::optional<ValueRange>& range) {
  std::vector<Field> schema;
  for (const ColumnView& view : columns) schema.push_back({std::string(view.name()), view.type()});
  Put put = client.StartPut({.table = name, .mode = mode, .schema = schema, .range = range});
  put.Write(columns).IgnoreError();
  const absl::StatusOr<gpuagg::Table> stored = put.Commit();
  EXPECT_TRUE(stored.ok()) << stored.status();
  return stored.value_or(gpuagg::Table{});
}

Outcome ScanWhole(Client& client, std::string_view sql, const Table& table) {
  Scan scan = client.StartScan({.sql = sql, .schema = table.schema()});
  scan.Write(table.columns()).IgnoreError();
  return scan.Finish();
}

bool MatchesInKernel(Client& client, Request request) {
  const std::string sql = "EXPLAIN " + std::string(request.sql);
  request.sql = sql;
  return std::ranges::count(LinesOf(client.Aggregate(request).value()),
                            "LIKE: in the kernel, for each row that reaches it") == 1;
}

int ExpectPlainAnswer(Client& client, Plain query, const Rows& rows) {
  const Table table(rows);
  const Lines expected = PlainAnswer(query, rows);
  const std::string request_sql = FreshSql(query);
  const std::string scan_sql = FreshSql(query);
  Outcome result;
  for (const char* plan : {"new", "used"}) {
    SCOPED_TRACE(::testing::Message()
                 << request_sql << " on " << rows.size() << " rows, with a " << plan << " plan");
    result = client.Aggregate({.sql = request_sql, .columns = table.columns()});
    EXPECT_TRUE(Gives(result, expected));
    EXPECT_TRUE(Gives(ScanWhole(client, scan_sql, table), expected)) << "as a scan";
  }
  return LaunchesOf(result);
}

int ExpectPlainCalls(Client& client, Plain query, const Rows& rows,
                     std::span<const uint64_t> counts) {
  const std::string sql = FreshSql(query);
  const Outcome all =
      client.Aggregate({.sql = sql,
                        .columns = Table(rows).columns(),
                        .calls = Calls{.row_counts = {counts.data(), counts.size()}}});
  EXPECT_TRUE(all.ok()) << all.status();
  std::span left(rows);
  for (size_t call = 0; all.ok() && call < counts.size(); left = left.subspan(counts[call++])) {
    const auto verdict = Gives(all->call(call), PlainAnswer(query, left.first(counts[call])));
    EXPECT_TRUE(verdict) << sql << ", call " << call << " of " << counts.size() << ", on "
                         << counts[call] << " rows";
    if (!verdict) break;
  }
  return LaunchesOf(all);
}

}  // namespace gpuagg::test
