#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "server/sql/bind/builder.h"
#include "server/sql/bind/interval_text.h"
#include "server/sql/parse/syntax.h"

namespace gpuagg::engine::sql {

// The target of a cast, or the element type if it is an array.
struct NamedType {
  SqlType sql = SqlType::kText;
  std::optional<DataType> numeric;  // numeric(p, s)
  std::optional<int> max_length;    // varchar(n)
  IntervalFields interval_fields;
};

absl::StatusOr<NamedType> ReadTypeName(const PgQuery__TypeName& name);

absl::StatusOr<const Term*> ExplicitCast(Builder& b, const Term* term, const NamedType& to, int at);

}  // namespace gpuagg::engine::sql
