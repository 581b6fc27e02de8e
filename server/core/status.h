#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define RETURN_IF_ERROR(expression)                                      \
  do {                                                                   \
    if (absl::Status failure = (expression); !failure.ok()) [[unlikely]] \
      return failure;                                                    \
  } while (false)

#define GPUAGG_PASTE(a, b) a##b
#define GPUAGG_UNIQUE(line) GPUAGG_PASTE(status_or_, line)
#define ASSIGN_OR_RETURN(target, expression)            \
  auto GPUAGG_UNIQUE(__LINE__) = (expression);          \
  if (!GPUAGG_UNIQUE(__LINE__).ok()) [[unlikely]]       \
    return std::move(GPUAGG_UNIQUE(__LINE__)).status(); \
  target = *std::move(GPUAGG_UNIQUE(__LINE__))  // NOLINT(bugprone-macro-parentheses)

namespace gpuagg::engine {

// Marks the character of the SQL, counted from 1, that an error is about.
absl::Status WithSqlPosition(absl::Status status, int position);

// 0 if the error has no position.
int SqlPositionOf(const absl::Status& status);

// RESOURCE_EXHAUSTED because of other requests, so that this one may succeed later.
absl::Status Busy(absl::string_view cause);
bool IsBusy(const absl::Status& status);

}  // namespace gpuagg::engine
