#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/column.h"
#include "server/storage/column_range.h"
#include "server/storage/put_ids.h"
#include "server/storage/version.h"

namespace gpuagg::engine::table {

// Numbered as on the wire.
enum class PutMode { kCreate = 1, kReplace, kAppend, kReplaceRange };

struct PutHeader {
  std::string table;
  PutMode mode = PutMode::kCreate;
  Schema schema;
  std::optional<RangeText> range;
  // If not empty, the put changes nothing when one with this id has changed the table.
  std::string id;
  Metadata::Entries metadata;
  Owner owner;
  // If empty, a put that extends a table takes the table's.
  std::vector<std::string> order_by;

  TableKey key() const { return {owner, table}; }
  bool extends() const { return mode == PutMode::kAppend || mode == PutMode::kReplaceRange; }
};

// Checks and stores the rows of one put. They are its own until Catalog::Commit(), so it holds no
// lock, and destroying it frees all that it took. Not thread-safe.
class Put {
 public:
  static absl::StatusOr<std::unique_ptr<Put>> Start(HostMemory& memory, PutHeader header,
                                                    size_t chunk_rows);

  // Takes a column for each of the header's, in order, all of one length. A large batch is
  // stored on several threads. After a failure the put must be discarded.
  absl::Status Add(std::span<const ColumnView> columns);
  // Makes the rows a sorted run, if the put has `order_by` or `table` has. That is the table which
  // it extends, or null. Calling it again, for a later version of the table, costs little unless
  // that has new strings in an ordering column. After a failure the put must be discarded.
  // REQUIRES: no more rows are added, and the put's columns match the table's.
  absl::Status Sort(const Contents* table);
  absl::StatusOr<Contents> Finish();

  const PutHeader& header() const { return header_; }
  // Hashes the header and the rows so far. REQUIRES: the put has an id.
  PutFingerprint fingerprint() const;
  // The column that the range is on, in the header's schema.
  size_t range_column() const { return range_column_; }
  const std::optional<ColumnRange>& range() const { return range_; }

 private:
  Put(HostMemory& memory, PutHeader header, size_t chunk_rows);

  struct BatchColumn;

  // These add the batch's rows from `first` to `end`. REQUIRES: they fit the open chunk.
  absl::Status AddRows(std::span<BatchColumn> columns, size_t first, size_t end);
  // Threads may call these two at once: the first for different columns, and the second for
  // different rows. REQUIRES, for the second: the rows fit a slice.
  absl::Status AddColumn(size_t index, BatchColumn& source, size_t first, size_t end);
  void AddToDigest(std::span<const BatchColumn> columns, size_t first, size_t end);
  absl::Status CheckIndexes(const ColumnView& column, size_t first, const ColumnSlice& slice) const;
  absl::Status Check(size_t index, size_t first, const ColumnSlice& slice) const;
  absl::Status BadRow(const char* state, size_t row, absl::string_view what) const;
  absl::Status SealChunk();

  HostMemory& memory_;
  const PutHeader header_;
  const size_t chunk_rows_;  // fewer than Start() was given, if the rows are very wide
  size_t range_column_ = 0;
  std::optional<ColumnRange> range_;

  std::optional<RowsDigest> digest_;  // only with an id

  Contents contents_;
  std::vector<StoredColumn> open_;  // the chunk being filled
  uint64_t earlier_rows_ = 0;       // before this batch
  std::vector<size_t> text_first_;  // the columns' indexes; text takes longest, so it starts first
};

// For each of the table's columns, its place in the put. Fails unless they have the same columns.
absl::StatusOr<std::vector<size_t>> MatchColumns(const Schema& table, const PutHeader& put);

// The places of the columns that `order_by` names. Fails unless they are different ones.
absl::StatusOr<std::vector<size_t>> FindOrderColumns(const Schema& schema,
                                                     std::span<const std::string> order_by);

// Fails if the put names an order that is not the table's.
absl::Status MatchOrder(const Contents& table, const PutHeader& put);

// Returns `table` without the put's range, if it has one, and with the put's rows at its end.
// Success adds to dictionaries that `table` shares, so only the result may be extended again. A
// failure changes nothing. REQUIRES: the put has been sorted for `table`.
absl::StatusOr<Contents> Extend(HostMemory& memory, Contents table, Put& put);

}  // namespace gpuagg::engine::table
