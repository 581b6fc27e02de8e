// Staged calls on a real server. A call's answer must have the same bits whether it runs alone,
// among others or after a retry, and those are the bits of the same SQL on rows sent as a batch,
// which is never staged.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gpuagg/client.h"
#include "tests/server/exec/support/ways.h"
#include "tests/support/server_process.h"

namespace gpuagg::test {
namespace {

using Outcome = absl::StatusOr<Result>;

constexpr int32_t kRows = 40'000;
constexpr char kStaged[] = "Strategy: staged call";

// ROWS stands for the rows whose ids are from $1 to before $2. $3 is a small number.
constexpr std::array kShapes = {
    "SELECT k, count(*), sum(n) FROM ROWS GROUP BY k ORDER BY 2 DESC LIMIT $3",
    "SELECT k, sum(n), max(f) FROM ROWS GROUP BY k ORDER BY sum(n) NULLS FIRST LIMIT 9 OFFSET $3",
    "SELECT t, u, sum(f) FROM ROWS GROUP BY t, u ORDER BY sum(f) DESC NULLS LAST LIMIT $3",
    "SELECT t, avg(m) FROM ROWS GROUP BY t ORDER BY t DESC LIMIT $3",
    "SELECT s, min(t), var_pop(f) FROM ROWS GROUP BY s ORDER BY min(t), avg(r) LIMIT $3",
    "SELECT d, sum(m) FROM ROWS GROUP BY d HAVING count(*) > $3 OR avg(s) > 60",
    "SELECT k, n, count(*) FROM ROWS GROUP BY k, n HAVING min(s) > 3 * $3 + 60 LIMIT 2000",
    "SELECT date_trunc('week', ts), bool_and(b) FROM ROWS AND t LIKE '%1_' GROUP BY 1 LIMIT $3",
    "SELECT count(DISTINCT k), count(DISTINCT t), count(DISTINCT s) FROM ROWS AND s > $3",
    "SELECT u, count(DISTINCT n), count(DISTINCT d) FILTER (WHERE s < $3) FROM ROWS GROUP BY u",
    "SELECT k, count(DISTINCT f) FROM ROWS GROUP BY k ORDER BY 2 DESC LIMIT $3",
    "SELECT median(f), percentile_disc(0.99) WITHIN GROUP (ORDER BY n DESC) FROM ROWS AND s < $3",
    "SELECT b, percentile_cont($3 / 20.0) WITHIN GROUP (ORDER BY f), median(s) FROM ROWS GROUP BY "
    "b",
    "SELECT k, median(r), count(DISTINCT u) FROM ROWS GROUP BY k ORDER BY 2 DESC LIMIT $3",
    "SELECT id, t, f FROM ROWS ORDER BY f DESC NULLS LAST LIMIT $3",
    "SELECT id, n FROM ROWS ORDER BY b, s DESC LIMIT 20 OFFSET $3",
    "SELECT id, u, m FROM ROWS AND n > 0 LIMIT $3",
    // For some values of $3, a row fails in the first of these, and a group in the second.
    "SELECT s, sum(1000 / (id % 1000 + 9 - $3)) FROM ROWS GROUP BY s ORDER BY 2 LIMIT 5",
    "SELECT t FROM ROWS GROUP BY t ORDER BY sum(s) / (count(*) - $3) LIMIT 5",
};

struct Call {
  int32_t first = 0;
  int32_t end = 0;
  int32_t number = 0;

  std::vector<Value> values() const {
    return {Value::Int4(first), Value::Int4(end), Value::Int4(number)};
  }
};

// Calls of one SQL text, and what each must give.
struct Case {
  std::string sql;
  std::vector<Call> calls;
  std::vector<Lines> answers;
  std::vector<bool> is_staged;  // when it is alone, by EXPLAIN
};

// The parameters of a request with several calls.
class Parameters {
 public:
  explicit Parameters(std::span<const Call> calls) {
    for (const Call& call : calls) {
      numbers_[0].push_back(call.first);
      numbers_[1].push_back(call.end);
      numbers_[2].push_back(call.number);
    }
    for (const std::vector<int32_t>& numbers : numbers_) {
      columns_.push_back(ColumnView::Int4("", numbers));
    }
  }
  Parameters(const Parameters&) = delete;
  Parameters& operator=(const Parameters&) = delete;

