#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/data/value.h"

namespace gpuagg::engine::sql {

// Splits an array of one dimension, such as {1,"a b",NULL}, into strings and NULLs.
absl::StatusOr<std::vector<Value>> ParseArray(absl::string_view text, size_t max_elements);

}  // namespace gpuagg::engine::sql
