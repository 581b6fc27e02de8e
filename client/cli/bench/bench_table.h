#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/bench/datasets.h"
#include "gpuagg/client.h"

namespace gpuagg::cli {

// A resident table under a random name. It is dropped with this object, and only if this object
// created it.
class BenchTable {
 public:
  // Gives the rows of one chunk. Called from several threads.
  using ChunkSource = std::function<Rows(size_t chunk)>;

  BenchTable(const ClientOptions& server, const Dataset& dataset, const DataOptions& data);
  ~BenchTable();

  const std::string& name() const { return name_; }
  const DataOptions& data() const { return data_; }
  size_t row_count() const { return data_.row_count; }

  size_t chunk_count() const;
  Rows Generate(size_t chunk) const;

  // Creates the table and puts its rows, in order, by that many streams at once.
  absl::Status Load(size_t streams, const ChunkSource& source);
  // Like the above, with the rows of Generate() and as many streams as suit the machine. With
  // `order_by`, it then waits for the server to merge the streams' rows.
  absl::Status Load();
  absl::Status Drop();

  // Returns how many sorted runs the server holds the rows in, or 0 without `order_by`.
  absl::StatusOr<size_t> RunCount();

 private:
  Client client_;
  const Dataset& dataset_;
  const DataOptions data_;
  const std::string name_;
  bool exists_ = false;
};

}  // namespace gpuagg::cli
