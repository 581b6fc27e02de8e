#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/value_index.h"
#include "server/data/zones.h"
#include "server/storage/column_slice.h"
#include "server/storage/host_memory.h"

namespace gpuagg::engine::table {

// One chunk's part of a column, in the narrowest encoding that holds it. It is built a slice at a
// time, and immutable once it is sealed.
class StoredColumn {
 public:
  StoredColumn(HostMemory& memory, DataType type);

  // `expected_rows` is a hint of the final size. After a failure the column must be discarded.
  absl::Status Append(const ColumnSlice& slice, size_t expected_rows);
  static absl::StatusOr<std::shared_ptr<const StoredColumn>> Seal(StoredColumn column);

  // The same column, whose bytes have been copied to memory that `memory_owner` keeps alive.
  std::shared_ptr<const StoredColumn> MovedTo(const char* values, const char* validity,
                                              std::shared_ptr<const void> memory_owner) const;

  DataType type() const { return type_; }
  size_t rows() const { return rows_; }
  bool has_nulls() const { return has_nulls_; }
  // Exact, and empty if there is no such value. The range of text is that of its codes.
  const ValueRange& range() const { return range_; }
  const ValueRange& magnitudes() const { return magnitudes_; }
  // What all its zones have in common. REQUIRES: it is sealed.
  const ZoneNode& zone_root() const { return zone_tree_->root; }
  // Null if it has just one zone.
  const std::shared_ptr<IndexSlot>& index_slot() const { return index_slot_; }

  size_t host_bytes() const { return values_.size() + validity_.size() + overhead_.bytes(); }
  ChunkColumn view() const;

 private:
  void AppendZones(const ColumnSlice& slice);
  absl::Status Reencode(kernels::Encoding encoding, size_t expected_rows);
  absl::Status AppendValidity(const ColumnSlice& slice, size_t expected_rows);

  HostMemory* memory_;
  DataType type_;
  kernels::Encoding encoding_;
  size_t rows_ = 0;
  bool has_nulls_ = false;
  std::optional<uint32_t> null_rows_;  // once it is sealed
  ValueRange range_ = kEmptyRange;
  ValueRange magnitudes_ = kEmptyRange;
  std::vector<ZoneNode> open_zones_;  // until it is sealed
  std::shared_ptr<const ZoneTree> zone_tree_;
  std::shared_ptr<IndexSlot> index_slot_;
  ChargedBuffer values_;
  ChargedBuffer validity_;
  Charge overhead_;  // for this object and its zones, and for the bytes of a moved column
  std::shared_ptr<const void> memory_owner_;
  absl::string_view moved_values_;
  absl::string_view moved_validity_;
};

}  // namespace gpuagg::engine::table
