// Runs shared passes on a real device, with calls whose bounds are random, and compares each call's
// answer with a plain loop's. It goes below the choice of strategy, so few rows are enough.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/data/batch_source.h"
#include "server/device/devices.h"
#include "server/engine/engine.h"
#include "server/exec/fused_calls.h"
#include "server/exec/shared_scans.h"
#include "server/result/accumulator.h"
#include "server/sql/planner.h"

namespace gpuagg::engine {
namespace {

using Number = std::optional<int64_t>;
using Parameters = std::array<Number, 3>;
using Lines = std::vector<std::vector<Number>>;

constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
constexpr int64_t kGreatest = std::numeric_limits<int64_t>::max();
constexpr int64_t kTenants = 40;

struct Row {
  Number tenant, ts, k, v, divisor;
};
constexpr Row kFailingRow{.tenant = 3, .ts = 5, .divisor = 0};
constexpr std::array kMembers = {&Row::tenant, &Row::ts, &Row::k, &Row::v, &Row::divisor};

bool AtMost(Number a, Number b) { return a && b && *a <= *b; }
bool Less(Number a, Number b) { return a && b && *a < *b; }
bool Equal(Number a, Number b) { return a && a == b; }

// $1 is a tenant, and $2 and $3 are times.
struct Filter {
  const char* sql;
  std::function<bool(const Row&, const Parameters&)> keeps;
};

const Filter& TenantAndTime() {
  static const Filter filter{
      "ts >= $2 and ts < $3 and tenant = $1", [](const Row& r, const Parameters& p) {
        return Equal(r.tenant, p[0]) && AtMost(p[1], r.ts) && Less(r.ts, p[2]);
      }};
  return filter;
}

std::vector<Filter> AllFilters() {
  using P = const Parameters&;
  return {
      TenantAndTime(),
      {"ts between $2 and $3",
       [](const Row& r, P p) { return AtMost(p[1], r.ts) && AtMost(r.ts, p[2]); }},
      {"ts > $2 and tenant <= $1 and ts <= $3",
       [](const Row& r, P p) {
         return Less(p[1], r.ts) && AtMost(r.tenant, p[0]) && AtMost(r.ts, p[2]);
       }},
      {"tenant >= $1 and tenant < $1 + 7 and v > 0 and k in (0, 2, 3, 7, 9)",
       [](const Row& r, P p) {
         return AtMost(p[0], r.tenant) && r.tenant < *p[0] + 7 && r.v > 0 && r.k && r.k != 1;
       }},
      {"tenant + k > $1 and v is not null and ts < $3",
       [](const Row& r, P p) {
         return r.tenant && r.k && Less(p[0], *r.tenant + *r.k) && r.v && Less(r.ts, p[2]);
       }},
      {"ts <= $3 and k <> $1 % 2",
       [](const Row& r, P p) { return AtMost(r.ts, p[2]) && r.k && p[0] && r.k != *p[0] % 2; }},
      {"k >= $1 % 4", [](const Row& r, P p) { return p[0] && AtMost(*p[0] % 4, r.k); }},
      {"v < 0", [](const Row& r, P) { return Less(r.v, 0); }},
  };
}

std::string SqlOf(const Filter& filter, bool has_key) {
  return absl::StrCat("select ", has_key ? "k" : "null::int8",
                      ", count(*), count(*) filter (where v > 100), sum(v)::int8, max(v), "
                      "bit_xor(v), sum(v::float8)::int8 from t where ",
                      filter.sql, has_key ? " group by k order by k nulls first" : "");
}

Lines PlainAnswer(const std::vector<Row>& rows, const Filter& filter, bool has_key,
                  const Parameters& parameters) {
  std::map<Number, std::vector<Number>> groups;
  if (!has_key) groups[std::nullopt];
  for (const Row& row : rows) {
    if (filter.keeps(row, parameters)) groups[has_key ? row.k : std::nullopt].push_back(row.v);
  }
  Lines lines;
  for (const auto& [key, values] : groups) {
    int64_t large = 0;
    Number sum, greatest, bits;
    for (const Number& v : values) {
      if (!v) continue;
      large += *v > 100 ? 1 : 0;
      sum = sum.value_or(0) + *v;
      greatest = std::max(greatest, v);
      bits = bits.value_or(0) ^ *v;
    }
    lines.push_back({key, std::ssize(values), large, sum, greatest, bits, sum});
  }
  return lines;
}

Column ColumnOf(size_t rows, const std::function<Number(size_t)>& number_at) {
  Column column;
  column.Reset({TypeId::kInt8});
  for (size_t row = 0; row < rows; ++row) {
    const Number number = number_at(row);
    column.Append(number ? Value(Int128{*number}) : Value());
  }
  return column;
}

// A query, with the calls that it brings to a pass.
struct Caller {
  std::vector<Parameters> parameters;
  std::vector<Column> columns;
  Query query;
  SharedScanQuery shared;
};

struct Setting {
  const char* name;
  TuningChoice tuning;
  Specializing specializing;
};

class SharedPass : public ::testing::TestWithParam<Setting> {
 protected:
  void SetUp() override { ASSERT_EQ(engine_.Start(), absl::OkStatus()); }

  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  Number OrNull(int64_t number) { return Below(16) == 0 ? Number() : number; }

