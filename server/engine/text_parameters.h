#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "server/data/column.h"
#include "server/exec/query.h"

// Reads a parameter that was sent as text in the type that the plan needs. An entry of a dictionary
// is read once, however many calls have it. A function fails only if the request is interrupted
// or the working memory is full.

namespace gpuagg::engine {

// The same error, naming the parameter.
absl::Status InParameter(size_t index, const absl::Status& status);

// The calls of a request share one numeric type. Returns the type that holds the most calls'
// numbers with all their digits.
absl::StatusOr<DataType> NumericTypeFor(const ColumnView& texts);

// Returns query.parameters[index] in that type. A call whose text does not parse, or would have to
// be rounded to a numeric type's scale, gets NULL and is appended to query.invalid_calls.
absl::StatusOr<Column> ParseParameter(size_t index, DataType type, Query& query);

}  // namespace gpuagg::engine
