#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/base/request_scope.h"
#include "server/compiler/program.h"
#include "server/data/source.h"
#include "server/exec/lookups.h"
#include "server/exec/query.h"

namespace gpuagg::engine {

// What the host works out for one scan: its constants, its look-up tables (lookups.h), and the
// texts of its domains. A value that cannot be computed becomes a cell that fails only the rows
// that use it. Its memory is charged to the RequestScope, unless the query's LookupCache had it
// already.
class HostValues {
 public:
  // Starts on another query.
  void Clear();
  // Forgets what was bound.
  void Unbind();

  // Serves `call_count` calls from `first_call` on; only one if the inputs use parameters. With
  // `rows`, no other row may be live in the kernel. Fails if the request is interrupted or the
  // working memory is full. With `is_large`, the values will serve a large scan, which may wait for
  // its tables to be copied into the pool. REQUIRES: there are `rows` if any input is per-row.
  absl::Status Bind(const Query& query, const ScanInputs& inputs, size_t first_call,
                    size_t call_count, std::optional<std::span<const ChunkRows>> rows,
                    bool is_large = false);
  // Whether the tables are right for any rows of the source.
  bool covers_all_rows() const { return covers_all_rows_; }
  // Of those that are bound, if there are tables.
  size_t first_call() const { return first_call_; }

  // REQUIRES: the input needs_table, or is of a side.
  const LookupTable& table(size_t input) const { return *tables_[input]; }
  // Whether a large scan is bound, and the input's table is in the pool.
  bool IsPooled(size_t input) const { return is_large_ && tables_[input]->pooled != nullptr; }
  std::span<const Texts> texts() const { return texts_; }

  // The program's cells for one call. Valid until the next use. A loop over calls must check its
  // RequestScope. Before Bind(), texts are right only in the domains of columns' own codes.
  std::span<const kernels::Cell> CellsOf(const Program& program, const Query& query,
                                         const ScanInputs& inputs, size_t call);

  bool has_errors() const { return errors_.count() > 0; }
  const absl::Status& error(uint32_t number) const { return errors_.error(number); }

 private:
  struct Binding;

  // Makes or finds the tables of these inputs, which are those of `domain` if it is not kNoDomain.
  absl::Status BindTables(Binding& binding, std::span<const size_t> members, int domain);
  // These give null if the whole tables are neither cached nor worth making.
  absl::StatusOr<const Lookups*> FindCompact(Binding& binding, const LookupRequest& request,
                                             int domain);
  absl::StatusOr<const Lookups*> FindWhole(Binding& binding, const LookupRequest& request);
  absl::StatusOr<const std::vector<uint32_t>*> UsedCodes(Binding& binding, int column);
  absl::StatusOr<std::shared_ptr<Lookups>> Make(const LookupRequest& request);
  // The part of a whole table that covers `codes`.
  absl::StatusOr<const LookupTable*> Gather(const LookupTable& whole,
                                            const std::vector<uint32_t>& codes);
  absl::Status Charge(size_t bytes) { return charge_.Cover((bytes_ += bytes) + errors_.bytes()); }

  void ReadParameters(const Query& query, size_t call);
  // A query may have thousands of scans, so none keeps its copy of a long text.
  void DropLongParameters();
  kernels::Cell CellOfConstant(const Constant& constant, const Query& query,
                               const ScanInputs& inputs, size_t call, bool& has_parameters);

  std::vector<std::shared_ptr<const Lookups>> held_;
  std::vector<const LookupTable*> tables_;  // by input
  std::vector<const TextList*> lists_;      // by domain; null for a column's own codes
  std::vector<Texts> texts_;
  bool covers_all_rows_ = true;
  bool is_large_ = false;
  size_t first_call_ = 0;
  // The rows that have had sparse tables in place of the same whole ones, and their last call.
  uint64_t sparse_rows_ = 0;
  size_t last_call_ = 0;

  std::vector<kernels::Cell> cells_;
  std::vector<Value> parameters_;
  size_t parameter_text_bytes_ = 0;
  // The cells of long texts of parameters, by address, domain and role, so that an entry of a
  // dictionary is hashed once however many calls have it.
  absl::flat_hash_map<std::tuple<const char*, int, Constant::Role>, kernels::Cell> long_parameters_;
  CellErrors errors_;
  size_t bytes_ = 0;  // since Bind()
  MemoryCharge charge_;
};

}  // namespace gpuagg::engine
