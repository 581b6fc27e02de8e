#pragma once

#include "absl/status/status.h"
#include "client/cli/commands/commands.h"

namespace gpuagg::cli {

// Puts the files of each --table NAME=FILE into a table of that name.
absl::Status LoadNamedFiles(const ClientOptions& server, const QueryOptions& options);

}  // namespace gpuagg::cli
