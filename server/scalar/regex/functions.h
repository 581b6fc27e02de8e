#pragma once

#include "absl/status/statusor.h"
#include "server/scalar/functions.h"

// Host code for the functions of regular expressions. server/plan/expression.h lists the arguments.
namespace gpuagg::engine::regex {

// Also ~*.
absl::StatusOr<Value> Match(const Arguments& args);
absl::StatusOr<Value> Replace(const Arguments& args);
absl::StatusOr<Value> Substring(const Arguments& args);

}  // namespace gpuagg::engine::regex
