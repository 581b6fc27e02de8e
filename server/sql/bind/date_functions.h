#pragma once

#include "absl/status/statusor.h"
#include "server/sql/bind/call.h"

// Each takes a field's name, and then a date or a time.
namespace gpuagg::engine::sql {

absl::StatusOr<const Term*> DateTrunc(Builder& b, Call& call);
absl::StatusOr<const Term*> Extract(Builder& b, Call& call);
absl::StatusOr<const Term*> DatePartAsFloat(Builder& b, Call& call);

}  // namespace gpuagg::engine::sql
