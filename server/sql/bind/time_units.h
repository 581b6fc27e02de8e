#pragma once

#include <optional>

#include "absl/strings/string_view.h"
#include "server/plan/expression.h"

namespace gpuagg::engine::sql {

// The unit or field that a lower-case word such as "hrs" names, in an interval or a function.
std::optional<DatePart> DatePartNamed(absl::string_view word);

}  // namespace gpuagg::engine::sql
