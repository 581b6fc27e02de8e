#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/storage/host_memory.h"
#include "server/storage/pool.h"
#include "server/storage/version.h"

namespace gpuagg::engine::table {

// Builds the value indexes (server/data/value_index.h) that queries have asked for, in the
// background. They take only memory that the tables leave free, and give it back when a put needs
// it. It must outlive the indexes. Thread-safe.
class Indexer {
 public:
  using ListTables = std::function<std::vector<std::shared_ptr<const Version>>()>;

  Indexer(HostMemory& memory, Pools& pools, ListTables list_tables);
  ~Indexer();

  // Says that some IndexSlot has become wanted.
  void Wake();
  // Drops every index, and waits a moment for the calls that use them.
  void DropAll();
  // Waits until every wanted index has been built or turned down.
  void AwaitIdle();

  size_t host_bytes() const;

 private:
  class Stored;
  struct Wanted {
    std::weak_ptr<const StoredColumn> column;
    int pool;
  };

  void Run();
  std::vector<Wanted> ListWanted() const;
  // Returns false if there is no room for the index.
  bool Build(const StoredColumn& column, int pool);

  HostMemory& memory_;
  Pools& pools_;
  const ListTables list_tables_;

  mutable absl::Mutex mutex_;
  std::vector<std::weak_ptr<IndexSlot>> filled_slots_ ABSL_GUARDED_BY(mutex_);
  size_t host_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t drops_ ABSL_GUARDED_BY(mutex_) = 0;  // how often DropAll() has been called
  bool is_woken_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_building_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> is_stopping_ = false;  // set under the mutex
  std::thread thread_;
};

}  // namespace gpuagg::engine::table
