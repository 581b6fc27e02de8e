#include "server/frontend/grpc/server.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "grpc/health/v1/health.pb.h"
#include "server/base/status.h"
#include "server/frontend/address.h"
#include "server/frontend/grpc/grpc_adapter.h"
#include "server/frontend/wire/service.h"

namespace gpuagg::engine {
namespace {

// How long the last statuses have to leave. Without a deadline, gRPC would also wait for idle
// connections and health watchers.
constexpr std::chrono::milliseconds kLinger{200};
constexpr int kMaxFrameBytes = (1 << 24) - 1;
// A client whose machine has vanished is noticed after twice this.
constexpr int kKeepaliveMilliseconds = 60'000;

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const Security& security) {
  if (!security.identity) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(
      security.client_authorities.empty()
          ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
          : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = security.client_authorities;
  tls.pem_key_cert_pairs.push_back({.private_key = security.identity->private_key,
                                    .cert_chain = security.identity->certificate_chain});
  return grpc::SslServerCredentials(tls);
}

void Configure(grpc::ServerBuilder& builder, const Limits& limits) {
  // The service checks the limit itself, since gRPC's refusal has no SQLSTATE.
  builder.SetMaxReceiveMessageSize(std::min<size_t>(2 * limits.max_message_bytes, INT_MAX));
  // gRPC would inflate a message before it checks its size, or this server its token.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  // Otherwise two servers can share a port unnoticed.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxFrameBytes);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             static_cast<int>(limits.max_connection_streams));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Clients may keep their own connections alive, as often as they like.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // With fewer, gRPC starts and ends a thread for nearly every call.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
}

class GrpcServer final : public Server {
 public:
  GrpcServer(const std::string& address, Engine& engine, const ServerOptions& options)
      : engine_(engine),
        shutdown_time_(options.shutdown_time),
        service_(NewAggregatorService(engine, options.security.tokens)) {
    // grpc_shutdown() is never called: it waits up to ten seconds if a write has lately blocked.
    grpc_init();
    grpc::EnableDefaultHealthCheckService(true);
    grpc::health::v1::HealthCheckRequest::descriptor();  // links it in, for reflection
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, CredentialsOf(options.security), &port_);
    builder.RegisterService(service_.get());
    LimitReflection(builder);
    Configure(builder, engine.limits);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return;
    engine_.watchdog.OnHealth([health = server_->GetHealthCheckService()](bool is_healthy) {
      health->SetServingStatus(kServiceName, is_healthy);
      health->SetServingStatus("", is_healthy);
    });
  }

  ~GrpcServer() override {
    engine_.watchdog.OnHealth(nullptr);
    if (server_ == nullptr) return;
    engine_.sessions.Close();
    server_->GetHealthCheckService()->Shutdown();
    // Were its connection just closed, a client would lose the replies that it had yet to read.
    if (!engine_.sessions.Drain(shutdown_time_)) {
      std::cerr << "gpuagg-server: ending the calls that are still unanswered\n";
    }
    server_->Shutdown(std::chrono::system_clock::now() + kLinger);
  }

  bool is_listening() const { return server_ != nullptr; }
  int port() const override { return port_; }

 private:
  Engine& engine_;
  const absl::Duration shutdown_time_;
  const std::unique_ptr<grpc::Service> service_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& address, Engine& engine,
                                                      const ServerOptions& options) {
  RETURN_IF_ERROR(CheckFree(address));
  auto server = std::make_unique<GrpcServer>(address, engine, options);
  if (server->is_listening()) {
    RETURN_IF_ERROR(SetSocketMode(address, options.socket_mode));
    return server;
  }
  return absl::UnavailableError(absl::StrCat(
      "cannot listen on ", address, ": it is in use, or is not open to this user and machine"));
}

}  // namespace gpuagg::engine
