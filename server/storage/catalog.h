#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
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
#include "server/base/request_scope.h"
#include "server/storage/indexer.h"
#include "server/storage/pool.h"
#include "server/storage/put.h"
#include "server/storage/run_merger.h"
#include "server/storage/spare_ranges.h"

// server/storage keeps the resident tables.
//
// The *Catalog* finds a table's latest *Version* (version.h) by its *Owner* and name. A version is
// immutable, so a query holds one and takes no lock. Its rows are in *Chunks* (chunk.h), each with
// a *StoredColumn* for every column. Text is stored as codes into the column's *TextDictionary*.
//
// A *Put* (put.h) receives rows into chunks of its own. Committing it makes a new version, which
// shares the unchanged chunks of the old one (Extend()). A chunk is then copied into a *pool*
// (pool.h), a device's buffer for tables, if one has room. Whatever a table holds on the host has
// a *Charge* against the limit of *HostMemory* (host_memory.h).
//
// In a table with `order_by`, each put adds a *sorted run* of chunks (sorted_runs.h), and the
// *RunMerger* (run_merger.h) keeps those few. The *Indexer* (indexer.h) builds value indexes.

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

  // Fails early if the header is bad, or if Commit() would refuse it at this moment.
  absl::StatusOr<std::unique_ptr<Put>> StartPut(PutHeader header);
  // All or nothing. Waits only for other commits on the same table. `interruption` can stop it
  // while it sorts the rows.
  absl::StatusOr<VersionPointer> Commit(std::unique_ptr<Put> put,
                                        const RequestScope::Interruption& interruption = {});
  absl::Status Drop(const std::string& name, const Owner& owner = {});

  // The table that a FROM name stands for: the one with that name, or else the only one that has it
  // in another case. It takes a reader lock and allocates nothing.
  absl::StatusOr<VersionPointer> Resolve(absl::string_view name, const Owner& owner = {}) const;
  // Appends the table for each name. No put takes effect between one and the next.
  absl::Status ResolveAll(std::span<const std::string> names, const Owner& owner,
                          std::vector<VersionPointer>& tables) const;
  // The table with exactly this name that the owner may read, or null.
  VersionPointer FindVisible(absl::string_view name, const Owner& owner) const;
  // The tables that the owner may read, in order of name.
  std::vector<VersionPointer> List(const Owner& owner = {}) const;

  size_t host_bytes() const { return memory_.held(); }
  size_t pool_bytes() const { return pools_.held(); }
  size_t max_pool_bytes() const { return pools_.capacity(); }
  Pools& pools() { return pools_; }
  Indexer& indexer() { return indexer_; }
  SpareRoom& spare_room() { return spare_ranges_; }

 private:
  // Excludes other changes to one table. Readers do not wait for it.
  class TableLock;

  // One owner's tables, by name in lower case.
  using Namespace = absl::flat_hash_map<std::string, std::vector<VersionPointer>>;

  absl::StatusOr<VersionPointer> ResolveLocked(absl::string_view name, const Owner& owner) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // The owner's own tables that have this name in any case.
  std::span<const VersionPointer> CaseVariants(const Owner& owner, absl::string_view name) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // The owner's own table with exactly this name, or null.
  VersionPointer Find(const TableKey& key) const;
  // The error for a change to a table that its owner does not have.
  absl::Status NoOwnTable(const TableKey& key) const;
  absl::Status CheckMode(const PutHeader& header, const Version* current) const;
  // The fingerprint of the put that has taken effect with this one's id, if any has.
  std::optional<PutFingerprint> EarlierPut(const PutHeader& header) const;
  // Sorts the put for the table as it is now, so that little is left to do under the lock.
  absl::Status SortAhead(Put& put, const RequestScope::Interruption& interruption) const;

  // These three REQUIRE the table's TableLock.
  // Makes the version the table's latest. A null version drops the table.
  void Publish(const TableKey& key, VersionPointer version);
  // Forgets the table's put ids unless `keeps_earlier`, and then records that of `put`, if any.
  void UpdatePutIds(const TableKey& key, bool keeps_earlier, const Put* put);
  // Moves the table's chunks to faster pools that have room, and returns its latest version.
  VersionPointer MoveIntoPool(const TableKey& key);

  // Publishes the table's finished merge, unless that must wait for the next put.
  void PublishMerge(const TableKey& key);

  std::vector<VersionPointer> AllTables() const;
  // The tables with a chunk outside the fastest pool, in order of name.
  std::vector<TableKey> TablesToMove() const;
  void FillPoolAsRoomAppears();

  const size_t chunk_rows_;
  HostMemory memory_;
  Pools pools_;
  SpareRanges spare_ranges_{pools_};
  std::atomic<uint64_t> puts_ = 0;

  mutable absl::Mutex mutex_;
  absl::flat_hash_map<Owner, Namespace> tables_ ABSL_GUARDED_BY(mutex_);

  mutable absl::Mutex writers_mutex_;  // for what no query reads
  absl::flat_hash_set<TableKey> locked_tables_ ABSL_GUARDED_BY(writers_mutex_);
  absl::node_hash_map<TableKey, PutIds> put_ids_ ABSL_GUARDED_BY(writers_mutex_);

  const std::function<void()> on_index_wanted_ = [this] { indexer_.Wake(); };
  // These are declared after every member that their threads use.
  Indexer indexer_;
  RunMerger merger_;
  std::thread placement_thread_;
};

}  // namespace gpuagg::engine::table
