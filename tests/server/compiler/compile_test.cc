// What Prepare() and Compile() promise of a program. tests/server/exec runs such programs.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/abi/bytecode.h"
#include "server/compiler/cutoff.h"
#include "server/compiler/prepared_plan.h"
#include "server/compiler/scan_stats.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/row_function.h"
#include "server/sql/planner.h"
#include "tests/support/data_types.h"

namespace gpuagg::engine {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum kernels::Opcode;

using StatsByName = std::map<std::string, ColumnStats>;

Plan PlanOf(const std::string& sql) {
  const Schema schema = {{"i", kInt4},
                         {"j", kInt4},
                         {"big", kInt8},
                         {"f", kFloat8},
                         {"price", DataType::Numeric(10, 2)},
                         {"wide", DataType::Numeric(38, 2)},
                         {"ts", kTimestamp},
                         {"s", kText},
                         {"u", kText}};
  return PlanStatement({sql, schema}, {}).value();
}

ColumnStats Between(Int128 least, Int128 greatest, bool has_nulls = false) {
  return {.has_nulls = has_nulls, .range = ValueRange{least, greatest}};
}

ScanStats StatsFor(const Plan& plan, const StatsByName& columns, ScanStats stats = {}) {
  for (const std::string& name : plan.column_names) {
    stats.columns.push_back(columns.contains(name) ? columns.at(name) : ColumnStats{});
  }
  return stats;
}

// Compiles the query's first scan. Nothing is known of the columns that are not named.
Program Compiled(const std::string& sql, const StatsByName& columns = {},
                 const ScanStats& stats = {}) {
  const Plan plan = PlanOf(sql);
  const Stage& scan = plan.first_stage();
  return Compile(scan, FindInputs(scan), StatsFor(plan, columns, stats)).value();
}

std::vector<int> OpcodesOf(const Program& program) {
  std::vector<int> opcodes;
  for (size_t word = 0; opcodes.empty() || opcodes.back() != kEnd; word += 2) {
    kernels::Instruction instruction;
    std::memcpy(&instruction, &program.code.at(word), sizeof instruction);
    opcodes.push_back(instruction.opcode);
  }
  return opcodes;
}

int CountOf(int opcode, const Program& program) {
  return static_cast<int>(std::ranges::count(OpcodesOf(program), opcode));
}

// Whether the opcode is in the part of the program that runs once for all calls.
bool IsShared(int opcode, const Program& program) {
  const std::vector<int> opcodes = OpcodesOf(program);
  EXPECT_EQ(CountOf(kEachSet, program), 1);
  EXPECT_GT(CountOf(opcode, program), 0);
  return std::ranges::find(opcodes, opcode) < std::ranges::find(opcodes, int{kEachSet});
}

TEST(Keys, TakeOnlyTheBitsThatTheirRangesNeed) {
  const Program program = Compiled("select count(*) from t group by i, j",
                                   {{"i", Between(100, 104)}, {"j", Between(-1, 1, true)}});
  EXPECT_THAT(program.layout.keys,
              ElementsAre(KeyField{.first_bit = 0, .bits = 3, .base = 100},
                          KeyField{.first_bit = 4, .bits = 2, .base = -1, .null_bit = 3}));
  EXPECT_EQ(program.layout.key_words, 1);
  EXPECT_EQ(program.layout.words, 2);
  EXPECT_EQ(program.key_space, 3 << 4);
}

TEST(Keys, HoldAnyValueAndAreNotDenseWithoutStats) {
  const Program program = Compiled("select count(*) from t group by big");
  EXPECT_THAT(program.layout.keys,
              ElementsAre(KeyField{.first_bit = 63, .bits = 64, .base = INT64_MIN, .null_bit = 0}));
  EXPECT_EQ(program.layout.key_words, 3);
  EXPECT_EQ(program.key_space, 0);
}

TEST(Keys, WithOneBaseShareTheirBits) {
  const std::string sql = "select count(*) from t group by i - 1, i, 3 * i + 2";
  const Program program = Compiled(sql, {{"i", Between(100, 104)}});
  EXPECT_THAT(program.layout.keys,
              ElementsAre(KeyField{.bits = 3, .base = 99}, KeyField{.bits = 3, .base = 100},
                          KeyField{.bits = 3, .base = 302, .step = 3}));
  EXPECT_EQ(program.key_space, 5);
  EXPECT_EQ(CountOf(kCheckRange, program), 0);

  const Program checked = Compiled("select count(*) from t group by i, i - 1, i - 2");
  EXPECT_EQ(CountOf(kPackKey, checked), 1);
  EXPECT_EQ(CountOf(kCheckRange, checked), 2);
}

TEST(Keys, OfDatePartsAndRemaindersTakeFewBits) {
  const auto compiled = [](const std::string& key) {
    constexpr Int128 kYear = Int128{366} * 86'400'000'000;
    return Compiled("select count(*) from t group by " + key,
                    {{"ts", Between(0, 2 * kYear)}, {"i", Between(0, 1'000'000)}});
  };
  EXPECT_EQ(compiled("extract(minute from ts)").key_space, 60);
  EXPECT_EQ(compiled("extract(year from ts)").key_space, 3);
  EXPECT_EQ(compiled("i % 10").key_space, 10);
  EXPECT_EQ(compiled("i / 1000").key_space, 1001);
  EXPECT_EQ(CountOf(kCall, compiled("extract(hour from ts), extract(isodow from ts)")), 0);
}

TEST(States, OfOneBaseShareTheirWordsUnlessARowMayOverflow) {
  const std::string sql = "select sum(i + 1), avg(5 - 2 * i), sum(i) from t";
  const Program shared = Compiled(sql, {{"i", Between(0, 9, true)}});
  EXPECT_EQ(shared.layout.words, 2);
  EXPECT_EQ(shared.layout.states[3].linear, (LinearSum{0, -2, 5}));
  EXPECT_EQ(Compiled(sql).layout.words, 6);
}

TEST(Keys, OfExpressionsAndTextsAreDenseToo) {
  EXPECT_EQ(Compiled("select count(*) from t group by i + j",
                     {{"i", Between(0, 9)}, {"j", Between(5, 7)}})
                .key_space,
            12);
  EXPECT_EQ(Compiled("select count(*) from t group by s", {{"s", {.has_nulls = false}}},
                     {.text_counts = {7}})
                .key_space,
            7);
}

TEST(Keys, OfAWideTypeAreInPartsOnlyIfTheValuesAreWide) {
  const std::string sql = "select count(*) from t group by wide";
  EXPECT_EQ(Compiled(sql, {{"wide", Between(0, 99)}}).key_space, 100);
  const Program program = Compiled(sql, {{"wide", Between(0, PowerOfTen(30))}});
  EXPECT_TRUE(program.layout.keys.at(0).is_in_parts);
  EXPECT_GT(program.layout.keys.at(0).bits, 100);
  EXPECT_EQ(program.key_space, 0);
}

TEST(States, ASumTakesOneWordOnlyIfNoRowsCanOverflowIt) {
  const auto digits = [](Int128 greatest, uint64_t rows) {
    return Compiled("select sum(big) from t", {{"big", Between(0, greatest)}}, {.rows = rows})
        .layout.states.back()
        .digits;
  };
  EXPECT_EQ(digits(INT64_MAX / 1000, 1000), 1);
  EXPECT_EQ(digits(INT64_MAX / 1000 + 1, 1000), 2);
  EXPECT_EQ(digits(INT64_MAX / 1000, 1001), 2);
}

TEST(States, CountsOfColumnsWithoutNullsShareAWord) {
  const std::string sql = "select count(*), count(i), count(j) from t";
  EXPECT_EQ(Compiled(sql).layout.words, 3);
  EXPECT_EQ(Compiled(sql, {{"i", Between(0, 1)}}).layout.words, 2);
  EXPECT_EQ(Compiled(sql, {{"i", Between(0, 1)}, {"j", Between(0, 1)}}).layout.words, 1);
}

TEST(States, WideExtremesAddCandidates) {
  const std::string sql = "select min(wide), max(wide) from t";
  EXPECT_EQ(Compiled(sql).entries_per_row, 3);
  EXPECT_GT(Compiled(sql).layout.candidate_words, 0);
  const Program narrow = Compiled(sql, {{"wide", Between(0, 99)}});
  EXPECT_EQ(narrow.entries_per_row, 1);
  EXPECT_EQ(narrow.layout.candidate_words, 0);
}

TEST(Checks, OfOverflowAreDroppedOnlyWhereTheStatsProveIt) {
  const auto checks = [](const std::string& value, const StatsByName& columns) {
    const Program program = Compiled("select max(" + value + ") from t", columns);
    return CountOf(kPlusChecked, program) + CountOf(kMinusChecked, program) +
           CountOf(kTimesChecked, program) + CountOf(kCheckRange, program);
  };
  EXPECT_GT(checks("big + 1", {}), 0);
  EXPECT_GT(checks("big + 1", {{"big", Between(0, INT64_MAX)}}), 0);
  EXPECT_EQ(checks("big + 1", {{"big", Between(0, INT64_MAX - 1)}}), 0);
  EXPECT_GT(checks("big - 1", {{"big", Between(INT64_MIN, 0)}}), 0);
  EXPECT_EQ(checks("big - 1", {{"big", Between(INT64_MIN + 1, 0)}}), 0);
  EXPECT_GT(checks("i * i", {{"i", Between(-46341, 0)}}), 0);
  EXPECT_EQ(checks("i * i", {{"i", Between(-46340, 0)}}), 0);
  EXPECT_GT(checks("i + $1", {{"i", Between(0, 1)}}), 0);
  // A column's declared precision is not taken on trust.
  EXPECT_GT(checks("price", {}), 0);
  EXPECT_EQ(checks("price", {{"price", Between(0, 99)}}), 0);
}

TEST(Constants, AreCellsSoThatTheCodeIsTheSame) {
  const Program first = Compiled("select sum(f * 2) from t where i between 1 and 5");
  const Program second = Compiled("select sum(f * 3) from t where i between 20 and 70");
  EXPECT_EQ(first.code, second.code);
  EXPECT_EQ(first.layout, second.layout);
  EXPECT_EQ(first.code, Compiled("select sum(f * $1) from t where i between $2 and $3").code);
  EXPECT_THAT(second.varying, IsEmpty());
  EXPECT_EQ(second.cells.at(0).value, 20);
  EXPECT_EQ(second.cells.at(1).value, 70);
  EXPECT_EQ(FromOrdered(second.cells.back().value), 3);
}

TEST(Constants, ThatAreParametersOrTextsVaryByCall) {
  const Program program =
      Compiled("select count(*) from t where price >= 1 and price < $1::numeric(9, 3)");
  ASSERT_EQ(program.varying.size(), 1);
  const Constant& upper = program.constants.at(program.varying[0]);
  EXPECT_EQ(CellOf(Int128{2500}, upper).value().value, 249);
  EXPECT_EQ(CellOf(Int128{2501}, upper).value().value, 250);
  EXPECT_EQ(CellOf(Value(), upper).value().is_null, 1);
  EXPECT_THAT(Compiled("select max(case when i > j then s else 'none' end) from t").varying,
              testing::Not(IsEmpty()));
}

TEST(SharedRows, WorkThatUsesNoConstantComesFirst) {
  const std::string sql = "select sum(i + j) from t where big = $1";
  const StatsByName small = {{"i", Between(0, 9)}, {"j", Between(0, 9)}};
  EXPECT_EQ(CountOf(kEachSet, Compiled(sql, small)), 0);
  EXPECT_TRUE(IsShared(kPlus, Compiled(sql, small, {.shares_rows = true})));
  // Without stats the sum may fail, on rows that a call's filter drops.
  EXPECT_FALSE(IsShared(kPlus, Compiled(sql, {}, {.shares_rows = true})));
}

TEST(SharedRows, FiltersWithoutParametersRunOnce) {
  const Program program =
      Compiled("select count(*) from t where i <> $1 and j = 3", {}, {.shares_rows = true});
  EXPECT_TRUE(IsShared(kKeepBetween, program));
  EXPECT_FALSE(IsShared(kKeep, program));
  EXPECT_EQ(program.common_constants, 2);
}

TEST(FloatSums, CoverTheExponentsThatTheyAreGiven) {
  const std::string sql = "select sum(f) from t";
  const Program program = Compiled(sql);
  const StateField& sum = program.layout.states.back();
  EXPECT_TRUE(program.has_exponent_ranges);
  EXPECT_EQ((ExponentRange{sum.low_exponent, sum.digits}), DefaultExponents(StateKind::kSum));
  EXPECT_TRUE(sum.has_flags);

  const Program fitted = Compiled(sql, {{"f", Between(ToOrdered(1), ToOrdered(2))}},
                                  {.exponents = {std::nullopt, ExponentRange{-68, 3}}});
  EXPECT_EQ(fitted.layout.states.back(), (StateField{.word = 1, .digits = 3, .low_exponent = -68}));
  EXPECT_FALSE(Compiled("select sum(i), max(f) from t").has_exponent_ranges);
}

TEST(FloatSums, AWidenedRangeHoldsEveryBitOfTheOutlier) {
  const ExponentRange start = DefaultExponents(StateKind::kSum);
  const ExponentRange full = FullExponents(StateKind::kSum);
  const auto end_of = [](ExponentRange range) { return range.low_exponent + 32 * range.digits; };
  for (int exponent = -1022; exponent <= 1023; ++exponent) {
    const ExponentRange range =
        Widened(start, StateKind::kSum, {0, ToOrdered(-std::ldexp(1.5, exponent)), 0});
    ASSERT_LE(range.low_exponent, std::min(exponent - 52, start.low_exponent));
    ASSERT_GE(end_of(range), std::max(exponent + 1, end_of(start)));
    ASSERT_EQ((range.low_exponent - start.low_exponent) % 32, 0);
    ASSERT_TRUE(full.low_exponent <= range.low_exponent && end_of(range) <= end_of(full));
    ASSERT_EQ(range == start, exponent >= -80 && exponent < 80) << exponent;
  }
}

TEST(Cost, CountsEveryCallOfAFunction) {
  const auto cost = [](const std::string& value) {
    return Compiled("select 1 from t where (" + value + ") is null").row_cost;
  };
  EXPECT_EQ(cost("abs(i)") - cost("i"), kPlainCost);
  EXPECT_EQ(cost("i / j / j") - cost("i"), 2 * kDivisionCost);
  EXPECT_EQ(cost("ts + interval '1 month'") - cost("ts"), kConversionCost);
  EXPECT_EQ(cost("f + f") - cost("f"), 1);
  EXPECT_GT(cost("price / price"), cost("i / j") + 2 * kConversionCost);
}

TEST(Fp64, IsNeededOnlyForFloatArithmetic) {
  EXPECT_FALSE(Compiled("select sum(f), max(abs(f)) from t where f > 1").needs_fp64);
  EXPECT_TRUE(Compiled("select sum(f / 2) from t").needs_fp64);
}

TEST(Limits, TooManyRegistersIsAnError) {
  const auto nested = [](int depth) {
    std::string value = "j";
    for (int i = 0; i < depth; ++i)
      value = absl::StrCat("case when i > ", i, " then ", value, " + 1 else 0 end");
    return Prepare(PlanOf("select max(" + value + ") from t")).status();
  };
  EXPECT_TRUE(nested(kernels::kMaxSavedMasks / 2).ok());
  const absl::Status status = nested(kernels::kMaxSavedMasks / 2 + 1);
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr("nested too deeply"));
}

