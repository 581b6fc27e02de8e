#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/data/time_zone.h"

// Reads the names of time zones as PostgreSQL does. Both functions take a name from the database,
// or a POSIX offset such as "UTC+3", which counts westward. They fail with UNIMPLEMENTED for a
// POSIX rule with daylight saving, and otherwise with INVALID_ARGUMENT.

namespace gpuagg::engine {

// As AT TIME ZONE and literals do, which try abbreviations first. So "CET" is a fixed offset.
absl::StatusOr<TimeZone> ParseTimeZone(absl::string_view name);

// As the TimeZone setting does, which also takes a number of hours east, but no abbreviation.
absl::StatusOr<TimeZone> ParseTimeZoneSetting(absl::string_view name);

}  // namespace gpuagg::engine
