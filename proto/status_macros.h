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