TEST(Limits, KeysThatAreTooWideAreAnError) {
  const auto with_keys = [](int count) {
    std::string sql = "select 1 from t group by i";
    for (int key = 2; key <= count; ++key) absl::StrAppend(&sql, ", i / ", key);
    return Prepare(PlanOf(sql)).status();
  };
  EXPECT_TRUE(with_keys(300).ok());
  const absl::Status status = with_keys(1664);
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr("the limit for this query is 600"));
}

TEST(Prepare, CompilesEveryScan) {
  const auto prepared = Prepare(PlanOf("select count(distinct j) from t group by i")).value();
  ASSERT_EQ(prepared->scans.size(), 2);
  EXPECT_EQ(prepared->scans[0].program.layout.keys.size(), 1);
  EXPECT_EQ(prepared->scans[1].program.layout.keys.size(), 2);
  EXPECT_EQ(prepared->max_step_rows, kMaxRowsPerTable);
}

TEST(Prepare, LeavesTextFunctionsToTheHost) {
  const auto by_table = Prepare(PlanOf("select max(length(lower(s)) + 1) from t")).value();
  const std::vector<Input>& inputs = by_table->scans[0].inputs.inputs;
  ASSERT_EQ(inputs.size(), 1);
  EXPECT_EQ(inputs[0].expr.op, Op::kAdd);
  EXPECT_TRUE(inputs[0].needs_table && !inputs[0].is_per_row());

  const auto by_row = Prepare(PlanOf("select max(length(i::text)) from t")).value();
  EXPECT_TRUE(by_row->scans[0].inputs.inputs.at(0).is_per_row());
  EXPECT_LT(by_row->max_step_rows, kMaxRowsPerTable);
}

