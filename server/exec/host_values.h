#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/base/request_scope.h"
#include "server/compiler/program.h"
#include "server/data/dictionary.h"
#include "server/exec/distinct_rows.h"
#include "server/exec/query.h"
#include "server/exec/text_list.h"

namespace gpuagg::engine {

// What the host works out for one scan: its constants, a look-up table for each function of a text
// column, and the texts of each domain that is not just a column's dictionary. A value that
// cannot be computed becomes a cell that fails only the rows that use it.
// It keeps its memory from one Bind() to the next, and charges it to the RequestScope.
class HostValues {
 public:
  // Forgets what was bound.
  void Clear();

  // Serves `call_count` calls from `first_call` on; only one if the inputs use parameters. Per-row
  // inputs are worked out for `rows` or, without them, for the calls' own. Fails if the request is
  // interrupted or the working memory is full.
  absl::Status Bind(const Query& query, const ScanInputs& inputs, size_t first_call,
                    size_t call_count, std::optional<RowRange> rows = {});

  // For an input that needs_table: a cell for each dictionary entry or different row, then NULL's.
  std::span<const kernels::Cell> table(size_t input) const { return tables_[input]; }
  // The cells of a per-row input. Rows that were not bound must not be live.
  kernels::Cell CellOfRow(size_t input, const SourceChunk& chunk, uint32_t row) const;
  std::span<const Texts> texts() const { return texts_; }

  // The program's cells for one call. Valid until the next use. A loop over calls must check its
  // RequestScope. Before Bind(), texts are right only in the domains of columns' own codes.
  std::span<const kernels::Cell> CellsOf(const Program& program, const Query& query,
                                         const ScanInputs& inputs, size_t call);

  bool has_errors() const { return !errors_.empty(); }
  const absl::Status& error(uint32_t number) const { return errors_[number - 1]; }

 private:
  // Counts memory that is about to be taken.
  absl::Status Charge(size_t bytes) {
    return charge_.Cover((bytes_ += bytes) + (list_ != nullptr ? list_->bytes() : 0));
  }
  // Called on each turn of a loop: charges what the last turn added, and notices an interruption.
  absl::Status Checkpoint();

  absl::Status BindTexts(const Query& query, const ScanInputs& inputs, size_t first_call,
                         size_t call_count, std::optional<RowRange> rows);
  absl::Status AddConstant(const Query& query, const Expr& constant, size_t first_call,
                           size_t call_count);
  absl::Status FinishDomain(const ScanInputs& inputs, int domain);
  void ReadParameters(const Query& query, size_t call);
  // A query may have thousands of scans, so none keeps its copy of a long text.
  void DropLongParameters();

  absl::Status FillTable(const Input& input, const Dictionary& dictionary,
                         std::vector<kernels::Cell>& table);
  // For an input that does not give text. Thread-safe.
  void FillWhatSucceeds(const Input& input, std::span<const absl::string_view> entries,
                        kernels::Cell* cells) const;
  absl::Status AddRows(const Query& query, const Input& input, size_t index, RowRange rows);
  kernels::Cell AddValue(absl::StatusOr<Value> value, DataType type);
  kernels::Cell Checked(const absl::StatusOr<kernels::Cell>& cell);

  kernels::Cell CellOfConstant(const Constant& constant, const Query& query,
                               const ScanInputs& inputs, size_t call, bool& has_parameters);

  std::vector<std::unique_ptr<TextList>> lists_;  // by domain; null for a column's own codes
  TextList* list_ = nullptr;                      // the one that is being filled
  std::vector<Texts> texts_;

  std::vector<std::vector<kernels::Cell>> tables_;
  std::vector<std::optional<DistinctRows>> distinct_rows_;  // as the inputs, if any is per-row
  std::vector<kernels::Cell> cells_;
  std::vector<Value> columns_;
  std::vector<Value> parameters_;
  size_t parameter_text_bytes_ = 0;
  // The cells of long texts of parameters, by address, domain and role, so that an entry of a
  // dictionary is hashed once however many calls have it.
  absl::flat_hash_map<std::tuple<const char*, int, Constant::Role>, kernels::Cell> long_parameters_;
  std::vector<absl::Status> errors_;
  size_t bytes_ = 0;  // since Bind()
  MemoryCharge charge_;
};

}  // namespace gpuagg::engine
