#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/data/time_zone.h"
#include "server/data/types.h"
#include "server/plan/expression.h"
#include "server/plan/joins.h"

// A plan is a list of stages. A *stage* reads a source, drops the rows that fail its filters, and
// puts the rest into a *sink*. The source is the plan's input (a table, a batch or a subquery's
// result, with any joins: see joins.h), or the output of an earlier stage.
//
// A stage that reads the input is a *scan*. Scans come first in the list. Their expressions are
// compiled to bytecode and run on a device, and the other stages run on the host.
//
// The first stage makes the query's *groups*. For each group it keeps *states*, such as a count and
// a sum, from which the *aggregates*, such as an average, are computed. The last stage filters and
// orders the groups, and its rows are the result. A DISTINCT aggregate, a percentile or a mode adds
// two stages in between: a scan that counts each value in each group, and a stage that reads those
// counts.
//
// Under *grouping sets*, a group's last key is the number of its set, and the keys that its set
// lacks are NULL. The scans make the groups of the first sets. The host *rolls up* each of the
// others, by merging the groups of a set that has all of its keys.

namespace gpuagg::engine {

// What a device keeps for each group. States are exact, and merge in any order.
enum class StateKind : uint8_t {
  kCount,          // of the rows where no argument is NULL; takes any number of them
  kSum,            // an exact number or a float
  kSumOfProducts,  // two exact numbers or two floats; skips NaN and the infinities
  kMin,            // any type
  kMax,
  kBitAnd,  // an integer or a bool
  kBitOr,
  kBitXor,
};

// Skips the rows that fail `filter`, without evaluating `args`, and those with a NULL argument.
struct State {
  StateKind kind = StateKind::kCount;
  std::vector<Expr> args;
  std::optional<Expr> filter;

  bool operator==(const State&) const = default;
};

struct SortKey {
  Expr expr;
  bool descending = false;
  bool nulls_first = false;

  bool operator==(const SortKey&) const = default;
};

enum class Sink : uint8_t {
  // Keeps the states of each group of equal keys. Without keys it has one group, even of no rows.
  kAggregate,
  // Keeps the rows, in order. In the plan each is a group of its own: the key is kRowPosition, and
  // each selected value is a kMin state. A large scan returns them as columns: see row_columns.h.
  kRows,
  // Keeps the first rows under `order_by`, as far as `limit` needs them.
  kTopN,
  // Keeps all rows, under `order_by`.
  kSort,
  // Finds the values at given ranks in each group.
  kQuantiles,
  // Finds the most frequent value in each group.
  kModes,
};

// Which of the keys a grouping set has. It does not cover the key that is the set's number.
using KeySet = std::vector<bool>;

struct GroupingSet {
  static constexpr int kScanned = -1;

  KeySet keys;
  int source = kScanned;  // or the number of the earlier set that it is rolled up from
};

struct Stage {
  static constexpr int kInput = -1;

  int source = kInput;  // or the index of an earlier stage
  // A row must pass all of them. They run in this order, each on the rows that are left.
  std::vector<Expr> filters;
  Sink sink = Sink::kAggregate;

  // Only in a scan. A scan that counts values has the first stage's keys and then the value, which
  // its filters keep from being NULL. For a row value it has two or more fields instead, which may
  // be NULL. Its one state is a count.
  std::vector<Expr> keys;
  std::vector<State> states;
  // The plan's scanned grouping sets, if there are several. Each row then joins a group of each,
  // with the set's number in place of the constant that `keys` has for it.
  std::vector<KeySet> key_sets;

  size_t groups_per_row() const { return key_sets.empty() ? 1 : key_sets.size(); }

  // Only in the last stage, where they apply in this order after the filters.
  bool distinct = false;  // drops repeated output rows
  std::vector<SortKey> order_by;
  // int8, made of constants and parameters. NULL is the same as none.
  std::optional<Expr> offset;
  std::optional<Expr> limit;

  // Sets the last stage's sink to suit its `order_by` and `limit`.
  void ChooseOutputSink() {
    sink = order_by.empty() ? Sink::kRows : limit ? Sink::kTopN : Sink::kSort;
  }

  bool operator==(const Stage&) const = default;
};

// Each comment lists what Aggregate::states holds. If the count is 0, every aggregate except a
// count is NULL.
enum class AggregateKind : uint8_t {
  kCount,  // count; also regr_count
  kSum,    // count, sum
  kAvg,    // count, sum; also regr_avgx and regr_avgy
  kState,  // count, and a min, max or bit state that is the result as it stands

  // count, sum(x), sum(x*x)
  kVarPop,
  kVarSamp,
  kStddevPop,
  kStddevSamp,
  kSumOfSquaredDeviations,  // regr_sxx and regr_syy

  // count, sum(x), sum(y), sum(x*y)
  kCovarPop,
  kCovarSamp,
  kRegrSxy,
  // those four, then sum(x*x)
  kRegrSlope,
  kRegrIntercept,
  // those five, then sum(y*y)
  kRegrR2,
  kCorr,

