#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/bench/bench_table.h"
#include "client/cli/bench/star/sales.h"

namespace gpuagg::cli {

// The sales and their dimensions, which are on the server for as long as this object lives.
class StarTables {
 public:
  StarTables(const ClientOptions& server, const DataOptions& data);

  const DataOptions& data() const { return sales_.data(); }

  absl::Status Load();

  // Replaces {sales}, {days}, {customers}, {suppliers} and {parts} with the tables' names.
  std::string WithNames(std::string_view sql) const;

 private:
  BenchTable sales_;
  std::deque<BenchTable> dimensions_;
};

}  // namespace gpuagg::cli
