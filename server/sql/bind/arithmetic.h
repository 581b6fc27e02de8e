#pragma once

#include "absl/status/statusor.h"
#include "server/sql/bind/builder.h"
#include "server/sql/bind/comparison.h"

namespace gpuagg::engine::sql {

// Applies the infix operator `name` to numbers, dates, times or intervals.
absl::StatusOr<const Term*> Arithmetic(Builder& b, absl::string_view name, Operands operands,
                                       int at);

absl::StatusOr<const Term*> PrefixOperator(Builder& b, absl::string_view name, const Term* operand,
                                           int at);

}  // namespace gpuagg::engine::sql