  Calls calls() const { return {.parameters = columns_}; }

 private:
  std::array<std::vector<int32_t>, 3> numbers_;
  std::vector<ColumnView> columns_;
};

Lines AnswerOf(const Outcome& outcome) {
  return outcome.ok() ? LinesOf(*outcome) : Lines{"error " + SqlState(outcome.status())};
}

void ExpectAnswer(const Outcome& outcome, const Case& c, size_t index) {
  const Call& call = c.calls[index];
  EXPECT_EQ(AnswerOf(outcome), c.answers[index])
      << c.sql << " with " << call.first << ", " << call.end << ", " << call.number;
}

void ExpectAnswers(const Outcome& outcome, const Case& c) {
  ASSERT_TRUE(outcome.ok()) << c.sql << ": " << outcome.status();
  for (size_t i = 0; i < c.calls.size(); ++i) ExpectAnswer(outcome->call(i), c, i);
}

class StagedCalls : public ::testing::Test {
 protected:
  static Client Connect() {
    static const ServerProcess server({"--chunk-rows=9000"});
    return Client({.address = server.address(), .retry = {.max_attempts = 1}});
  }

  // Each test's table has a name of its own, so that the server has learnt nothing about its SQL.
  explicit StagedCalls(Floats floats = Floats::kEveryday)
      : table_(MakeRows({.rows = kRows, .keys = 20'000, .texts = 700, .floats = floats})) {
    static int tables = 0;
    name_ = absl::StrCat("t", ++tables);
    Store(client_, name_, table_.columns());
  }
  ~StagedCalls() override { EXPECT_TRUE(client_.DropTable(name_).ok()); }

  int32_t Below(size_t end) { return static_cast<int32_t>(random_() % end); }

  Case MakeCase(const std::string& shape, const std::vector<Call>& calls) {
    Case c{absl::StrReplaceAll(shape, {{"ROWS", name_ + " WHERE id >= $1 AND id < $2"}}), calls};
    for (const Call& call : calls) {
      c.answers.push_back(
          AnswerOf(client_.Aggregate({.sql = c.sql,
                                      .columns = table_.Slice(call.first, call.end - call.first),
                                      .parameters = call.values()})));
      c.is_staged.push_back(AnswerOf(Alone("EXPLAIN " + c.sql, call)).at(0) == kStaged);
    }
    return c;
  }

  // Most calls read a few thousand rows at most. -1 is no valid limit, offset or fraction.
  std::vector<Case> RandomCases(size_t calls_each) {
    std::vector<Case> cases;
    for (const char* shape : kShapes) {
      std::vector<Call> calls(calls_each);
      for (Call& call : calls) {
        const int32_t rows =
            Below(12) == 0 ? kRows - Below(2) * Below(kRows) : Below(1 << Below(13));
        const int32_t first = Below(kRows - rows + 1);
        call = {first, first + rows, Below(22) - 1};
      }
      cases.push_back(MakeCase(shape, calls));
    }
    return cases;
  }

  Outcome Alone(const std::string& sql, const Call& call) {
    return client_.AggregateUnary({.sql = sql, .parameters = call.values()});
  }

  // Submits a random call of a random case, or now and then all the calls of one.
  void SubmitAny(Client& client, const std::vector<Case>& cases) {
    const Case& c = cases[Below(cases.size())];
    if (Below(12) == 0) {
      client.Submit({.sql = c.sql, .calls = Parameters(c.calls).calls()},
                    [&c](const Outcome& outcome) { ExpectAnswers(outcome, c); });
      return;
    }
    const size_t index = Below(c.calls.size());
    const bool is_staged = c.is_staged[index];
    staged_ += is_staged ? 1 : 0;
    client.Submit({.sql = c.sql, .parameters = c.calls[index].values()},
                  [this, &c, index, is_staged](const Outcome& outcome) {
                    ExpectAnswer(outcome, c, index);
                    if (is_staged && outcome.ok() && outcome->execution().requests_in_launch > 1) {
                      ++shared_;
                    }
                  });
  }

  const Table table_;
  std::string name_;
  Client client_ = Connect();
  std::mt19937_64 random_{23};  // NOLINT(cert-msc51-cpp)
  // Of the single calls that SubmitAny() has sent.
  int staged_ = 0;
  std::atomic<int> shared_ = 0;
};

TEST_F(StagedCalls, EachShapeAloneGivesTheAnswerOfABatch) {
  int failures = 0;
  for (const Case& c : RandomCases(10)) {
    for (size_t i = 0; i < c.calls.size(); ++i) {
      const Outcome outcome = Alone(c.sql, c.calls[i]);
      ExpectAnswer(outcome, c, i);
      failures += outcome.ok() ? 0 : 1;
    }
    EXPECT_GT(std::ranges::count(c.is_staged, true), c.calls.size() / 2) << c.sql;
  }
  EXPECT_GT(failures, 5);
  EXPECT_LT(failures, 30);
}

TEST_F(StagedCalls, TheCallsOfARequestShareLaunches) {
  size_t calls = 0;
  size_t launches = 0;
  for (const Case& c : RandomCases(24)) {
    // The first run teaches the server how much room the calls need.
    const Parameters parameters(c.calls);
    ExpectAnswers(client_.Aggregate({.sql = c.sql, .calls = parameters.calls()}), c);
    const Outcome again = client_.Aggregate({.sql = c.sql, .calls = parameters.calls()});
    ASSERT_NO_FATAL_FAILURE(ExpectAnswers(again, c));
    calls += c.calls.size();
    launches += again->execution().launches;
  }
  EXPECT_LT(launches, calls / 2);
}

TEST_F(StagedCalls, ARangeOfRowsNarrowsACallAsItsFilterDoes) {
  for (const Case& c : RandomCases(6)) {
    std::vector<Call> unbounded;
    std::vector<uint64_t> starts;
    std::vector<uint64_t> counts;
    for (const Call& call : c.calls) {
      // The filter ends each call, well within its range.
      unbounded.push_back({0, call.end, call.number});
      starts.push_back(call.first);
      counts.push_back(kRows - call.first);
    }
    const Parameters parameters(unbounded);
    Calls calls = parameters.calls();
    calls.row_starts = starts;
    calls.row_counts = counts;
    ExpectAnswers(client_.Aggregate({.sql = c.sql, .calls = calls}), c);
  }
}

// A group that is last in one half may be first in the whole.
TEST_F(StagedCalls, PartialStatesAreNotPruned) {
  for (const char* shape : kShapes) {
    if (std::string_view(shape).starts_with("SELECT id")) continue;  // a selection has no states
    const Case c = MakeCase(shape, {{1000, 4000, 4}});
    std::vector<std::string> states;
    const Parameters parameters(c.calls);
    for (const uint64_t start : {0, 2500}) {
      const uint64_t count = start == 0 ? 2500 : kRows - start;
      Calls half = parameters.calls();
      half.row_starts = {&start, 1};
      half.row_counts = {&count, 1};
      const Outcome part = client_.Aggregate({.sql = c.sql, .calls = half, .partial_states = true});
      ASSERT_TRUE(part.ok()) << c.sql << ": " << part.status();
      states.insert(states.end(), part->partial_states().begin(), part->partial_states().end());
    }
    Scan scan = client_.StartScan(
        {.sql = c.sql, .schema = table_.schema(), .parameters = c.calls[0].values()});
    scan.Merge(states).IgnoreError();
    ExpectAnswer(scan.Finish(), c, 0);
  }
}

// A staged program depends on the least and greatest values of the table, and on its texts.
TEST_F(StagedCalls, APlanFollowsItsTableAsThatGrows) {
  Store(client_, name_, table_.Slice(0, 100));
  std::vector<Case> cases;
  for (const char* shape : kShapes) {
    const Case& c = cases.emplace_back(MakeCase(shape, {{0, 100, 4}, {0, 3000, 4}}));
    ExpectAnswer(Alone(c.sql, c.calls[1]), c, 0);
  }
  Store(client_, name_, table_.Slice(100, 2900), PutMode::kAppend);
  for (const Case& c : cases) ExpectAnswer(Alone(c.sql, c.calls[1]), c, 1);
}

TEST_F(StagedCalls, AnEntryMayBeWiderThanLocalMemory) {
  std::string shape = "SELECT b";
  for (int i = 0; i < 270; ++i) absl::StrAppend(&shape, ", var_pop(f + ", i, ")");
  const Case c = MakeCase(shape + " FROM ROWS GROUP BY b ORDER BY b LIMIT $3", {{0, 200, 2}});
  ExpectAnswer(Alone(c.sql, c.calls[0]), c, 0);
}

TEST_F(StagedCalls, LaterStagesThatWouldMakeALaunchLongRunOnTheHost) {
  const auto explain = [&](const std::string& shape) {
    return AnswerOf(
        client_.Aggregate({.sql = "EXPLAIN " + absl::StrReplaceAll(shape, {{"ROWS", name_}})}));
  };
  const auto prunes = ::testing::Contains(::testing::HasSubstr("on the device and then the host"));
  std::string percentiles = "SELECT median(s)";
  std::string sort_keys = "SELECT id FROM ROWS GROUP BY id ORDER BY sum(s)";
  EXPECT_EQ(explain(percentiles + " FROM ROWS").at(0), kStaged);
  EXPECT_THAT(explain(sort_keys + " LIMIT 3"), prunes);
  for (int i = 0; i < 900; ++i) {
    absl::StrAppend(&percentiles, ", percentile_disc(", i, " / 1000.0) WITHIN GROUP (ORDER BY s)");
    absl::StrAppend(&sort_keys, ", sum(s) * 1.5 + ", i);
  }
  EXPECT_THAT(explain(percentiles + " FROM ROWS").at(0),
              ::testing::AllOf(::testing::StartsWith("Strategy"), ::testing::Ne(kStaged)));
  EXPECT_THAT(
      explain(sort_keys + " LIMIT 3"),
      ::testing::AllOf(::testing::Contains(::testing::HasSubstr("Top-N")), ::testing::Not(prunes)));
}

TEST_F(StagedCalls, AnyMixOnStreamsGivesEachCallItsOwnAnswer) {
  const std::vector<Case> cases = RandomCases(8);
  std::array clients = {Connect(), Connect(), Connect()};
  for (int i = 0; i < 900; ++i) SubmitAny(clients[Below(clients.size())], cases);
  for (Client& client : clients) client.Wait();
  EXPECT_GT(staged_, 450);
  EXPECT_GT(shared_, staged_ / 2);
}

TEST_F(StagedCalls, CancelledAndLateCallsHarmNoOther) {
  using absl::StatusCode;
  const std::vector<Case> cases = RandomCases(4);
  // No device finishes these before they are stopped.
  const Parameters endless(std::vector<Call>(100'000, {0, kRows / 2 - 5000, 1}));
  std::atomic<int> stopped = 0;
  for (int round = 0; round < 60; ++round) {
    const bool is_late = round % 2 == 0;
    const StatusCode code = is_late ? StatusCode::kDeadlineExceeded : StatusCode::kCancelled;
    const std::chrono::milliseconds timeout(is_late ? 1 + Below(3) : 0);
    const Case& c = cases[Below(cases.size())];
    std::vector<RequestId> ids = {
        client_.Submit({.sql = c.sql, .parameters = c.calls[0].values(), .timeout = timeout},
                       [&c, code](const Outcome& outcome) {
                         if (outcome.status().code() != code) ExpectAnswer(outcome, c, 0);
                       })};
    if (round % 10 < 2) {
      ids.push_back(client_.Submit({.sql = c.sql, .calls = endless.calls(), .timeout = timeout},
                                   [&stopped, code](const Outcome& outcome) {
                                     stopped += outcome.status().code() == code;
                                   }));
    }
    for (int i = 0; i < 5; ++i) SubmitAny(client_, cases);
    for (const RequestId id : ids) {
      if (!is_late) client_.Cancel(id);
    }
    if (round % 10 == 9) client_.Wait();
  }
  EXPECT_EQ(stopped, 12);
  EXPECT_GT(shared_, 0);
}

// The server sizes a call by what earlier calls of the plan needed, and runs it again if that was
// too little.
class Retries : public StagedCalls {
 protected:
  using StagedCalls::StagedCalls;

  // `modest` needs little, and `greedy` more than the server then expects.
  void ExpectRetry(const std::string& shape, const Call& modest, const Call& greedy) {
    const Case alone = MakeCase(shape, {modest, greedy});
    ASSERT_THAT(alone.is_staged, ::testing::Each(true));
    for (size_t i = 0; i < alone.calls.size(); ++i) {
      const Outcome outcome = Alone(alone.sql, alone.calls[i]);
      ASSERT_TRUE(outcome.ok()) << outcome.status();
      ExpectAnswer(outcome, alone, i);
      EXPECT_EQ(outcome->execution().launches > 1, i == 1) << "only the greedy call runs again";
    }

    // Another output makes another plan.
    const auto variant = [&](const char* output) {
      Case c =
          MakeCase(absl::StrReplaceAll(shape, {{" FROM", absl::StrCat(", ", output, " FROM")}}),
                   {modest, modest, greedy, modest, greedy, modest});
      ExpectAnswer(Alone(c.sql, modest), c, 0);
      return c;
    };
    const Case request = variant("min(s)");
    ExpectAnswers(
        client_.Aggregate({.sql = request.sql, .calls = Parameters(request.calls).calls()}),
        request);
    const Case stream = variant("max(s)");
    for (size_t i = 0; i < stream.calls.size(); ++i) {
      client_.Submit({.sql = stream.sql, .parameters = stream.calls[i].values()},
                     [&, i](const Outcome& outcome) { ExpectAnswer(outcome, stream, i); });
    }
    client_.Wait();
  }
};

TEST_F(Retries, ATableFills) {
  ExpectRetry("SELECT k, sum(n) FROM ROWS GROUP BY k ORDER BY 2 LIMIT $3", {0, 100, 5},
              {0, 15'000, 5});
}

TEST_F(Retries, ATableFillsBeforeItsValuesAreRanked) {
  ExpectRetry("SELECT k, median(f), count(DISTINCT t) FROM ROWS GROUP BY k ORDER BY 2 LIMIT $3",
              {0, 100, 5}, {25'000, kRows, 5});
}

TEST_F(Retries, MoreGroupsSurviveThanThereIsRoomFor) {
  ExpectRetry("SELECT k, sum(n) FROM ROWS GROUP BY k HAVING min(s) >= $3", {0, 9000, 100},
              {0, 9000, -90});
}

// The device cannot order groups whose averages are equal.
TEST_F(Retries, ATableFillsAndThenTooManyGroupsTie) {
  ExpectRetry("SELECT k, count(*) FROM ROWS GROUP BY k ORDER BY avg(s / 100) LIMIT $3",
              {0, 100, 200}, {0, 15'000, 200});
}

class RetriesOfFloats : public Retries {
 protected:
  RetriesOfFloats() : Retries(Floats::kRareOutliers) {}
};

TEST_F(RetriesOfFloats, TermsAreBeyondTheDigitsOfTheirSums) {
  ExpectRetry("SELECT t, sum(f * r) FROM ROWS GROUP BY t ORDER BY 2 DESC LIMIT $3", {0, 20, 5},
              {0, 15'000, 5});
}

TEST_F(RetriesOfFloats, ACallWithCollectionsFallsBackToItsScans) {
  ExpectRetry("SELECT t, sum(f * r), median(n), count(DISTINCT s) FROM ROWS GROUP BY t LIMIT $3",
              {0, 20, 5}, {0, 15'000, 5});
}

}  // namespace
}  // namespace gpuagg::test
