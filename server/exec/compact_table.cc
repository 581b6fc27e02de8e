#include "server/exec/compact_table.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "server/base/integers.h"
#include "server/base/limits.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

// Launches stand still while a pool is written. A smaller table costs less to send with each job.
constexpr size_t kMinPooledBytes = 64 * kKiB;

uint32_t WidthOf(DataType type) {
  if (type.id == TypeId::kBool) return sizeof(int8_t);
  const bool is_narrow = type.is_text() || type.id == TypeId::kInt2 || type.id == TypeId::kInt4;
  return is_narrow ? sizeof(int32_t) : sizeof(int64_t);
}

}  // namespace

CompactTable::CompactTable(DataType type) : width_(WidthOf(type)) {}

// A table that is made once gets no spare room. One that grows gets a fixed part of its size.
size_t CompactTable::CapacityFor(size_t count) const {
  return RoundUp((values_ == nullptr ? count : count + count / 4) * width_,
                 kernels::kColumnAlignmentBytes);
}

size_t CompactTable::BytesToReserve(size_t count) const {
  return count * width_ <= bytes() && !was_sent_ ? 0 : CapacityFor(count);
}

void CompactTable::Reserve(size_t count) {
  const size_t capacity = BytesToReserve(count);
  if (capacity == 0) return;
  const auto values = std::make_shared<Values>();
  values->cells = std::make_unique_for_overwrite<Cell[]>(capacity / sizeof(Cell));
  values->capacity = capacity;
  if (values_ != nullptr) {
    std::memcpy(values->data(), values_->data(), values->bytes = values_->bytes.load());
  }
  values_ = values;
  was_sent_ = false;
  slot_ = nullptr;
}

bool CompactTable::Set(size_t index, Cell cell) {
  const int64_t null = kernels::null_of_compact_table(8 * width_);
  const int64_t value = cell.is_null != 0 ? null : cell.value;
  char* const place = values_->data() + index * width_;
  // The machine is little-endian.
  if (width_ == sizeof(int8_t)) {
    std::memcpy(place, &value, sizeof(int8_t));
  } else if (width_ == sizeof(int32_t)) {
    std::memcpy(place, &value, sizeof(int32_t));
  } else {
    std::memcpy(place, &value, sizeof(int64_t));
  }
  return cell.is_null != 0 || value != null;
}

int32_t& CompactTable::NumberAt(size_t index) {
  return reinterpret_cast<int32_t*>(values_->data())[index];
}

void CompactTable::CopyToPool(SpareRoom& room, int pool, const std::weak_ptr<const void>& source) {
  const size_t bytes = values_->bytes;
  if (bytes < kMinPooledBytes) return;
  std::shared_ptr<SpareRange> range = slot_ != nullptr ? slot_->Get() : nullptr;
  if (range == nullptr) {
    pooled_bytes_ = 0;
    slot_ = room.Lend(pool, values_->capacity, source, [values = values_] {
      return absl::string_view(values->data(), values->bytes);
    });
    if (slot_ != nullptr) range = slot_->Get();
  }
  if (range == nullptr || pooled_bytes_ == bytes) return;
  if (range->Write(pooled_bytes_, {values_->data() + pooled_bytes_, bytes - pooled_bytes_}).ok()) {
    pooled_bytes_ = bytes;
  }
}

LookupTable CompactTable::View(size_t codes, bool is_sent) {
  const size_t bytes = (1 + codes) * width_;
  LookupTable table{
      .size = static_cast<uint32_t>(codes), .compact_bytes = width_, .owner = values_};
  if (slot_ != nullptr && pooled_bytes_ >= bytes) table.pooled = slot_->Get();
  table.pooled_bytes = bytes;
  if (table.pooled != nullptr) return table;
  table.cells = {values_->cells.get(), DivideUp(bytes, sizeof(Cell))};
  was_sent_ |= is_sent;
  return table;
}

}  // namespace gpuagg::engine
