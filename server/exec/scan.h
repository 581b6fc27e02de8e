#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/compiler/cutoff.h"
#include "server/compiler/program.h"
#include "server/data/value_index.h"
#include "server/exec/host_values.h"
#include "server/exec/query.h"
#include "server/exec/scan_report.h"

namespace gpuagg::engine {

// The size and kind of the table in which a kernel keeps a scan's groups.
struct TableShape {
  uint64_t capacity = 1;     // in entries
  bool key_is_slot = false;  // the keys are dense, so they need no hashing
};

// One scan stage of a query, made ready to run: its program, the values that the host works out for
// it, and the room that it expects to need. Every strategy runs its stages through this class. It
// keeps its memory over Reset().
class Scan {
 public:
  // Why rows must run again.
  enum class Fault : uint8_t { kNone, kTableFull, kOutliersLost };

  // Starts with the plan's own program, which suits any rows. The query must outlive this use.
  // `rows` is what a large call will read, which decides who reads its strings: see string_work.h.
  void Reset(const Query& query, size_t stage, size_t max_block_bytes, uint64_t rows = 0);
  // After Reset(): goes on with the one scan of the folded plan, which leaves its collections to
  // later passes. Returns false if there is no such plan.
  bool Fold();
  // Starts with a program that has been fitted already, and is not fitted again or recovered.
  void Reset(const Query& query, const PreparedScan& prepared, const Program& program,
             size_t max_block_bytes);

  // These work out the host's values for `count` calls from `first_call` on, or for one call: see
  // HostValues::Bind(). The first serves any rows, but no per-row input. The others serve only the
  // calls' own rows, or those given, and cost no more than those rows do.
  absl::Status Bind(size_t first_call, size_t count) {
    return values_.Bind(*query_, inputs(), first_call, count, std::nullopt, /*is_large=*/true);
  }
  absl::Status BindOwnRows(size_t first_call, size_t count);
  absl::Status Bind(size_t call, std::span<const ChunkRows> rows) {
    ExpectRows(rows);
    return values_.Bind(*query_, inputs(), call, 1, rows);
  }
  void Unbind() { values_.Unbind(); }
  // Binds the call to its RowsToRead(), which it returns, and fits the program to `rows`.
  absl::StatusOr<std::vector<RowRange>> BindAndFit(size_t call, RowRange rows,
                                                   const std::optional<Cutoff>& cutoff = {});
  // Compiles a faster program from the statistics of these rows. `keeps_values` promises that
  // Bind() has been called, and is not called again before the program has run. Without it, the
  // program suits every call on these rows. REQUIRES: `rows` is not empty.
  absl::Status FitTo(RowRange rows, bool keeps_values, const std::optional<Cutoff>& cutoff = {});
  // The fitted program, in the form that serves several calls in one task.
  absl::StatusOr<Program> CompileForFusing() const;

  const Query& query() const { return *query_; }
  const Plan& plan() const { return form_->plan; }
  // REQUIRES: it is fitted.
  const ScanStats& stats() const { return fitted_->stats; }
  int stage_index() const { return static_cast<int>(stage_); }
  const PreparedScan& prepared() const { return *prepared_; }
  const ScanInputs& inputs() const { return prepared_->inputs; }
  const Program& program() const { return *program_; }
  const HostValues& values() const { return values_; }
  bool is_fitted() const { return fitted_ != nullptr; }
  bool has_cutoff() const { return is_fitted() && !fitted_->cutoff_filters.empty(); }

  // The constants of one call. They are valid until the next use.
  std::span<const kernels::Cell> CellsOf(size_t call, const Program& program) {
    return values_.CellsOf(program, *query_, inputs(), call);
  }
  // Sets `found` to the rows that a call must read, given its constants for program(). See
  // find_rows.h.
  void FindRows(std::span<const kernels::Cell> cells, RowRange within,
                std::vector<ChunkRows>& found, std::vector<IndexPointer>* indexes = nullptr) const;
  // The parts of `rows` that a large scan reads for the call.
  std::vector<RowRange> RowsToRead(size_t call, RowRange rows);

  // Small look-up tables travel in each block. Large ones are leased room on the device, or else
  // the host looks up each row's cell. LookupWords() is the most that they take, for any rows
  // unless ExpectRows() has named those that will be bound. It leaves out the tables that a large
  // scan has found in the pool.
  void ExpectRows(std::span<const ChunkRows> rows);
  size_t LookupWords() const;
  // Whether the input may have a look-up table that a device must be sent.
  bool MaySendTable(size_t input) const;
  // Whether a table would be sparse, for the rows that the call must read among `rows`.
  bool HasSparseLookups(size_t call, RowRange rows);
  bool LookupsFitBlock() const;
  bool LookupsAreWorthLeasing(uint64_t rows) const;

  uint64_t expected_groups() const { return expected_groups_; }
  void ExpectGroups(uint64_t groups) { expected_groups_ = groups; }
  // A table with room for about `groups` groups among `rows` rows.
  TableShape TableFor(uint64_t rows, uint64_t groups) const;

  // Looks for a fault in reports that have no row errors, and mends it: the next table is larger,
  // or the program's float sums cover more exponents. The caller then runs the rows again.
  absl::StatusOr<Fault> Recover(const ScanReports& reports);
  // Makes the program's float sums cover these outlier records or, if there are none, every value.
  absl::Status WidenExponents(std::span<const uint64_t> outliers);

 private:
  struct Fitted {
    ScanStats stats;
    std::vector<std::optional<ExponentRange>> widened;  // for each state; it outlasts FitTo()
    std::vector<Expr> cutoff_filters;
    Program program;
  };

  const Stage& stage() const { return plan().stages[stage_]; }
  Fitted& fitted();
  absl::Status Recompile();

  const Query* query_ = nullptr;
  size_t stage_ = 0;
  size_t max_block_bytes_ = 0;
  const PreparedPlan* form_ = nullptr;
  const PreparedScan* prepared_ = nullptr;
  const Program* program_ = nullptr;
  std::unique_ptr<Fitted> fitted_;
  HostValues values_;
  uint64_t expected_rows_ = kAnyRows;
  uint64_t expected_groups_ = 0;
};

// What the source's statistics say of these rows, for any call. REQUIRES: `rows` is not empty.
ScanStats StatsOf(const Query& query, const Stage& stage, const ScanInputs& inputs, RowRange rows);

// Whether the input has a look-up table, and the words that a table of `cells` takes.
inline bool HasLookup(const Input& input) {
  return input.is_joined || (input.needs_table && !input.is_per_row());
}
constexpr size_t PaddedWords(size_t cells) {
  return RoundUp(cells * sizeof(kernels::Cell), kernels::kColumnAlignmentBytes) / kWordBytes;
}

}  // namespace gpuagg::engine
