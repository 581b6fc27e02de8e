#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

// Telling a server's errors apart by their SQLSTATEs, and showing where in the SQL they are.
namespace gpuagg::cli {

bool IsUndefinedColumn(const absl::Status& error);

// Whether a function, an operator or a cast does not take the types that it was given.
bool IsTypeMismatch(const absl::Status& error);

// Whether other types for the columns might cure the error.
bool MayBeAboutTypes(const absl::Status& error);

// Adds the SQL with a caret and, for an undefined column, a suggestion from among `names`.
absl::Status WithSqlContext(const absl::Status& error, const std::string& sql,
                            const std::vector<std::string>& names);

}  // namespace gpuagg::cli
