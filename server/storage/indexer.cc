#include "server/storage/indexer.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "absl/time/time.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/storage/index_rows.h"
#include "server/storage/placement.h"

namespace gpuagg::engine::table {
namespace {

// An index is built only if this part of the host's limit, and of the pool, then stays free.
constexpr size_t kFreeShare = 4;
constexpr size_t kCoresPerThread = 2;
// A call uses an index for one launch.
constexpr absl::Duration kWaitForCalls = absl::Seconds(2);
// Calls go on asking for an index that has no room, and each time the tables are searched.
constexpr absl::Duration kPauseWithoutRoom = absl::Milliseconds(100);

absl::string_view BytesOf(std::span<const uint32_t> rows) {
  return {reinterpret_cast<const char*>(rows.data()), rows.size_bytes()};
}

}  // namespace

// An index, with the memory that it holds.
class Indexer::Stored : public ValueIndex {
 public:
  explicit Stored(Indexer& indexer) : indexer_(indexer), charge_(indexer.memory_) {}
  Stored(const Stored&) = delete;
  Stored& operator=(const Stored&) = delete;
  ~Stored() {
    copy = nullptr;
    Recharge(0);
  }

  void Recharge(size_t bytes) {
    const absl::MutexLock lock(&indexer_.mutex_);
    indexer_.host_bytes_ += bytes - charge_.bytes();
    charge_ = Charge(indexer_.memory_);
    charge_.AddRegardless(bytes);
  }

  // Null if the pool is in the host's memory, where `rows` are then read.
  std::shared_ptr<const std::vector<uint32_t>> host_rows;
  std::shared_ptr<PoolCopy> copy;

 private:
  Indexer& indexer_;
  Charge charge_;
};

Indexer::Indexer(HostMemory& memory, Pools& pools, ListTables list_tables)
    : memory_(memory),
      pools_(pools),
      list_tables_(std::move(list_tables)),
      thread_([this] { Run(); }) {}

Indexer::~Indexer() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  thread_.join();
  DropAll();
}

void Indexer::Wake() {
  const absl::MutexLock lock(&mutex_);
  is_woken_ = true;
}

void Indexer::AwaitIdle() {
  const auto is_idle = [this] {
    mutex_.AssertReaderHeld();
    return !is_woken_ && !is_building_;
  };
  const absl::MutexLock lock(&mutex_, absl::Condition(&is_idle));
}

size_t Indexer::host_bytes() const {
  const absl::MutexLock lock(&mutex_);
  return host_bytes_;
}

void Indexer::DropAll() {
  std::vector<std::weak_ptr<IndexSlot>> slots;
  {
    const absl::MutexLock lock(&mutex_);
    if (host_bytes_ == 0) return;
    ++drops_;
    slots.swap(filled_slots_);
  }
  for (const std::weak_ptr<IndexSlot>& weak : slots) {
    if (const std::shared_ptr<IndexSlot> slot = weak.lock()) slot->Set(nullptr);
  }
  const auto is_free = [this] {
    mutex_.AssertReaderHeld();
    return host_bytes_ == 0;
  };
  const absl::MutexLock lock(&mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&is_free), kWaitForCalls);
}

void Indexer::Run() {
  const auto is_stopping = [this] { return is_stopping_.load(); };
  const auto has_work = [this] {
    mutex_.AssertReaderHeld();
    return is_woken_ || is_stopping_;
  };
  std::atomic<bool> had_room = true;
  while (true) {
    {
      const absl::MutexLock lock(&mutex_);
      is_building_ = false;
      std::erase_if(filled_slots_, [](const auto& slot) { return slot.expired(); });
      if (!had_room.exchange(true)) {
        mutex_.AwaitWithTimeout(absl::Condition(&is_stopping), kPauseWithoutRoom);
      }
      mutex_.Await(absl::Condition(&has_work));
      if (is_stopping_) return;
      is_woken_ = false;
      is_building_ = true;
    }
    const absl::Status status = CatchOutOfMemory([&] {
      const std::vector<Wanted> wanted = ListWanted();
      if (wanted.empty()) return;
      std::atomic<size_t> next = 0;
      RunInParallel(std::clamp<size_t>(CoreCount() / kCoresPerThread, 1, wanted.size()),
                    [&](size_t) {
                      for (size_t i = next++; i < wanted.size() && !is_stopping_; i = next++) {
                        const std::shared_ptr<const StoredColumn> column = wanted[i].column.lock();
                        if (column == nullptr || Build(*column, wanted[i].pool)) continue;
                        column->index_slot()->Set(nullptr);
                        had_room = false;
                      }
                    });
    });
    if (status.ok()) continue;
    had_room = false;
    Wake();
  }
}

std::vector<Indexer::Wanted> Indexer::ListWanted() const {
  std::vector<Wanted> wanted;
  bool tables_want_room = false;
  for (const std::shared_ptr<const Version>& table : list_tables_()) {
    tables_want_room |= !IsBestPlaced(pools_, table->contents());
    for (const Chunk& chunk : table->contents().chunks) {
      for (const auto& column : chunk.columns) {
        const IndexSlot* slot = column->index_slot().get();
        // Calls that missed an index just before it was built can make it wanted again.
        if (slot == nullptr || !slot->is_wanted() || slot->Get() != nullptr) continue;
        wanted.push_back({column, chunk.pool_copy == nullptr ? kNoPool : chunk.pool_copy->pool()});
      }
    }
  }
  if (tables_want_room) {
    for (Wanted& index : wanted) index.pool = kNoPool;
  }
  return wanted;
}

bool Indexer::Build(const StoredColumn& column, int pool) {
  if (!SuitsIndex(column)) {
    column.index_slot()->MarkUseless();
    return true;
  }
  const std::optional<PoolInfo> fastest = pools_.Fastest();
  const size_t most_bytes = column.rows() * kIndexingBytesPerRow;
  if (!fastest || fastest->number != pool ||
      memory_.available() < memory_.limit() / kFreeShare + most_bytes ||
      pools_.held() + column.rows() * sizeof(uint32_t) + fastest->bytes / kFreeShare >
          fastest->bytes) {
    return false;
  }
  const auto index = std::make_shared<Stored>(*this);
  size_t drops = 0;
  {
    const absl::MutexLock lock(&mutex_);
    drops = drops_;
  }
  index->Recharge(most_bytes);
  const auto rows = std::make_shared<const std::vector<uint32_t>>(IndexRows(column, *index));
  const RangeContents contents = [rows](RangeWriter write) { return write(0, BytesOf(*rows)); };
  index->copy = pools_.Reserve(pool, BytesOf(*rows).size(), contents);
  if (index->copy == nullptr || !index->copy->Write(contents).ok()) return false;
  index->pool = pool;
  index->pool_byte = index->copy->offset();
  if (fastest->host_memory == nullptr) {
    index->rows = *(index->host_rows = rows);
  } else {
    index->rows = {reinterpret_cast<const uint32_t*>(fastest->host_memory + index->pool_byte),
                   rows->size()};
  }
  index->Recharge(sizeof(Stored) + rows->capacity() * sizeof(uint32_t) +
                  index->starts.size() * (sizeof(int64_t) + sizeof(uint32_t)));

  const absl::MutexLock lock(&mutex_);
  // A put is waiting for the memory.
  if (drops != drops_) return false;
  filled_slots_.emplace_back(column.index_slot());
  column.index_slot()->Set(index);
  return true;
}

}  // namespace gpuagg::engine::table