TEST(Prepare, SortsTextsOnlyIfTheirOrderMatters) {
  const auto sorts = [](const std::string& sql) {
    return std::ranges::any_of(Prepare(PlanOf(sql)).value()->scans[0].inputs.domains,
                               &TextDomain::is_ordered);
  };
  EXPECT_FALSE(sorts("select count(*) from t where s = u group by s"));
  EXPECT_TRUE(sorts("select count(*) from t where s < u"));
  EXPECT_TRUE(sorts("select min(s) from t"));
  EXPECT_TRUE(sorts("select s from t order by s limit 3"));
}

// The names of the columns whose own codes the first scan holds, and how many tables it needs.
std::string CodedColumnsAndTables(const std::string& sql) {
  const auto prepared = Prepare(PlanOf(sql)).value();
  const ScanInputs& inputs = prepared->scans[0].inputs;
  std::string names;
  for (const Input& input : inputs.inputs) {
    if (input.domain != kNoDomain && inputs.domains[input.domain].column) {
      names += prepared->plan.column_names[input.column];
    }
  }
  std::ranges::sort(names);
  return absl::StrCat(names, std::ranges::count_if(inputs.inputs, &Input::needs_table));
}

TEST(Prepare, KeepsTheCodesOfTextsThatMeetNoOthers) {
  const std::pair<const char*, const char*> cases[] = {
      {"select count(*) from t where s = 'x' group by u", "su0"},
      {"select s, u from t where s <> $1 and u is not null", "su0"},
      {"select count(*) from t where s in ('a', 'b') or s is null", "s0"},
      {"select sum(case when s = 'a' then 1 else 0 end) from t", "s0"},
      {"select count(*) from t where s = 'x' group by lower(s)", "s1"},
      {"select max(s) from t group by u", "u1"},
      {"select s, u from t order by s limit 3", "u1"},
      {"select count(*) from t where s = u", "2"},
      {"select count(*) from t where u = 'x' group by coalesce(s, $1)", "u1"},
  };
  for (const auto& [sql, expected] : cases) EXPECT_EQ(CodedColumnsAndTables(sql), expected) << sql;
}

