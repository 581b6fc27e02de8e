#pragma once

#include "absl/status/statusor.h"
#include "server/sql/bind/call.h"

namespace gpuagg::engine::sql {

bool IsScalarFunction(absl::string_view name);

// Binds the call by its row in server/scalar/functions.cc. REQUIRES: IsScalarFunction(call.name).
absl::StatusOr<const Term*> CallScalarFunction(Builder& b, Call call);

}  // namespace gpuagg::engine::sql
