#pragma once

#include "absl/status/statusor.h"
#include "server/sql/bind/call.h"

namespace gpuagg::engine::sql {

bool IsScalarFunction(absl::string_view name);

// Chooses the overload that PostgreSQL would. The call names a scalar function.
absl::StatusOr<const Term*> CallScalarFunction(Builder& b, Call call);

}  // namespace gpuagg::engine::sql