TEST(Constants, OfTextBoundOnlyAColumnsOwnCodes) {
  const auto kind_of_test = [](const char* sql) { return Compiled(sql).zone_filter.at(0).kind; };
  EXPECT_EQ(kind_of_test("select count(*) from t where s = 'x'"), ZoneTest::Kind::kBetween);
  EXPECT_EQ(kind_of_test("select max(s) from t where s = 'x'"), ZoneTest::Kind::kBetween);
  EXPECT_EQ(kind_of_test("select count(*) from t where s > $1"), ZoneTest::Kind::kUnknown);
}

TEST(Constants, OfTextStandForTheNearestTextOfTheirDomain) {
  using enum Constant::Role;
  ViewDictionary texts;
  for (const char* text : {"b", "d", "f"}) texts.Add(text);
  const auto numbers = [&](const char* text) {
    std::vector<int64_t> found;
    for (const Constant::Role role : {kValue, kAtLeast, kAbove, kAtMost, kBelow}) {
      found.push_back(CellOfText(text, role, texts.entries()).value);
    }
    return found;
  };
  EXPECT_THAT(numbers("a"), testing::ElementsAre(-1, 0, 0, -1, -1));
  EXPECT_THAT(numbers("d"), testing::ElementsAre(1, 1, 2, 1, 0));
  EXPECT_THAT(numbers("e"), testing::ElementsAre(-1, 2, 2, 1, 1));
  EXPECT_THAT(numbers("g"), testing::ElementsAre(-1, 3, 3, 2, 2));
}

