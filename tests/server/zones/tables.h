#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "server/exec/scan.h"
#include "server/exec/used_codes.h"
#include "server/storage/catalog.h"

namespace gpuagg::engine {

using Row = std::vector<Value>;

// Equal rows in succession, so that a table of many zones has few rows to evaluate.
struct Repeat {
  Row row;
  size_t count = 1;
};
using Repeats = std::vector<Repeat>;

struct TablesOptions {
  size_t chunk_rows = table::Catalog::kMaxChunkRows;
  size_t pool_bytes = 32 * kMiB;
  size_t max_host_bytes = kGiB;
};

// A catalog, with a string in place of a device's pool.
class Tables {
 public:
  explicit Tables(TablesOptions options = {});

  absl::Status Put(const Schema& schema, const Repeats& rows,
                   table::PutMode mode = table::PutMode::kReplace, const std::string& name = "t");
  table::VersionPointer Get(const std::string& name = "t") const {
    return catalog_.Resolve(name).value();
  }
  table::Catalog& catalog() { return catalog_; }

  // The rows' numbers in the table. Lists are read from the pool, as a kernel would.
  std::vector<uint64_t> Numbers(const ChunkRows& rows) const;
  // As a device that fails does.
  void LosePool();

 private:
  mutable absl::Mutex mutex_;
  std::string pool_ ABSL_GUARDED_BY(mutex_);
  table::Catalog catalog_;
};

// One call of a query that has this WHERE clause. Its parameters' types are inferred.
class Call {
 public:
  Call(table::VersionPointer table, const std::string& where,
       const std::vector<std::string>& parameters = {});

  // Uses a program that is fitted to the table from now on.
  void Fit();
  std::vector<ChunkRows> Find(RowRange within, bool uses_indexes = false);
  std::vector<ChunkRows> Find(bool uses_indexes = false) {
    return Find({0, query_.source.rows}, uses_indexes);
  }
  std::vector<RowRange> RowsToRead() { return scan_.RowsToRead(0, {0, query_.source.rows}); }

  // Whether the row passes the filters or raises an error in them, by the host's evaluator.
  bool Needs(const Row& row) const;

 private:
  Query query_;
  std::vector<Value> parameters_;
  std::vector<Column> parameter_columns_;
  Scan scan_;
  std::vector<IndexPointer> indexes_;
};

}  // namespace gpuagg::engine
