#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gpuagg/client.h"

namespace gpuagg::cli {

// The server that the user named, and how to reach it. What was not given is empty.
struct ServerChoice {
  std::string address;
  bool tls = false;
  TlsFiles tls_files;
  std::string tls_server_name;
  std::string token_file;
  bool insecure = false;
};

// What the GPUAGG_* variables say, for flags to override.
ServerChoice ServerOfEnvironment();

// Asks the server for its limit on a message, and returns a client that keeps to it.
absl::StatusOr<Client> ClientForUploads(ClientOptions options);

// The server that a command uses when the user names none.
enum class Fallback : uint8_t {
  kDefaultAddress,
  kSmallPrivateServer,
  kPrivateServer,
  kPrivateServerOnEveryDevice
};

// Runs `work` against `server` or, if it has no address, against the fallback. A private server is
// stopped afterwards, and if it died meanwhile, the error is its own account of why.
absl::Status WithServer(const ServerChoice& server, Fallback fallback,
                        const std::function<absl::Status(const ClientOptions&)>& work);

}  // namespace gpuagg::cli
