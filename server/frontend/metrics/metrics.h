#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"

namespace gpuagg::engine {

// Fails if `address` is malformed or in use. Metrics have neither TLS nor authentication, so it
// also fails for one beyond loopback, unless the server `is_insecure`.
absl::Status CheckMetricsAddress(const std::string& address, bool is_insecure);

// Serves /metrics to Prometheus over HTTP, until it is destroyed.
class MetricsServer {
 public:
  // `address` is HOST:PORT. The engine must outlive the server.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(const std::string& address,
                                                              Engine& engine);

  virtual ~MetricsServer() = default;

  virtual int port() const = 0;
};

}  // namespace gpuagg::engine
