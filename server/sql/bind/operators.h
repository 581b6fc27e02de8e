#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "server/scalar/value_text.h"
#include "server/sql/bind/builder.h"

// Binds comparisons (comparison.cc), arithmetic (arithmetic.cc), bit operators (bit_operators.cc),
// and GREATEST and LEAST (extremes.cc).
namespace gpuagg::engine::sql {

struct Operands {
  const Term* left;
  const Term* right;
};

// Casts both sides as PostgreSQL's choice of the comparison or arithmetic operator `name` does.
absl::StatusOr<Operands> ResolveOperands(Builder& b, absl::string_view name, Operands operands,
                                         int at);

absl::Status NoSuchOperator(absl::string_view name, Operands operands, int at);

// Places a value among those of `type`, if both are exact numbers, or a time and a date.
// REQUIRES: the value is not NULL, and can be compared with that type.
std::optional<Floored> FloorIn(DataType type, const Value& value, DataType from);

// Whether a float4 has this very value.
bool IsFloat4(double value);

// A constant is restated in the other side's type. REQUIRES: IsComparison(op).
absl::StatusOr<const Term*> Comparison(Builder& b, Op op, Operands operands, int at);

absl::StatusOr<const Term*> NullIf(Builder& b, Operands operands, int at);

// `left = ANY (items)`, where the items have one SqlType.
absl::StatusOr<const Term*> EqualsAny(Builder& b, const Term* left, const Terms& items, int at);

// `left IN (items)`. Unlike ANY, it casts the items to the type that they share with `left`.
absl::StatusOr<const Term*> In(Builder& b, const Term* left, const Terms& items, int at);

// Applies kGreatest or kLeast to one or more terms.
absl::StatusOr<const Term*> Extreme(Builder& b, Op op, Terms args, int at);

// The bit operator that SQL spells with this infix symbol, such as "<<".
std::optional<Op> BitOperatorNamed(absl::string_view symbol);
absl::StatusOr<const Term*> BitOperator(Builder& b, Op op, Operands operands, int at);
// `~operand`.
absl::StatusOr<const Term*> Complement(Builder& b, const Term* operand, int at);

// Applies the infix operator `name` to numbers, dates, times or intervals.
absl::StatusOr<const Term*> Arithmetic(Builder& b, absl::string_view name, Operands operands,
                                       int at);

absl::StatusOr<const Term*> PrefixOperator(Builder& b, absl::string_view name, const Term* operand,
                                           int at);

}  // namespace gpuagg::engine::sql
