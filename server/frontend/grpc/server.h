#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/engine/engine.h"
#include "server/frontend/access.h"

namespace gpuagg::engine {

struct ServerOptions {
  Security security;
  // How long a server that is being destroyed goes on answering what it has accepted.
  absl::Duration shutdown_time = absl::Seconds(8);
  // The permissions of a Unix socket. Until they are set, it has what the process's umask allows.
  mode_t socket_mode = 0600;
};

// The gRPC server, with health checks and reflection. It serves until it is destroyed.
class Server {
 public:
  // `address` is HOST:PORT or unix:PATH. The engine must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const std::string& address, Engine& engine,
                                                       const ServerOptions& options);

  virtual ~Server() = default;

  // The port that it was given, which is how to learn it after asking for port 0.
  virtual int port() const = 0;
};

}  // namespace gpuagg::engine
