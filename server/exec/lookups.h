#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/base/request_scope.h"
#include "server/compiler/inputs.h"
#include "server/data/source.h"
#include "server/data/spare_room.h"
#include "server/exec/distinct_rows.h"
#include "server/exec/query.h"
#include "server/exec/text_list.h"
#include "server/exec/text_set.h"

// A *look-up table* has the value of an input (see server/compiler/inputs.h) for each code of its
// column. A *whole* table covers the dictionary. A *sparse* one covers only the codes that some
// rows use, so that its cost follows those rows. The table of a per-row input covers the different
// rows.
//
// The tables of one text domain share its numbers, and so are made together, as one *Lookups*. A
// table that does not give text is a Lookups by itself.

namespace gpuagg::engine {

// A count of rows that is too large for any table to be sparse.
inline constexpr uint64_t kAnyRows = ~uint64_t{0};

// Whether the table for so many rows is sparse. Finding a row's code costs about half as much as
// evaluating an entry, and a small dictionary's table is best made once and cached.
constexpr bool IsSparse(uint64_t rows, size_t entries) {
  constexpr size_t kSmallDictionary = 256;
  return entries > kSmallDictionary && (entries - kSmallDictionary) / 2 > rows;
}

// The cells that a table takes, with the one for NULL and a sparse table's codes.
constexpr size_t CellsOfTable(size_t size, bool is_sparse) {
  return size + 1 + (is_sparse ? kernels::cells_of_codes(size) : 0);
}

struct LookupTable {
  // Makes a table whose cells are all `filler`. Without `codes`, which ascend, it is not sparse.
  void Reset(size_t entries, const std::vector<uint32_t>* codes, kernels::Cell filler);

  // The cell for a code of a whole table, or for NULL. REQUIRES: the table has `cells`.
  kernels::Cell CellOfCode(uint32_t code) const;
  kernels::Cell null_cell() const;
  // The cell of a row, or NULL's if the table does not cover it. `column` is in Plan::columns.
  kernels::Cell CellOfRow(const RowReader& rows, int column, const SourceChunk& chunk,
                          uint32_t row) const;

  // Points a column at the table. If it has `cells`, those are at `word` of the block's data, or of
  // the group buffer if they are leased.
  void Describe(size_t word, bool is_leased, kernels::ColumnRef& column) const;

  // What a device must be sent, as kernels::ColumnRef describes it. It is empty if the table is in
  // the pool, or if its column starts a domain and so needs none.
  std::span<const kernels::Cell> cells;
  std::vector<kernels::Cell> own_cells;  // which `cells` views, unless the table is compact
  uint32_t size = 0;
  bool is_sparse = false;
  std::optional<DistinctRows> distinct_rows;  // of a per-row input

  // These are of a compact table: see compact_lookups.h.
  uint32_t compact_bytes = 0;         // for each value
  std::shared_ptr<const void> owner;  // of `cells`
  std::shared_ptr<const SpareRange> pooled;
  size_t pooled_bytes = 0;  // of `pooled`
};

struct Lookups {
  std::optional<TextList> texts;
  std::vector<LookupTable> tables;
  size_t bytes = 0;

  // These are of compact tables: the texts that they give, and their entry in the cache.
  std::optional<TextSet::View> computed;
  std::shared_ptr<const void> cached;
};

// Numbers the errors that cells stand for.
class CellErrors {
 public:
  void Clear() {
    errors_.clear();
    count_ = bytes_ = 0;
  }
  // Turns an error into a cell that fails the rows which use it.
  kernels::Cell Checked(const absl::StatusOr<kernels::Cell>& cell);

  size_t count() const { return count_; }  // of those cells
  size_t bytes() const { return bytes_; }
  const absl::Status& error(uint32_t number) const { return errors_[number - 1]; }

 private:
  std::vector<absl::Status> errors_;
  size_t count_ = 0;
  size_t bytes_ = 0;
};

// What a Lookups is to hold.
struct LookupRequest {
  struct Table {
    const Input* input;
    const std::vector<uint32_t>* codes = nullptr;  // those to cover; null for all
  };

  const Query& query;
  std::span<const Table> tables;
  const TextDomain* domain;  // null if the table does not give text
  // The domain has the constants of all these calls. The tables use the first one's parameters.
  size_t first_call;
  size_t call_count;
  std::span<const ChunkRows> rows;  // for per-row inputs
  // The dictionary that starts the domain (see server/compiler/domain_texts.h), whose column is not
  // among the tables, and the texts of compact tables that follow it. Either may be null.
  const Dictionary* start = nullptr;
  const Dictionary* computed = nullptr;
};

// Evaluates the tables. `charge` is raised to cover them beyond `held_bytes` and the errors. Fails
// if the request is interrupted or the working memory is full.
absl::Status MakeLookups(const LookupRequest& request, size_t held_bytes, MemoryCharge& charge,
                         CellErrors& errors, Lookups& lookups);

}  // namespace gpuagg::engine
