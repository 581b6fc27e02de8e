#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/data/types.h"

// The date, timestamp and timestamptz cases of ParseValue() and FormatValue().
namespace gpuagg::engine {

absl::StatusOr<int64_t> ParseCalendarValue(absl::string_view text, TypeId type);

std::string FormatCalendarValue(int64_t value, TypeId type);

}  // namespace gpuagg::engine
