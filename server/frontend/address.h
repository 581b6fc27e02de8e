#pragma once

#include <sys/types.h>

#include <string>

#include "absl/status/status.h"

namespace gpuagg::engine {

// Fails if `address` is not HOST:PORT or unix:PATH, or if something listens there. gRPC alone would
// take a live server's Unix socket, and would settle for some of a name's addresses.
absl::Status CheckFree(const std::string& address);

// Sets the permissions of unix:PATH, and does nothing for any other address.
absl::Status SetSocketMode(const std::string& address, mode_t mode);

// HOST:PORT with another port. A Unix socket is left as it is.
std::string WithPort(const std::string& address, int port);

}  // namespace gpuagg::engine
