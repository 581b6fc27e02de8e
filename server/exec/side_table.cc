#include "server/exec/side_table.h"

#include <algorithm>
#include <cstring>

#include "server/base/integers.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

// A table of this size costs less to send with each job than to keep.
constexpr size_t kMostSentBytes = 512;

}  // namespace

// The least integer of a compact table's width stands for NULL.
size_t SideTable::WidthFor(const ValueRange& range) {
  for (const size_t width : {sizeof(int8_t), sizeof(int32_t), sizeof(int64_t)}) {
    const Int128 null = kernels::null_of_compact_table(8 * width);
    if (range.least > null && range.greatest < -null) return width;
  }
  return sizeof(Cell);
}

SideTable::SideTable(size_t size, size_t compact_bytes, size_t bytes)
    : cells_(std::make_shared<std::vector<Cell>>(DivideUp(bytes, sizeof(Cell)))),
      table_{.cells = *cells_,
             .size = static_cast<uint32_t>(size),
             .compact_bytes = static_cast<uint32_t>(compact_bytes)} {}

SideTable::SideTable(size_t size, size_t width)
    : SideTable(size, width == sizeof(Cell) ? 0 : width, (size + 1) * width) {
  if (width == sizeof(Cell)) {
    std::ranges::fill(*cells_, Cell{.is_null = 1});
    return;
  }
  // The machine is little-endian, so a value's sign is in its last byte.
  auto* bytes = reinterpret_cast<uint8_t*>(cells_->data());
  for (size_t i = 1; i <= size + 1; ++i) bytes[i * width - 1] = 0x80;
}

std::unique_ptr<SideTable> SideTable::OfSlots(size_t slots, size_t words) {
  return std::unique_ptr<SideTable>(
      new SideTable(slots, sizeof(int64_t), slots * words * sizeof(int64_t)));
}

void SideTable::Set(size_t index, int64_t value) {
  const size_t width = table_.compact_bytes;
  if (width == 0) {
    (*cells_)[index] = {.value = value};
  } else {
    std::memcpy(reinterpret_cast<char*>(cells_->data()) + (1 + index) * width, &value, width);
  }
}

LookupTable SideTable::View(const Place& place) const {
  LookupTable view{.cells = table_.cells,
                   .size = table_.size,
                   .compact_bytes = table_.compact_bytes,
                   .owner = cells_,
                   .pooled_bytes = bytes()};
  if (place.room == nullptr || bytes() <= kMostSentBytes) return view;
  const absl::MutexLock lock(&mutex_);
  if (slot_ != nullptr) view.pooled = slot_->Get();
  if (view.pooled == nullptr) {
    const auto contents = [cells = cells_] {
      return absl::string_view(reinterpret_cast<const char*>(cells->data()),
                               cells->size() * sizeof(Cell));
    };
    slot_ = place.room->Lend(place.pool, bytes(), place.source, contents);
    const std::shared_ptr<SpareRange> range = slot_ != nullptr ? slot_->Get() : nullptr;
    if (range == nullptr || !range->Write(0, contents()).ok()) {
      slot_ = nullptr;
      return view;
    }
    view.pooled = range;
  }
  view.cells = {};
  return view;
}

}  // namespace gpuagg::engine
