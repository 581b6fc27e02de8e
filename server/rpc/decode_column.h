#pragma once

#include <cstddef>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gpuagg/v1/column.pb.h"
#include "server/core/column.h"
#include "server/core/types.h"

// Checks columns from the wire. Errors do not name the column: see InColumn().

namespace gpuagg::engine {

inline absl::Status PastLimit(absl::string_view what, size_t actual, size_t limit) {
  if (actual <= limit) [[likely]]
    return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(actual, " ", what, " are more than the limit of ", limit));
}

absl::StatusOr<DataType> DecodeType(int type, uint32_t precision, uint32_t scale,
                                    int max_precision);

// For a v1::Column or a v1::Field.
template <typename Message>
absl::StatusOr<DataType> DecodeType(const Message& message, int max_precision = kMaxRowDigits) {
  return DecodeType(message.type(), message.precision(), message.scale(), max_precision);
}

// How many rows the column has, if it is a list.
std::optional<size_t> ListSize(const v1::Column& column);

absl::StatusOr<size_t> RowCountOf(const v1::Batch& batch);

// Fails, naming the field, unless a batch's column of that name is there and has its type.
absl::Status CheckBatchColumn(const v1::Column* column, const Field& field);

// Views the column's own buffers or, if it is a list, `storage`, which it fills.
absl::StatusOr<ColumnView> DecodeColumn(const v1::Column& column, DataType type, size_t rows,
                                        Column& storage);

absl::Status InColumn(absl::string_view name, const absl::Status& status);

}  // namespace gpuagg::engine
