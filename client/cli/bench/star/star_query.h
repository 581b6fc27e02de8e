#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/bench/expected_rows.h"
#include "client/cli/bench/star/star_shapes.h"
#include "client/cli/bench/star/star_tables.h"
#include "gpuagg/result.h"

namespace gpuagg::cli {

// A shape with several sets of literals, or variants, and the answer to each.
class StarQuery {
 public:
  static constexpr size_t kVariants = 32;

  // Reads all the sales once, on every core.
  StarQuery(const StarShape& shape, const StarTables& tables);

  const std::string& sql(size_t variant) const { return texts_[variant]; }

  // Fails with DATA_LOSS unless the result is the variant's answer.
  absl::Status Check(size_t variant, const Result& result) const;

 private:
  std::vector<TypeId> types_;
  std::array<std::string, kVariants> texts_;
  std::array<ExpectedRows, kVariants> answers_;
};

}  // namespace gpuagg::cli
