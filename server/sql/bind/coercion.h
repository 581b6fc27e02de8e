#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "server/scalar/number_functions.h"
#include "server/sql/bind/builder.h"
#include "server/sql/bind/interval.h"
#include "server/sql/parse/parse.h"

// Literals, parameters and the casts between types.
namespace gpuagg::engine::sql {

// An unquoted number: the first of int4, int8 and numeric that can spell it.
absl::StatusOr<const Term*> NumberLiteral(Builder& b, absl::string_view text, int at);

// $(index + 1), with the type that it has so far.
absl::StatusOr<const Term*> ParameterTerm(Builder& b, int index, int at);

// Converts a term whose type is known. The cast must be one that PostgreSQL has.
const Term* Cast(Builder& b, const Term* term, Type to);

// Converts any term, and so decides the type of a literal or a parameter. The cast must be one
// that PostgreSQL has. A numeric gets the scale of what it was made from.
absl::StatusOr<const Term*> Coerce(Builder& b, const Term* term, Type to);
// If `to` is just SqlType::kEnum, it is the enum that some of the terms have.
absl::Status CoerceAll(Builder& b, Terms& terms, Type to);

// Makes a term of unknown type text, and returns any other as it is.
absl::StatusOr<const Term*> ResolveUnknown(Builder& b, const Term* term);

// Fails unless the term can be the boolean argument of `construct`, such as "WHERE".
absl::StatusOr<const Term*> CoerceToBool(Builder& b, const Term* term, absl::string_view construct);

// The type that the arms of `construct`, such as "CASE", have in common.
absl::StatusOr<SqlType> CommonType(const Terms& terms, absl::string_view construct);

// Casts the terms to their common type, down to a numeric's precision and scale.
absl::Status Unify(Builder& b, Terms& terms, absl::string_view construct);

// The integer under a cast to plain numeric, for the operators that take any exact number.
const Term* UncastInteger(Builder& b, const Term* term);

// The most digits that the term has before its point. A constant has those of its value.
int WholeDigits(const Term* term);
using engine::WholeDigits;

// The target of a cast, or the element type if it is an array.
struct NamedType {
  SqlType sql = SqlType::kText;
  std::optional<DataType> numeric;  // numeric(p, s)
  std::optional<int> max_length;    // varchar(n)
  IntervalFields interval_fields;
  const EnumType* enum_type = nullptr;

  Type type() const { return {sql, Type(sql).data, enum_type}; }
};

// The name may also be that of the enum of one of `columns`.
absl::StatusOr<NamedType> ReadTypeName(const PgQuery__TypeName& name,
                                       std::span<const EnumType* const> enums);

absl::StatusOr<const Term*> ExplicitCast(Builder& b, const Term* term, const NamedType& to, int at);

}  // namespace gpuagg::engine::sql
