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

// Whether the file is Parquet or Arrow, or a folder.
bool IsColumnar(const std::string& path);

// Runs `gpuagg load` on such files as a process of its own, which prints any error itself.
absl::Status LoadColumnar(const std::string& address, const std::string& table,
                          const std::vector<std::string>& files);

}  // namespace gpuagg::cli
