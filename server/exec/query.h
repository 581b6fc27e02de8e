#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/status.h"
#include "server/base/request_scope.h"
#include "server/compiler/prepared_plan.h"
#include "server/data/column.h"
#include "server/data/source.h"
#include "server/scheduler/job.h"

namespace gpuagg::engine {

class JoinedSides;  // joined_sides.h
class LookupCache;

// The rows of a table, a batch or a subquery's result.
struct RelationRows {
  Source source;
  std::shared_ptr<const void> version;  // as Query::table
};

struct CallError {
  uint32_t call = 0;
  absl::Status status;
};

// A parameter's text that is longer than this costs enough to hash or to copy that it is done once.
inline constexpr size_t kLongTextBytes = 256;

// Where a text column's row is in its `strings`. REQUIRES: the row is not NULL.
inline size_t TextIndex(const ColumnView& column, size_t row) {
  return column.has_dictionary ? ElementAt<uint32_t>(column.values, row) : row;
}

// A checked request: one plan, and calls of it on one source. It views the request's memory.
struct Query {
  std::shared_ptr<const PreparedPlan> prepared;
  Source source;
  // Keeps a resident table's version, which `source` views; null for a batch. Queries on one
  // version have one pointer.
  std::shared_ptr<const void> table;
  // Unless the plan reads one table: all that the statement names, as they were at one moment.
  // AttachRelations() then sets `source`, whose columns are the plan's schema, `table` and `joins`.
  std::vector<RelationRows> named_tables;
  std::shared_ptr<const JoinedSides> joins;
  bool awaits_subqueries = false;       // it has no source until they have run: see subqueries.h
  LookupCache* lookup_cache = nullptr;  // if null, its look-up tables are not cached

  size_t call_count = 1;
  // A row for each call, in the plan's types. Literals that were lifted follow the request's own.
  std::vector<ColumnView> parameters;
  std::vector<RowRange> ranges;  // within the source; empty if every call reads all of it
  // Calls with a bad range or parameter, in order. They are safe to run, but only need reporting.
  std::vector<CallError> invalid_calls;

  // FindCommonPool() sets these: the pool that every device reads, and whether that is a CPU's.
  int common_pool = kNoPool;
  bool runs_on_cpu = false;

  bool wants_partial_states = false;
  // Empty, except that a self-test pins the query to the device on trial.
  Needs needs;
  // Asked between launches and during long host work. An error, such as CANCELLED, ends the query.
  std::function<absl::Status()> interruption;
  // Identifies the stream that sent it, for fair shares. Null for every unary call.
  const void* client = nullptr;

  const Plan& plan() const { return prepared->plan; }

  void ReleaseTables() {
    joins = nullptr;
    table = nullptr;
    named_tables.clear();
  }

  // About the most memory that it takes to compile the plan's scans for particular rows.
  size_t BytesToCompile() const { return 2 * prepared->bytes; }

  RowRange RangeOf(size_t call) const {
    return ranges.empty() ? RowRange{0, source.rows} : ranges[call];
  }

  // REQUIRES: this one of Plan::columns is text.
  const Dictionary& DictionaryOf(int column) const {
    return *source.columns[plan().columns[column]].dictionary;
  }

  // Counts the texts that it copies as work of the RequestScope, and returns their bytes. If
  // `values` holds the parameters of `held_call`, a dictionary's entry is not copied again.
  size_t ReadParameters(size_t call, std::vector<Value>& values,
                        std::optional<size_t> held_call = {}) const {
    constexpr size_t kBytesPerStep = 16;
    size_t bytes = 0;
    values.resize(parameters.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const ColumnView& column = parameters[i];
      if (column.type.is_text() && !column.IsNull(call)) {
        const size_t entry = TextIndex(column, call);
        if (held_call && !column.IsNull(*held_call) && TextIndex(column, *held_call) == entry) {
          continue;
        }
        bytes += column.strings[entry].size();
      }
      values[i] = column.ValueAt(call);
    }
    // An interruption lasts, so the caller's next check meets it.
    if (bytes > 0) std::ignore = RequestScope::Spend(bytes / kBytesPerStep);
    return bytes;
  }

  absl::Status CheckInterruption() const {
    return interruption ? interruption() : absl::OkStatus();
  }
};

// What an AggregateReply carries.
struct Answer {
  std::vector<Column> columns;
  std::vector<std::string> partial_states;
  std::vector<uint32_t> call_indexes;
  std::vector<CallError> call_errors;
  Execution execution;

  // An *item* is a row of the result, or else a partial state.
  size_t item_count() const { return columns.empty() ? partial_states.size() : columns[0].rows; }
};

}  // namespace gpuagg::engine
