#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "server/base/limits.h"
#include "server/engine/request.h"

// Checks the columns of a request, and turns them into the engine's types and views.

namespace gpuagg::engine {

inline absl::Status CheckLimit(absl::string_view what, size_t actual, size_t limit) {
  if (actual <= limit) [[likely]]
    return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(actual, " ", what, " are more than the limit of ", limit));
}

// The same error, naming the column. Those of TypeOf() and ViewOf() do not name it themselves.
absl::Status InColumn(absl::string_view name, const absl::Status& status);

bool IsUtf8(absl::string_view text);

absl::StatusOr<DataType> TypeOf(const RequestColumn& column);

// Overwrites `schema`, and reuses its memory.
absl::Status ReadSchema(const RequestColumns& fields, const Limits& limits, Schema& schema);

absl::StatusOr<size_t> RowCountOf(const RequestBatch& batch);

// Fails unless the batch's column for this field is not null and has the field's type.
absl::Status CheckBatchColumn(const RequestColumn* column, const Field& field);

// Whether the engine holds the column's values as the wire does, and as they lie in the request.
bool IsViewedInPlace(const RequestColumn& column);

// Views the column's own buffers or else `storage`, which it fills. Ignores the field's name.
absl::StatusOr<ColumnView> ViewOf(const RequestColumn& column, const Field& field, size_t rows,
                                  Column& storage);

}  // namespace gpuagg::engine
