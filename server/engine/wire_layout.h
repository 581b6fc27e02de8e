#pragma once

#include <cstddef>
#include <span>

#include "absl/status/statusor.h"
#include "server/data/column.h"
#include "server/data/enum_type.h"

// The wire has intervals, uuids and enums as clients do, and the engine has them as integers that
// sort alike. These convert whole columns between the two.

namespace gpuagg::engine {

inline DataType WireTypeOf(const Field& field) {
  return field.enum_type != nullptr ? DataType{TypeId::kText} : field.type;
}

// Checks a column of times, intervals or uuids. Returns it, or a view of `storage`, which it fills.
absl::StatusOr<ColumnView> FromWireLayout(const ColumnView& column, Column& storage);
// Converts values of any fixed-width type, in place.
void ToWireLayout(DataType type, std::span<char> values);

// Reads texts as the labels of an enum, or as times, intervals or uuids. Returns a view of
// `storage`, which it fills.
absl::StatusOr<ColumnView> ReadTexts(const ColumnView& texts, const Field& field, Column& storage);
// The texts of `count` rows from row `first` on.
Column LabelsOfRanks(const ColumnView& ranks, size_t first, size_t count, const EnumType& type);

}  // namespace gpuagg::engine
