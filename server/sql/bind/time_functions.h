#pragma once

#include "absl/status/statusor.h"
#include "server/sql/bind/functions.h"
#include "server/sql/parse/parse.h"

// Binds AT TIME ZONE, date_bin, to_char, to_timestamp, and the functions that read the clock.

namespace gpuagg::engine::sql {

bool IsTimeFunction(absl::string_view name);

// REQUIRES: IsTimeFunction(call.name).
absl::StatusOr<const Term*> BindTimeFunction(Builder& b, Call& call);

// Binds current_date and its like. REQUIRES: the node is a SQLValueFunction.
absl::StatusOr<const Term*> BindValueFunction(Builder& b, const Node& node, int at);

}  // namespace gpuagg::engine::sql
