#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace gpuagg::cli {

// If the files are Parquet or Arrow, or folders, replaces this process by `python3 -m gpuagg`
// with the same arguments, or else fails. Returns OK if they are CSV.
absl::Status ExecPythonIfColumnar(const std::vector<std::string>& files,
                                  std::span<char* const> arguments);

}  // namespace gpuagg::cli