  // Times lie in clusters, so that many bounds share a bucket and rows often meet a bound exactly.
  int64_t Time() {
    if (has_extreme_times_ && Below(12) == 0) {
      return Below(2) == 0 ? kLeast + Below(2) : kGreatest - Below(2);
    }
    return (Below(9) - 4) * time_step_ + Below(30);
  }

  void MakeRows(size_t count, int64_t time_step, bool has_extreme_times) {
    time_step_ = time_step;
    has_extreme_times_ = has_extreme_times;
    rows_.resize(count);
    for (Row& row : rows_) {
      row = {OrNull(Below(1 + Below(kTenants))), OrNull(Time()), OrNull(Below(4)),
             OrNull(Below(2000) - 1000), 1};
    }
    rows_[count / 2] = kFailingRow;
    columns_.clear();
    batch_.Reset(kMembers.size(), count);
    for (const auto member : kMembers) {
      columns_.push_back(ColumnOf(count, [&](size_t row) { return rows_[row].*member; }));
      ASSERT_EQ(batch_.SetColumn(columns_.size() - 1, columns_.back().view()), absl::OkStatus());
    }
    // A resident table would have measured these.
    measured_.assign(batch_.source().columns.begin(), batch_.source().columns.end());
    measured_[0].stats.range = {0, kTenants};
    measured_[2].stats.range = {0, 3};
    measured_[3].stats.range = {-1000, 1000};
  }

  std::vector<Parameters> RandomCalls(size_t count) {
    std::vector<Parameters> calls;
    while (calls.size() < count) {
      Parameters call = {OrNull(Below(1 + Below(kTenants + 9)) - 1), OrNull(Time()),
                         OrNull(Time())};
      if (call[1] > call[2] && Below(8) > 0) std::swap(call[1], call[2]);
      calls.push_back(!calls.empty() && Below(8) == 0 ? calls[Below(std::ssize(calls))] : call);
    }
    return calls;
  }

  std::unique_ptr<Caller> Prepare(const std::string& sql, std::vector<Parameters> calls) {
    auto caller = std::make_unique<Caller>();
    caller->parameters = std::move(calls);
    Query& query = caller->query;
    Statement statement{.sql = sql};
    for (const char* name : {"tenant", "ts", "k", "v", "divisor"}) {
      statement.schema.push_back({name, {TypeId::kInt8}});
    }
    statement.parameters.assign(3, {DataType{TypeId::kInt8}});
    query.prepared = engine::Prepare(PlanStatement(statement, limits_).value()).value();
    query.source = batch_.source();
    query.source.columns = measured_;
    query.call_count = caller->parameters.size();
    for (size_t i = 0; i < statement.parameters.size(); ++i) {
      caller->columns.push_back(
          ColumnOf(query.call_count, [&](size_t call) { return caller->parameters[call][i]; }));
    }
    for (const Column& column : caller->columns) query.parameters.push_back(column.view());
    SharedScanQuery& shared = caller->shared;
    shared.rows = query.RangeOf(0);
    shared.scan.Reset(query, 0, scheduler_.max_block_bytes());
    EXPECT_EQ(shared.Compile(0, query.call_count), absl::OkStatus());
    EXPECT_EQ(shared.MakeCalls(0, query.call_count), absl::OkStatus());
    return caller;
  }

