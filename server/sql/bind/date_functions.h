#pragma once

#include "absl/status/statusor.h"
#include "server/sql/bind/call.h"

namespace gpuagg::engine::sql {

// Binds date_trunc, extract or date_part. Each takes a field's name, and then a date or a time.
absl::StatusOr<const Term*> BindDateFunction(Builder& b, Call& call);

}  // namespace gpuagg::engine::sql
