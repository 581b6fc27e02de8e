#include "server/table/pool.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "server/core/limits.h"
#include "server/core/status.h"

namespace gpuagg::engine::table {
namespace {

// Every write holds up the launches, so a chunk this small is gathered into one.
constexpr size_t kMaxGatheredBytes = kMiB;

// Puts the buffers one after another from `offset`, and returns where they end.
size_t LayOut(std::span<ChunkColumn> columns, size_t offset) {
  for (ChunkColumn& column : columns) {
    column.pool_values_byte = offset;
    offset += RoundUp(column.values.size(), kernels::kColumnAlignmentBytes);
    column.pool_validity_byte = offset;
    offset += RoundUp(column.validity.size(), kernels::kColumnAlignmentBytes);
  }
  return offset;
}

// The columns are laid out from 0.
absl::Status Write(Device& device, std::span<const ChunkColumn> columns, size_t offset,
                   size_t bytes) {
  if (bytes <= kMaxGatheredBytes) {
    std::string gathered(bytes, '\0');
    for (const ChunkColumn& column : columns) {
      std::ranges::copy(column.values, gathered.data() + column.pool_values_byte);
      std::ranges::copy(column.validity, gathered.data() + column.pool_validity_byte);
    }
    return device.WritePool(offset, gathered);
  }
  for (const ChunkColumn& column : columns) {
    RETURN_IF_ERROR(device.WritePool(offset + column.pool_values_byte, column.values));
    RETURN_IF_ERROR(device.WritePool(offset + column.pool_validity_byte, column.validity));
  }
  return absl::OkStatus();
}

}  // namespace

Pool::Pool(Device& device) : device_(device), ranges_(device.info().pool_bytes) {}

bool Pool::Place(std::span<Chunk> chunks) {
  bool has_moved = false;
  for (Chunk& chunk : chunks) {
    if (chunk.pool_copy != nullptr) continue;
    chunk.pool_copy = Copy(chunk);
    has_moved |= chunk.pool_copy != nullptr;
  }
  return has_moved;
}

std::shared_ptr<const PoolCopy> Pool::Copy(const Chunk& chunk) {
  std::vector<ChunkColumn> columns;
  columns.reserve(chunk.columns.size());
  for (const auto& column : chunk.columns) columns.push_back(column->view());
  const size_t bytes = LayOut(columns, 0);

  std::optional<size_t> offset;
  {
    const absl::MutexLock lock(&mutex_);
    offset = ranges_.Take(bytes);
    is_room_wanted_ |= !offset;
  }
  if (!offset) return nullptr;
  if (Write(device_, columns, *offset, bytes).ok()) {
    return std::make_shared<const PoolCopy>(*this, *offset, bytes);
  }
  // The host's copy still serves. This room is not news, or the write would be tried for ever.
  const absl::MutexLock lock(&mutex_);
  ranges_.Give(*offset, bytes);
  return nullptr;
}

void Pool::Give(size_t offset, size_t bytes) {
  const absl::MutexLock lock(&mutex_);
  ranges_.Give(offset, bytes);
  has_news_ |= is_room_wanted_;
}

bool Pool::AwaitRoom() {
  const auto should_wake = [this] {
    mutex_.AssertReaderHeld();
    return has_news_ || is_stopped_;
  };
  const absl::MutexLock lock(&mutex_, absl::Condition(&should_wake));
  has_news_ = is_room_wanted_ = false;
  return !is_stopped_;
}

void Pool::Stop() {
  const absl::MutexLock lock(&mutex_);
  is_stopped_ = true;
}

size_t Pool::held() const {
  const absl::MutexLock lock(&mutex_);
  return device_.info().pool_bytes - ranges_.free_size();
}

void PoolCopy::Locate(std::span<ChunkColumn> columns) const { LayOut(columns, offset_); }

}  // namespace gpuagg::engine::table