  Lines AnswerOf(const SharedScanCall& call) {
    EXPECT_EQ(call.status, absl::OkStatus());
    EXPECT_FALSE(call.must_leave());
    const Plan& plan = call.query->scan.query().plan();
    Accumulator accumulator;
    accumulator.Reset(plan, {}, limits_);
    EXPECT_EQ(accumulator.Add(0, call.entries(), /*keys_are_new=*/false), absl::OkStatus());
    std::vector<Column> columns(plan.outputs.size());
    for (Column& column : columns) column.Reset({TypeId::kInt8});
    EXPECT_EQ(accumulator.Finish(columns), absl::OkStatus());
    Lines lines(columns[0].rows);
    for (size_t row = 0; row < lines.size(); ++row) {
      for (const Column& column : columns) {
        lines[row].push_back(column.view().IsNull(row) ? Number()
                                                       : ElementAt<int64_t>(column.values, row));
      }
    }
    return lines;
  }

  void ExpectPlainAnswers(const Caller& caller, const Filter& filter, bool has_key) {
    for (size_t call = 0; call < caller.parameters.size(); ++call) {
      ASSERT_EQ(AnswerOf(caller.shared.calls[call]),
                PlainAnswer(rows_, filter, has_key, caller.parameters[call]))
          << SqlOf(filter, has_key) << ::testing::PrintToString(caller.parameters[call]);
    }
  }

  static std::vector<SharedScanCall*> CallsOf(const std::vector<std::unique_ptr<Caller>>& callers) {
    std::vector<SharedScanCall*> calls;
    for (const auto& caller : callers) {
      for (SharedScanCall& call : caller->shared.calls) calls.push_back(&call);
    }
    return calls;
  }

  // Runs one pass, in which two queries bring each filter. Most calls must meet their rows through
  // an index.
  void CheckPass(const std::vector<Filter>& filters, bool has_key, size_t calls_each) {
    std::vector<std::unique_ptr<Caller>> callers;
    callers.reserve(2 * filters.size());
    for (size_t i = 0; i < 2 * filters.size(); ++i) {
      callers.push_back(Prepare(SqlOf(filters[i / 2], has_key), RandomCalls(calls_each)));
    }
    const std::vector<SharedScanCall*> calls = CallsOf(callers);
    size_t indexed = 0;
    for (const FusedCalls& task : Fuse(calls, scheduler_.max_block_bytes())) {
      if (task.indexed) indexed += task.calls.size();
    }
    EXPECT_GT(indexed, calls.size() * 3 / 4);
    size_t released = 0;
    RunSharedPass(scheduler_, calls, [&](SharedScanCall&) { ++released; });
    EXPECT_EQ(released, calls.size());
    for (size_t i = 0; i < callers.size(); ++i) {
      ExpectPlainAnswers(*callers[i], filters[i / 2], has_key);
    }
  }

  const Limits limits_;
  Scheduler scheduler_{FindDevices({.tuning = GetParam().tuning,
                                    .specializing = GetParam().specializing,
                                    .arena_bytes = 4 * kMiB,
                                    .slots = 1,
                                    .group_buffer_bytes = kMiB,
                                    .pool_bytes = kMiB})
                           .value(),
                       {}};
  // A specialised launch waits for its kernel to be compiled.
  Engine engine_{scheduler_, limits_, {.watchdog = {.hang_time = absl::Minutes(10)}}};
  std::mt19937_64 random_{17};  // NOLINT(cert-msc51-cpp)
  std::vector<Row> rows_;

