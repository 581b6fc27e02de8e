#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/core/expression.h"
#include "server/core/types.h"

namespace gpuagg::engine {

// What a device keeps per group. States are exact, and merge in any order.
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

// One pass over the rows. Without keys it has exactly one group, even of no rows.
struct Scan {
  // A row must pass all of them. They run in this order, each on the rows that are left.
  std::vector<Expr> filters;
  std::vector<Expr> keys;
  std::vector<State> states;

  bool operator==(const Scan&) const = default;
};

// Each comment lists Aggregate::states. A count of 0 makes the result NULL, but for the counts.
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

  // No states: these read Aggregate::scan.
  kCountDistinct,
  kPercentileCont,  // the value is a float8
  kPercentileDisc,
};

struct Aggregate {
  AggregateKind kind = AggregateKind::kCount;
  DataType type;
  std::vector<int> states;  // indexes into Plan::scans[0].states
  int scan = 0;
  // Percentiles only. The fraction is a float8 made of constants and parameters.
  std::optional<Expr> fraction;
  bool descending = false;
  // For a sum, average or variance whose terms were padded with zeros to one scale: the kMax state
  // of the scales that they had before. -1 if there is none.
  int scale_state = -1;

  bool operator==(const Aggregate&) const = default;
};

struct Output {
  std::string name;
  Expr expr;
  // The unconstrained numeric that `expr` rounds to a float8, if DISTINCT has to compare it.
  std::optional<Expr> exact;
};

struct SortKey {
  Expr expr;
  bool descending = false;
  bool nulls_first = false;
};

// A query, planned for one schema and one set of parameter types. Immutable once made.
struct Plan {
  std::string table;                      // the FROM name
  std::vector<int> columns;               // the schema's columns that the query reads, ascending
  std::vector<std::string> column_names;  // as `columns`
  // A parameter that was inferred to be numeric has precision 0: its values decide its scale.
  std::vector<DataType> parameter_types;
  // Indexes of the parameters whose values shape the plan, as in `= ANY($1)` and `round(x, $1)`. A
  // plan made without their values can be described but not run.
  std::vector<int> structural_parameters;

  // scans[0] makes the groups. Each other scan counts how often each value of one expression occurs
  // in each group: its keys are those of scans[0] and then that value, which its filters keep from
  // being NULL, and its one state is a count.
  std::vector<Scan> scans;
  // A plain selection is a grouping by kRowPosition, with the kMin of each selected expression.
  bool selects_rows = false;

  // From here on, expressions are those of a group. They apply in this order.
  std::vector<Aggregate> aggregates;
  std::optional<Expr> having;
  std::vector<Output> outputs;
  bool distinct = false;  // drop repeated output rows
  std::vector<SortKey> order_by;
  // int8, made of constants and parameters. NULL is the same as none.
  std::optional<Expr> offset;
  std::optional<Expr> limit;
};

}  // namespace gpuagg::engine
