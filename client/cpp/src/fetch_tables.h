#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/src/transport.h"
#include "gpuagg/client.h"

namespace gpuagg::internal {

// Lists the table with this name, or all if it is empty. Fails if the client has an owner key and
// the server ignores it.
absl::StatusOr<std::vector<Table>> FetchTables(UnaryChannel& channel, const ClientOptions& options,
                                               std::string_view name);

}  // namespace gpuagg::internal