// Whether each row passes the cutoff's filters, as "y" or "n", or "!" for an error. A row is one
// value, which all its columns have.
std::string Kept(const std::string& sql, const Cutoff& cutoff, const std::vector<Value>& rows) {
  const Plan plan = PlanOf(sql);
  const std::vector<Expr> filters =
      CutoffFilters(plan, FindInputs(plan.first_stage(), CutoffKey(plan)), {}, cutoff);
  std::string kept;
  for (const Value& row : rows) {
    const std::vector<Value> columns(plan.columns.size(), row);
    kept += 'y';
    for (size_t i = 0; i < filters.size() && kept.back() == 'y'; ++i) {
      const absl::StatusOr<Value> passes = Evaluate(filters[i], {.columns = columns});
      kept.back() = !passes.ok() ? '!' : *passes == Value(Int128{1}) ? 'y' : 'n';
    }
  }
  return kept;
}

TEST(Cutoff, DropsOnlyRowsThatSortAfterIt) {
  const std::vector<Value> rows = {Int128{4}, Int128{5}, Int128{6}, Value()};
  const auto kept = [&](const std::string& order, const Cutoff& cutoff) {
    return Kept("select i, j from t order by " + order + " limit 9", cutoff, rows);
  };
  EXPECT_EQ(kept("i", {Int128{5}}), "yynn");
  EXPECT_EQ(kept("i", {Int128{5}, true}), "ynnn");
  EXPECT_EQ(kept("i, j", {Int128{5}, true}), "yynn");
  EXPECT_EQ(kept("i desc", {Int128{5}}), "nyyy");
  EXPECT_EQ(kept("i desc nulls last", {Int128{5}, true}), "nnyn");
  EXPECT_EQ(kept("i", {Value()}), "yyyy");
  EXPECT_EQ(kept("i", {Value(), true}), "yyyn");
  EXPECT_EQ(kept("i nulls first", {Value()}), "nnny");
  EXPECT_EQ(kept("i nulls first", {Value(), true}), "nnnn");
}

TEST(Cutoff, HidesNoError) {
  EXPECT_EQ(Kept("select 10 / (j - 7) from t order by i limit 9", {Int128{5}},
                 {Int128{4}, Int128{6}, Int128{7}}),
            "yn!");
}

TEST(Cutoff, IsOnlyForTheFirstRowsOfASelection) {
  EXPECT_NE(CutoffKey(PlanOf("select i from t order by i limit 9")), nullptr);
  for (const char* sql : {"select i from t order by i", "select i from t limit 9",
                          "select i from t group by i order by i limit 9",
                          "select distinct i from t order by i limit 9",
                          "select i from t order by i::text limit 9"}) {
    EXPECT_EQ(CutoffKey(PlanOf(sql)), nullptr) << sql;
  }
}

}  // namespace
}  // namespace gpuagg::engine
