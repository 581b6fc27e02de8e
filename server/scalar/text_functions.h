#pragma once

#include "absl/status/statusor.h"
#include "server/scalar/functions.h"

// Host code for PostgreSQL's text functions, for UTF-8 under the C collation. Bytes that are not
// UTF-8 give some answer and do no harm. kFunctions lists the arguments of each.
namespace gpuagg::engine {

// Also ILIKE. Its work is at most the product of the lengths of the text and the pattern.
absl::StatusOr<Value> Like(const Arguments& args);
absl::StatusOr<Value> Length(const Arguments& args);
absl::StatusOr<Value> Lower(const Arguments& args);
absl::StatusOr<Value> Upper(const Arguments& args);
absl::StatusOr<Value> Trim(const Arguments& args);
absl::StatusOr<Value> Substring(const Arguments& args);
absl::StatusOr<Value> SplitPart(const Arguments& args);
absl::StatusOr<Value> Concatenate(const Arguments& args);
absl::StatusOr<Value> Left(const Arguments& args);
absl::StatusOr<Value> Right(const Arguments& args);
absl::StatusOr<Value> Replace(const Arguments& args);
absl::StatusOr<Value> Position(const Arguments& args);

}  // namespace gpuagg::engine
