#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/table/host_memory.h"
#include "server/table/pool.h"
#include "server/table/put.h"
#include "server/table/put_ids.h"
#include "server/table/version.h"

namespace gpuagg::engine::table {

using VersionPointer = std::shared_ptr<const Version>;

// The resident tables, by name. It must outlive its puts and versions. Thread-safe.
class Catalog {
 public:
  static constexpr size_t kMaxChunkRows = size_t{1} << 20;
  static constexpr size_t kMaxNameBytes = 63;  // all that SQL keeps of a name

  Catalog(PoolWriter write_pool, size_t max_host_bytes, size_t chunk_rows = kMaxChunkRows);
  ~Catalog();

  // Fails at once where Commit() would, were it called now.
  absl::StatusOr<std::unique_ptr<Put>> StartPut(PutHeader header);
  // All or nothing. Waits only for other commits on the same table.
  absl::StatusOr<VersionPointer> Commit(std::unique_ptr<Put> put);
  absl::Status Drop(const std::string& name);

  // The table that a FROM name stands for: the one with that name, or else the only one that has it
  // in another case. It takes a reader lock and allocates nothing.
  absl::StatusOr<VersionPointer> Resolve(absl::string_view name) const;
  // By name.
  std::vector<VersionPointer> List() const;

  size_t host_bytes() const { return memory_.held(); }
  size_t pool_bytes() const { return pools_.held(); }
  size_t max_pool_bytes() const { return pools_.capacity(); }
  Pools& pools() { return pools_; }

 private:
  // The right to change one table.
  class Turn;

  // Null if there is none of exactly that name.
  VersionPointer Find(absl::string_view name) const;
  bool HasTakenEffect(const PutHeader& header) const;
  // A null version drops the table. These need the table's turn.
  void Publish(const std::string& name, VersionPointer version);
  void NoteEffect(const PutHeader& header);
  void ForgetPuts(const std::string& name);
  VersionPointer MoveIntoPool(const std::string& name);
  void FillPoolAsRoomAppears();

  const size_t chunk_rows_;
  HostMemory memory_;
  Pools pools_;
  std::atomic<uint64_t> puts_ = 0;

  absl::Mutex turns_mutex_;
  absl::flat_hash_set<std::string> turns_ ABSL_GUARDED_BY(turns_mutex_);

  mutable absl::Mutex mutex_;
  // By name in lower case.
  absl::flat_hash_map<std::string, std::vector<VersionPointer>> tables_ ABSL_GUARDED_BY(mutex_);

  mutable absl::Mutex put_ids_mutex_;
  absl::node_hash_map<std::string, PutIds> put_ids_ ABSL_GUARDED_BY(put_ids_mutex_);  // by table

  std::thread mover_;
};

}  // namespace gpuagg::engine::table
