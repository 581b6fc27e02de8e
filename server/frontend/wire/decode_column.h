#pragma once

#include <cstddef>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "server/data/column.h"
#include "server/data/types.h"
#include "server/frontend/wire/request_view.h"

// Checks columns from the wire. Errors do not name the column: see InColumn().

namespace gpuagg::engine {

inline absl::Status PastLimit(absl::string_view what, size_t actual, size_t limit) {
  if (actual <= limit) [[likely]]
    return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(actual, " ", what, " are more than the limit of ", limit));
}

absl::StatusOr<DataType> DecodeType(const WireColumn& column);

// How many rows the column has, if it is a list.
std::optional<size_t> ListSize(const WireColumn& column);

absl::StatusOr<size_t> RowCountOf(const WireBatch& batch);

// Fails, naming the field, unless a batch's column of that name is there and has its type.
absl::Status CheckBatchColumn(const WireColumn* column, const Field& field);

// Views the column's own buffers or, if it is a list, `storage`, which it fills.
absl::StatusOr<ColumnView> DecodeColumn(const WireColumn& column, DataType type, size_t rows,
                                        Column& storage);

absl::Status InColumn(absl::string_view name, const absl::Status& status);

}  // namespace gpuagg::engine
