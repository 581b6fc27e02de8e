#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/data/time_zone.h"
#include "server/engine/request.h"

// Checks the columns of a request, and turns them into the engine's types and views.

namespace gpuagg::engine {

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

// Views the column's own buffers or else `storage`, which it fills. A list's texts are read in
// `zone`. Ignores the field's name.
absl::StatusOr<ColumnView> ViewOf(const RequestColumn& column, const Field& field, size_t rows,
                                  Column& storage, TimeZone zone = {});

}  // namespace gpuagg::engine