  // No states: Aggregate::stage computes these. So it does a kSum or a kAvg of distinct values.
  kCountDistinct,
  kPercentileCont,  // the value is a float8
  kPercentileDisc,
  kMode,
};

struct Aggregate {
  AggregateKind kind = AggregateKind::kCount;
  DataType type;
  std::vector<int> states;  // indexes into the first stage's states
  int stage = 0;
  // Percentiles only. The fraction is a float8 made of constants and parameters.
  std::optional<Expr> fraction;
  bool descending = false;  // also for a mode
  // The fraction is one of an array, which PostgreSQL checks only for a group that has values.
  bool is_in_array = false;
  // For a sum, average or variance whose terms were padded with zeros to one scale: the kMax state
  // of the scales that they had before. -1 if there is none.
  int scale_state = -1;
  // A kPercentileCont may give one of the two values that it lies between, which can have any type.
  enum class Neighbor : uint8_t { kNeither, kBefore, kAfter };
  Neighbor neighbor = Neighbor::kNeither;

  bool operator==(const Aggregate&) const = default;
};

struct Output {
  std::string name;
  Expr expr;
  // What DISTINCT has to compare in place of `expr`: the unconstrained numeric that it rounds to a
  // float8, or an interval's span.
  std::optional<Expr> exact;
};

// What EXPLAIN makes of a query: a description, or a description of one run.
enum class Explain : uint8_t { kNo, kPlan, kAnalyze };

struct Subquery;
struct Version1Plan;

// A query, planned for one schema and one set of parameter types. Immutable once made.
struct Plan {
  Relation root;
  std::vector<Join> joins;
  // Keys that let GROUP BY leave out their relations' other columns.
  std::vector<RelationKey> grouped_keys;
  std::vector<int> columns;               // the schema's columns that the query reads, ascending
  std::vector<std::string> column_names;  // as `columns`
  Schema enum_columns;                    // those of `columns` that are enums
  // A parameter that was inferred to be numeric has precision 0: its values decide its scale.
  std::vector<DataType> parameter_types;
  // Indexes of the parameters whose values shape the plan, as in `= ANY($1)` and `round(x, $1)`. A
  // plan made without their values can be described but not run.
  std::vector<int> structural_parameters;
  // The parameter that now() reads, if the query calls it. It follows the request's own. A plan
  // that was made without it can be described but not run.
  std::optional<int> clock_parameter;
  TimeZone time_zone;  // the request's

  std::vector<Stage> stages{{}, {.source = 0, .sink = Sink::kRows}};
  size_t scan_count = 1;
  // By number. The scanned ones come first, and no set has fewer keys than the last.
  std::vector<GroupingSet> grouping_sets;

  // What the last stage's expressions read of a group, besides its keys.
  std::vector<Aggregate> aggregates;
  std::vector<Output> outputs;

  Explain explain = Explain::kNo;
  // The columns that the client gets: those of `outputs`, or the text of an EXPLAIN.
  Schema result_schema;
  // Plans the statement again, to read partial states of format version 1: see version_1_plan.h.
  std::function<absl::Status(Version1Plan&)> plan_version_1;

  // These are only in a statement's own plan, and not in those of its subqueries.
  // Each subquery reads only the results of earlier ones. Null if the plan needs none run first.
  std::shared_ptr<const std::vector<Subquery>> subqueries;
  // From this parameter on, each subquery has Subquery::kParameters for its value.
  int first_subquery_parameter = 0;
  // What any of the plans reads of the first table that the statement names, which may be a batch.
  std::vector<int> first_table_columns;

  // Whether it only scans one table, so that its rows may come in parts.
  bool reads_one_table() const {
    return joins.empty() && grouped_keys.empty() && subqueries == nullptr;
  }
  // The join whose side has this one of `columns`, or null for the root.
  const Join* JoinOf(int column) const { return FindJoin(joins, column); }

  std::span<const Stage> scans() const { return {stages.data(), scan_count}; }
  const Stage& first_stage() const { return stages.front(); }
  Stage& first_stage() { return stages.front(); }
  const Stage& last_stage() const { return stages.back(); }
  Stage& last_stage() { return stages.back(); }
  // Whether it is a plain selection, with no grouping.
  bool selects_rows() const { return first_stage().sink == Sink::kRows; }
  bool rolls_up() const {
    return !grouping_sets.empty() && grouping_sets.back().source != GroupingSet::kScanned;
  }
  // Whether it has the grouping set (), which has a group even of no rows.
  bool has_grand_total() const {
    return !grouping_sets.empty() &&
           grouping_sets.back().keys == KeySet(grouping_sets.back().keys.size());
  }

  // Inserts a stage after the other scans, or before the last stage, and returns its index.
  // REQUIRES: its source is the input or a scan.
  int AddStage(Stage stage) {
    const size_t index = stage.source == Stage::kInput ? scan_count++ : stages.size() - 1;
    stages.insert(stages.begin() + static_cast<ptrdiff_t>(index), std::move(stage));
    for (Aggregate& aggregate : aggregates) {
      if (static_cast<size_t>(aggregate.stage) >= index) ++aggregate.stage;
    }
    return static_cast<int>(index);
  }
};

struct Subquery {
  enum class Use : uint8_t {
    kRows,    // as a relation
    kValue,   // its parameters are the columns of its only row, or NULL
    kExists,  // its first parameter is whether it has a row
  };
  static constexpr int kParameters = 2;

  Use use = Use::kRows;
  // The result is the rows of each in turn, as in UNION ALL. None if nothing uses the result.
  std::vector<Plan> arms;
  Schema schema;
  std::vector<int> columns;  // those of the schema that are used, and so are the arms' outputs
};

}  // namespace gpuagg::engine
