#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/storage/host_memory.h"
#include "server/storage/owner.h"
#include "server/storage/pool.h"
#include "server/storage/put.h"
#include "server/storage/put_ids.h"
#include "server/storage/version.h"

namespace gpuagg::engine::table {

using VersionPointer = std::shared_ptr<const Version>;

// The resident tables, by owner and name. An owner reads its own tables and the shared ones that
// they do not hide, and changes only its own. The catalog must outlive its puts and versions.
// Thread-safe.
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
  absl::Status Drop(const std::string& name, const Owner& owner = {});

  // The table that a FROM name stands for: the one with that name, or else the only one that has it
  // in another case. It takes a reader lock and allocates nothing.
  absl::StatusOr<VersionPointer> Resolve(absl::string_view name, const Owner& owner = {}) const;
  // The one with exactly this name, or null.
  VersionPointer FindVisible(absl::string_view name, const Owner& owner) const;
  // By name.
  std::vector<VersionPointer> List(const Owner& owner = {}) const;

  size_t host_bytes() const { return memory_.held(); }
  size_t pool_bytes() const { return pools_.held(); }
  size_t max_pool_bytes() const { return pools_.capacity(); }
  Pools& pools() { return pools_; }

 private:
  // The right to change one table.
  class Turn;

  // One owner's tables, by name in lower case.
  using Namespace = absl::flat_hash_map<std::string, std::vector<VersionPointer>>;

  // The owner's own tables that have this name in any case.
  std::span<const VersionPointer> Namesakes(const Owner& owner, absl::string_view name) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // Null if there is none.
  VersionPointer Find(const TableKey& key) const;
  // The error for a change to a table that its owner does not have.
  absl::Status NoOwnTable(const TableKey& key) const;
  absl::Status CheckMode(const PutHeader& header, const Version* current) const;
  // The fingerprint of the put that has taken effect with this one's id, if any has.
  std::optional<PutFingerprint> EarlierPut(const PutHeader& header) const;

  // A null version drops the table. These need the table's turn.
  void Publish(const TableKey& key, VersionPointer version);
  void NoteEffect(const Put& put);
  void ForgetPuts(const TableKey& key);
  VersionPointer MoveIntoPool(const TableKey& key);

  std::vector<TableKey> TablesToMove();
  void FillPoolAsRoomAppears();

  const size_t chunk_rows_;
  HostMemory memory_;
  Pools pools_;
  std::atomic<uint64_t> puts_ = 0;

  absl::Mutex turns_mutex_;
  absl::flat_hash_set<TableKey> turns_ ABSL_GUARDED_BY(turns_mutex_);

  mutable absl::Mutex mutex_;
  absl::flat_hash_map<Owner, Namespace> tables_ ABSL_GUARDED_BY(mutex_);

  mutable absl::Mutex put_ids_mutex_;
  absl::node_hash_map<TableKey, PutIds> put_ids_ ABSL_GUARDED_BY(put_ids_mutex_);

  std::thread mover_;
};

}  // namespace gpuagg::engine::table
