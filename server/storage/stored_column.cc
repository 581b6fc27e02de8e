#include "server/storage/stored_column.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "server/base/status.h"

namespace gpuagg::engine::table {
namespace {

template <typename T>
bool Holds(const ValueRange& range) {
  return ValueRange{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()}.Contains(range);
}

kernels::Encoding NarrowestEncoding(DataType type, const ValueRange& range) {
  if (type.id == TypeId::kBool) return kernels::kBits;
  if (type.id == TypeId::kFloat4) return kernels::kFloat32s;
  if (type.id == TypeId::kFloat8) return kernels::kInt64s;
  if (Holds<int8_t>(range)) return kernels::kInt8s;
  if (Holds<int16_t>(range)) return kernels::kInt16s;
  if (Holds<int32_t>(range)) return kernels::kInt32s;
  return Holds<int64_t>(range) ? kernels::kInt64s : kernels::kInt128s;
}

size_t BytesOf(kernels::Encoding encoding, size_t rows) {
  return BitmapBytes(rows * BitsPerValue(encoding));
}

int64_t Clamped(Int128 value) {
  return static_cast<int64_t>(std::clamp(value, ValueRange().least, ValueRange().greatest));
}

uint32_t CountNulls(absl::string_view validity, size_t rows) {
  size_t valid = 0;
  for (size_t word = 0; word < rows / 64; ++word) {
    valid += std::popcount(ElementAt<uint64_t>(validity, word));
  }
  for (size_t row = rows - rows % 64; row < rows; ++row) valid += validity[row / 8] >> row % 8 & 1;
  return static_cast<uint32_t>(rows - valid);
}

}  // namespace

StoredColumn::StoredColumn(HostMemory& memory, DataType type)
    : memory_(&memory),
      type_(type),
      encoding_(NarrowestEncoding(type, kEmptyRange)),
      values_(memory),
      validity_(memory),
      overhead_(memory) {}

absl::Status StoredColumn::Append(const ColumnSlice& slice, size_t expected_rows) {
  AppendZones(slice);
  if (type_.is_float()) magnitudes_ = Union(magnitudes_, slice.Magnitudes());
  if (const kernels::Encoding needed = NarrowestEncoding(type_, range_); needed != encoding_) {
    RETURN_IF_ERROR(Reencode(needed, expected_rows));
  }
  RETURN_IF_ERROR(
      values_.GrowTo(BytesOf(encoding_, rows_ + slice.rows), BytesOf(encoding_, expected_rows)));
  slice.StoreValues(encoding_, values_.data(), rows_);
  if (has_nulls_ || slice.has_nulls) RETURN_IF_ERROR(AppendValidity(slice, expected_rows));
  rows_ += slice.rows;
  return absl::OkStatus();
}

void StoredColumn::AppendZones(const ColumnSlice& slice) {
  for (size_t first = 0; first < slice.rows;) {
    const size_t rows_in_zone = (rows_ + first) % kZoneRows;
    const size_t end = std::min(slice.rows, first + kZoneRows - rows_in_zone);
    ValueRange range = slice.Range(first, end);
    range_ = Union(range_, range);
    if (type_.is_word_pair()) range = {range.least >> 64, range.greatest >> 64};
    const bool has_nulls =
        slice.has_nulls && std::memchr(&slice.is_valid[first], 0, end - first) != nullptr;
    ZoneNode& zone = rows_in_zone == 0 ? open_zones_.emplace_back() : open_zones_.back();
    zone.hull = HullOf(zone.hull, {Clamped(range.least), Clamped(range.greatest), has_nulls});
    zone.core = zone.hull;
    first = end;
  }
}

absl::Status StoredColumn::Reencode(kernels::Encoding encoding, size_t expected_rows) {
  ChargedBuffer wider(*memory_);
  RETURN_IF_ERROR(wider.GrowTo(BytesOf(encoding, rows_), BytesOf(encoding, expected_rows)));
  ColumnSlice slice;
  for (size_t row = 0; row < rows_; row += slice.rows) {
    slice.Load({encoding_, values_.view()}, row, rows_);
    slice.StoreValues(encoding, wider.data(), row);
  }
  values_ = std::move(wider);
  encoding_ = encoding;
  return absl::OkStatus();
}

absl::Status StoredColumn::AppendValidity(const ColumnSlice& slice, size_t expected_rows) {
  RETURN_IF_ERROR(validity_.GrowTo(BitmapBytes(rows_ + slice.rows), BitmapBytes(expected_rows)));
  if (!std::exchange(has_nulls_, true)) std::memset(validity_.data(), 0xff, BitmapBytes(rows_));
  slice.StoreValidity(validity_.data(), rows_);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const StoredColumn>> StoredColumn::Seal(StoredColumn column) {
  ZoneTree tree = BuildZoneTree(std::exchange(column.open_zones_, {}));
  // The table's tree describes a lone zone.
  if (column.rows_ <= kZoneRows) {
    tree.groups = std::vector<ZoneGroup>();
  } else {
    column.index_slot_ = std::make_shared<IndexSlot>();
  }
  RETURN_IF_ERROR(column.overhead_.Add(sizeof(StoredColumn) + sizeof(ChunkColumn) + sizeof tree +
                                       tree.groups.size() * sizeof(ZoneGroup)));
  column.zone_tree_ = std::make_shared<const ZoneTree>(std::move(tree));
  column.values_.ShrinkToFit();
  column.validity_.ShrinkToFit();
  column.null_rows_ = column.has_nulls_ ? CountNulls(column.validity_.view(), column.rows_) : 0;
  return std::make_shared<const StoredColumn>(std::move(column));
}

std::shared_ptr<const StoredColumn> StoredColumn::MovedTo(
    const char* values, const char* validity, std::shared_ptr<const void> memory_owner) const {
  const auto moved = std::make_shared<StoredColumn>(*memory_, type_);
  moved->encoding_ = encoding_;
  moved->rows_ = rows_;
  moved->has_nulls_ = has_nulls_;
  moved->null_rows_ = null_rows_;
  moved->range_ = range_;
  moved->magnitudes_ = magnitudes_;
  moved->zone_tree_ = zone_tree_;
  moved->index_slot_ = index_slot_;
  moved->overhead_.AddRegardless(host_bytes());
  moved->memory_owner_ = std::move(memory_owner);
  moved->moved_values_ = {values, view().values.size()};
  moved->moved_validity_ = {validity, view().validity.size()};
  return moved;
}

ChunkColumn StoredColumn::view() const {
  const bool is_moved = memory_owner_ != nullptr;
  return {.encoding = encoding_,
          .values = is_moved ? moved_values_ : values_.view(),
          .validity = is_moved ? moved_validity_ : validity_.view(),
          .range = type_.is_text() ? std::nullopt : std::optional(range_),
          .zones = zone_tree_ == nullptr ? nullptr : zone_tree_->groups.data(),
          .index_slot = index_slot_.get(),
          .null_rows = null_rows_};
}

}  // namespace gpuagg::engine::table
