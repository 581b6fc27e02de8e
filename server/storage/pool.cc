#include "server/storage/pool.h"

#include <algorithm>
#include <string>
#include <utility>

#include "server/base/integers.h"
#include "server/base/limits.h"
#include "server/base/parallel_tasks.h"
#include "server/base/status.h"

namespace gpuagg::engine::table {
namespace {

// Every write holds up the launches, so a chunk this small is gathered into one.
constexpr size_t kMaxGatheredBytes = kMiB;
constexpr size_t kBytesPerPiece = 2 * kMiB;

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

// A pool doubles, so all its copying adds up to less than its size. The sizes are halvings of the
// greatest, so the last step too needs only half as much again.
size_t NextSize(size_t bytes, size_t max_bytes) {
  size_t next = max_bytes;
  while (next / 2 > bytes + bytes / 2) next /= 2;
  return next;
}

std::vector<ChunkColumn> ViewsOf(const Columns& stored) {
  std::vector<ChunkColumn> columns;
  columns.reserve(stored.size());
  for (const auto& column : stored) columns.push_back(column->view());
  return columns;
}

absl::Status WriteColumns(const Columns& stored, RangeWriter write) {
  std::vector<ChunkColumn> columns = ViewsOf(stored);
  if (const size_t bytes = LayOut(columns, 0); bytes <= kMaxGatheredBytes) {
    std::string gathered(bytes, '\0');
    for (const ChunkColumn& column : columns) {
      std::ranges::copy(column.values, gathered.data() + column.pool_values_byte);
      std::ranges::copy(column.validity, gathered.data() + column.pool_validity_byte);
    }
    return write(0, gathered);
  }
  // Columns differ in size, so whole ones would leave the largest to one thread at the end.
  std::vector<std::pair<size_t, absl::string_view>> pieces;
  const auto cut = [&](size_t offset, absl::string_view bytes) {
    for (size_t done = 0; done < bytes.size(); done += kBytesPerPiece) {
      pieces.emplace_back(offset + done, bytes.substr(done, kBytesPerPiece));
    }
  };
  for (const ChunkColumn& column : columns) {
    cut(column.pool_values_byte, column.values);
    cut(column.pool_validity_byte, column.validity);
  }
  return RunTasks(pieces.size(), PoolWriteThreads(),
                  [&](size_t i) { return write(pieces[i].first, pieces[i].second); });
}

}  // namespace

// Each write takes one of a GPU's four slots, so one is left for queries.
size_t PoolWriteThreads() { return std::min<size_t>(MaxThreadsPerCall(), 3); }

void Pools::Add(const PoolInfo& info, std::function<bool()> is_hung, PoolGrower grow) {
  const size_t bytes = std::min(info.first_bytes, info.bytes);
  const absl::MutexLock lock(&mutex_);
  pools_.push_back({info, std::move(is_hung), std::move(grow), bytes, RangeAllocator(bytes)});
}

std::vector<Pools::Pool*> Pools::All() {
  const absl::MutexLock lock(&mutex_);
  std::vector<Pool*> all;
  all.reserve(pools_.size());
  for (Pool& pool : pools_) all.push_back(&pool);
  return all;
}

bool Pools::Place(std::span<Chunk> chunks) {
  const std::vector<Pool*> all = All();
  std::deque<bool> may_grow(all.size(), true);
  bool has_moved = false;
  for (Chunk& chunk : chunks) {
    for (size_t i = 0; i < all.size(); ++i) {
      if (chunk.pool_copy != nullptr && &chunk.pool_copy->pool_ == all[i]) break;
      if (!MoveInto(*all[i], chunk, may_grow[i])) continue;
      has_moved = true;
      break;
    }
  }
  return has_moved;
}

bool Pools::AreBestPlaced(std::span<const Chunk> chunks) const {
  const absl::MutexLock lock(&mutex_);
  const Pool* fastest = pools_.empty() ? nullptr : &pools_.front();
  return std::ranges::all_of(chunks, [&](const Chunk& chunk) {
    return (chunk.pool_copy == nullptr ? nullptr : &chunk.pool_copy->pool_) == fastest;
  });
}

std::optional<size_t> Pools::TakeRange(Pool& pool, size_t bytes, bool& may_grow) {
  while (true) {
    if (const std::optional<size_t> offset = pool.ranges.Take(bytes)) return offset;
    if (!may_grow || pool.bytes == pool.info.bytes || bytes > pool.info.bytes) return std::nullopt;
    const size_t larger = NextSize(pool.bytes, pool.info.bytes);
    mutex_.Unlock();
    may_grow = pool.grow(larger);
    mutex_.Lock();
    // Another put may have grown it meanwhile.
    if (!may_grow || larger <= pool.bytes) continue;
    pool.ranges.Give(pool.bytes, larger - pool.bytes);
    pool.bytes = larger;
    may_have_room_ |= is_room_wanted_;
  }
}

std::optional<PoolInfo> Pools::Fastest() const {
  const absl::MutexLock lock(&mutex_);
  return pools_.empty() ? std::nullopt : std::optional(pools_.front().info);
}

std::shared_ptr<PoolCopy> Pools::Reserve(int pool, size_t bytes, RangeContents contents,
                                         bool may_grow) {
  for (Pool* each : All()) {
    if (each->info.number != pool) continue;
    return Reserve(*each, RoundUp(bytes, kernels::kColumnAlignmentBytes), std::move(contents),
                   may_grow);
  }
  return nullptr;
}

std::shared_ptr<PoolCopy> Pools::Reserve(Pool& pool, size_t bytes, RangeContents contents,
                                         bool& may_grow) {
  const absl::MutexLock lock(&mutex_);
  const std::optional<size_t> offset = TakeRange(pool, bytes, may_grow);
  is_room_wanted_ |= !offset;
  if (!offset) return nullptr;
  auto copy = std::make_shared<PoolCopy>(*this, pool, *offset, bytes);
  // The copy is listed before it is written, so that Refill() cannot miss it.
  if (pool.info.host_memory == nullptr) copy->contents_ = std::move(contents);
  pool.copies[*offset] = copy;
  return copy;
}

bool Pools::MoveInto(Pool& pool, Chunk& chunk, bool& may_grow) {
  std::vector<ChunkColumn> places = ViewsOf(chunk.columns);
  const RangeContents contents = std::bind_front(WriteColumns, chunk.columns);
  std::shared_ptr<PoolCopy> copy = Reserve(pool, LayOut(places, 0), contents, may_grow);
  if (copy == nullptr || !copy->Write(contents).ok()) return false;
  char* const host_memory = pool.info.host_memory;
  for (size_t i = 0; host_memory != nullptr && i < places.size(); ++i) {
    const char* start = host_memory + copy->offset_;
    chunk.columns[i] = chunk.columns[i]->MovedTo(start + places[i].pool_values_byte,
                                                 start + places[i].pool_validity_byte, copy);
  }
  chunk.pool_copy = std::move(copy);
  return true;
}

absl::Status Pools::Refill(int pool) {
  std::vector<std::shared_ptr<const PoolCopy>> copies;
  {
    const absl::MutexLock lock(&mutex_);
    for (const Pool& each : pools_) {
      if (each.info.number != pool || each.info.host_memory != nullptr) continue;
      for (const auto& [offset, copy] : each.copies) copies.push_back(copy.lock());
    }
  }
  for (const auto& copy : copies) {
    if (copy != nullptr) RETURN_IF_ERROR(copy->Send(copy->contents_));
  }
  // Chunks that were put meanwhile are waiting on the host.
  const absl::MutexLock lock(&mutex_);
  may_have_room_ = true;
  return absl::OkStatus();
}

void Pools::Release(Pool& pool, size_t offset, size_t bytes, bool wakes_waiter) {
  // Returned pages read as zeros, and a kernel trusts keys to be within their column's range.
  if (pool.info.is_pageable && !pool.is_hung()) ReturnPages(pool.info.host_memory + offset, bytes);
  const absl::MutexLock lock(&mutex_);
  pool.copies.erase(offset);
  pool.ranges.Give(offset, bytes);
  may_have_room_ |= wakes_waiter && is_room_wanted_;
}

bool Pools::AwaitRoom() {
  const auto should_wake = [this] {
    mutex_.AssertReaderHeld();
    return may_have_room_ || is_stopped_;
  };
  const absl::MutexLock lock(&mutex_, absl::Condition(&should_wake));
  may_have_room_ = is_room_wanted_ = false;
  return !is_stopped_;
}

void Pools::Stop() {
  const absl::MutexLock lock(&mutex_);
  is_stopped_ = true;
}

size_t Pools::held() const {
  const absl::MutexLock lock(&mutex_);
  size_t bytes = 0;
  for (const Pool& pool : pools_) bytes += pool.bytes - pool.ranges.free_size();
  return bytes;
}

size_t Pools::capacity() const {
  const absl::MutexLock lock(&mutex_);
  size_t bytes = 0;
  for (const Pool& pool : pools_) bytes += pool.info.bytes;
  return bytes;
}

// Freeing the range of a failed write wakes nobody, or the write would be tried for ever.
PoolCopy::~PoolCopy() { pools_.Release(pool_, offset_, bytes_, /*wakes_waiter=*/is_written_); }

absl::Status PoolCopy::Write(const RangeContents& contents) {
  RETURN_IF_ERROR(Send(contents));
  is_written_ = true;
  return absl::OkStatus();
}

absl::Status PoolCopy::Send(const RangeContents& contents) const {
  return contents([this](size_t offset, absl::string_view bytes) {
    return pools_.write_(pool(), offset_ + offset, bytes);
  });
}

void PoolCopy::Locate(std::span<ChunkColumn> columns) const { LayOut(columns, offset_); }

}  // namespace gpuagg::engine::table
