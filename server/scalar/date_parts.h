#pragma once

#include <optional>

#include "absl/strings/string_view.h"
#include "server/plan/expression.h"

// The fields of extract() and date_trunc(), which are also the units of an interval.
namespace gpuagg::engine {

// The part that a lower-case word such as "hrs" names.
std::optional<DatePart> DatePartNamed(absl::string_view word);

absl::string_view DatePartName(DatePart part);

// The numeric type of extract(part from x), for an x of type `from`.
DataType ExtractedType(DatePart part, DataType from);

}  // namespace gpuagg::engine