 private:
  int64_t time_step_ = 0;
  bool has_extreme_times_ = false;
  std::deque<Column> columns_;
  BatchSource batch_;
  std::vector<SourceColumn> measured_;
};

// A team's cache has room for the smaller of these tables, and not for the larger.
TEST_P(SharedPass, FewRows) {
  MakeRows(300, 1000, /*has_extreme_times=*/false);
  CheckPass({TenantAndTime()}, /*has_key=*/false, 4);
  CheckPass({AllFilters()[4]}, /*has_key=*/true, 20);
}

using GenericSharedPass = SharedPass;

TEST_P(GenericSharedPass, EachCallGetsItsOwnAnswer) {
  for (const int64_t time_step : {int64_t{30}, int64_t{100'000}, int64_t{1} << 60}) {
    for (const bool has_key : {false, true}) {
      MakeRows(1000 + Below(1000), time_step, /*has_extreme_times=*/time_step > 30 && has_key);
      CheckPass(AllFilters(), has_key, 12 + Below(60));
    }
  }
}

TEST_P(GenericSharedPass, CallsThatNeedTooManyRegionsAreDivided) {
  MakeRows(1000, 1000, /*has_extreme_times=*/true);
  CheckPass({AllFilters()[2]}, /*has_key=*/true, 256);
}

TEST_P(GenericSharedPass, ARowFailsOnlyTheCallsThatReachIt) {
  MakeRows(2000, 1000, /*has_extreme_times=*/false);
  const Filter filter{"tenant = $1 and 1 / divisor = 1 and ts >= $2 and ts < $3",
                      TenantAndTime().keeps};
  std::vector<Parameters> calls = RandomCalls(60);
  calls[7] = {3, 5, 6};
  calls[8] = {3, 4, 5};
  const auto caller = Prepare(SqlOf(filter, false), calls);
  SharedScans(scheduler_).Run(caller->shared, 1);
  for (size_t i = 0; i < calls.size(); ++i) {
    const SharedScanCall& call = caller->shared.calls[i];
    EXPECT_EQ(call.execution.retries, 1);
    if (filter.keeps(kFailingRow, calls[i])) {
      EXPECT_EQ(SqlStateOf(call.status), "22012");
    } else {
      EXPECT_EQ(AnswerOf(call), PlainAnswer(rows_, filter, false, calls[i]));
    }
  }
}

TEST_P(GenericSharedPass, ACallThatLeavesTakesNothingFromTheOthers) {
  MakeRows(2000, 1000, /*has_extreme_times=*/false);
  std::vector<std::unique_ptr<Caller>> callers;
  for (size_t i = 0; i < 24; ++i) {
    callers.push_back(Prepare(SqlOf(TenantAndTime(), true), RandomCalls(1)));
    if (i % 3 == 0) callers[i]->query.interruption = [] { return absl::CancelledError(); };
  }
  // A caller's memory goes as soon as it is released.
  RunSharedPass(scheduler_, CallsOf(callers), [&](SharedScanCall& call) {
    if (!absl::IsCancelled(call.status)) return;
    std::erase_if(callers,
                  [query = call.query](const auto& caller) { return &caller->shared == query; });
  });
  ASSERT_EQ(callers.size(), 16);
  for (const auto& caller : callers) ExpectPlainAnswers(*caller, TenantAndTime(), true);
}

constexpr std::array<Setting, 4> kSettings = {{
    {"CpuGeneric", TuningChoice::kCpu, Specializing::kNever},
    {"GpuGeneric", TuningChoice::kGpu, Specializing::kNever},
    {"CpuSpecialized", TuningChoice::kCpu, Specializing::kAlways},
    {"GpuSpecialized", TuningChoice::kGpu, Specializing::kAlways},
}};

std::string NameOf(const ::testing::TestParamInfo<Setting>& info) { return info.param.name; }

INSTANTIATE_TEST_SUITE_P(, SharedPass, ::testing::ValuesIn(kSettings), NameOf);
INSTANTIATE_TEST_SUITE_P(, GenericSharedPass, ::testing::Values(kSettings[0], kSettings[1]),
                         NameOf);

}  // namespace
}  // namespace gpuagg::engine
