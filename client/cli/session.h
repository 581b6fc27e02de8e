#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "gpuagg/client.h"

namespace gpuagg::cli {

// The server that a command uses when the user names none.
enum class Fallback : uint8_t {
  kDefaultAddress,
  kSmallPrivateServer,
  kPrivateServer,
  kPrivateServerOnEveryDevice
};

// Runs `work` against `server` or, if that is empty, against the fallback. A private server is
// stopped afterwards, and if it died meanwhile, the error is its own account of why.
absl::Status WithServer(const std::string& server, Fallback fallback,
                        const std::function<absl::Status(const ClientOptions&)>& work);

}  // namespace gpuagg::cli
