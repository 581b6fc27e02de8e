#include "server/rpc/server.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "gpuagg/v1/aggregator.grpc.pb.h"
#include "server/core/status.h"
#include "server/rpc/many_stream.h"
#include "server/rpc/reply_parts.h"
#include "server/rpc/scan_stream.h"
#include "server/rpc/table_methods.h"
#include "server/rpc/unary.h"

namespace gpuagg::engine {
namespace {

// Idle streams never end by themselves.
constexpr std::chrono::seconds kShutdownGrace{2};
// An error travels in trailing metadata, of which clients take 8 KiB; and twice, once escaped.
constexpr size_t kMaxStatusMessageBytes = 1024;
constexpr int kMaxFrameBytes = (1 << 24) - 1;

absl::Status InterruptionOf(const grpc::ServerContext& context) {
  if (!context.IsCancelled()) return absl::OkStatus();
  return absl::CancelledError("the call was cancelled, or is past its deadline");
}

grpc::Status ToGrpc(const absl::Status& status, grpc::ServerContext& context) {
  if (status.ok()) return grpc::Status::OK;
  v1::Error error;
  EncodeError(status, error);
  if (std::string& message = *error.mutable_message(); message.size() > kMaxStatusMessageBytes) {
    size_t end = kMaxStatusMessageBytes;
    while ((message[end] & 0xc0) == 0x80) --end;
    message.replace(end, std::string::npos, "...");
  }
  context.AddTrailingMetadata("gpuagg-error-bin", error.SerializeAsString());
  return {static_cast<grpc::StatusCode>(status.code()), error.message()};
}

// Reads raw messages: to a typed stream, one that does not parse looks like the stream's end, and a
// scan would answer for part of its rows.
template <typename Request, typename Reply>
class GrpcStream final : public Stream<Request, Reply> {
 public:
  using Raw = grpc::ServerReaderWriter<Reply, grpc::ByteBuffer>;

  GrpcStream(const grpc::ServerContext& context, Raw& raw) : context_(context), raw_(raw) {}

  absl::StatusOr<std::optional<size_t>> Read(Request& request) override {
    grpc::ByteBuffer buffer;
    if (!raw_.Read(&buffer)) {
      RETURN_IF_ERROR(Interruption());
      return std::optional<size_t>();
    }
    const size_t bytes = buffer.Length();
    if (!grpc::SerializationTraits<Request>::Deserialize(&buffer, &request).ok()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a message is not a valid ", request.GetTypeName(), "; are its strings UTF-8?"));
    }
    return std::optional(bytes);
  }
  bool Write(const Reply& reply) override { return raw_.Write(reply); }
  // Asking polls the call's completion queue, which takes six threads at a time. With more, a read
  // or a write would be turned away, and would return as if the client had gone.
  absl::Status Interruption() const override {
    const absl::MutexLock lock(&polling_);
    return InterruptionOf(context_);
  }

 private:
  const grpc::ServerContext& context_;
  Raw& raw_;
  mutable absl::Mutex polling_;
};

class Service final : public v1::Aggregator::Service {
 public:
  explicit Service(Engine& engine) : engine_(engine), unary_(engine) {
    ServeStream("AggregateMany", ServeMany);
    ServeStream("AggregateScan", ServeScan);
    ServeStream("PutTable", ServePut);
  }

  grpc::Status Aggregate(grpc::ServerContext* context, const v1::AggregateRequest* request,
                         v1::AggregateReply* reply) override {
    const auto interruption = [context] { return InterruptionOf(*context); };
    return ToGrpc(unary_.Aggregate(*request, interruption, *reply), *context);
  }

  grpc::Status DropTable(grpc::ServerContext* context, const v1::DropTableRequest* request,
                         v1::DropTableReply* /*reply*/) override {
    return ToGrpc(engine_.tables.Drop(request->table()), *context);
  }

  grpc::Status ListTables(grpc::ServerContext* /*context*/,
                          const v1::ListTablesRequest* /*request*/,
                          v1::ListTablesReply* reply) override {
    engine::ListTables(engine_, *reply);
    return grpc::Status::OK;
  }

  grpc::Status Describe(grpc::ServerContext* context, const v1::DescribeRequest* request,
                        v1::DescribeReply* reply) override {
    return ToGrpc(unary_.Describe(*request, *reply), *context);
  }

  grpc::Status GetStatus(grpc::ServerContext* /*context*/, const v1::GetStatusRequest* /*request*/,
                         v1::GetStatusReply* reply) override {
    unary_.GetStatus(*reply);
    return grpc::Status::OK;
  }

 private:
  template <typename Request, typename Reply>
  void ServeStream(const char* method, absl::Status (*serve)(Engine&, Stream<Request, Reply>&)) {
    using Adapter = GrpcStream<Request, Reply>;
    const auto handle = [serve](Service* service, grpc::ServerContext* context,
                                typename Adapter::Raw* raw) {
      Adapter stream(*context, *raw);
      return ToGrpc(serve(service->engine_, stream), *context);
    };
    const auto* service =
        v1::AggregateRequest::descriptor()->file()->FindServiceByName("Aggregator");
    MarkMethodStreamed(
        service->FindMethodByName(method)->index(),
        new grpc::internal::BidiStreamingHandler<Service, grpc::ByteBuffer, Reply>(handle, this));
  }

  Engine& engine_;
  UnaryMethods unary_;
};

class GrpcServer final : public Server {
 public:
  GrpcServer(const std::string& address, Engine& engine) : service_(engine) {
    // Never undone: gRPC's own shutdown waits up to ten seconds if a write has lately blocked.
    grpc_init();
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port_);
    builder.RegisterService(&service_);
    builder.SetMaxReceiveMessageSize(static_cast<int>(engine.limits.max_message_bytes));
    // Otherwise two servers can share a port unnoticed.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxFrameBytes);
    // With fewer, gRPC starts and ends a thread for nearly every call.
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
    server_ = builder.BuildAndStart();
    if (server_ != nullptr) {
      server_->GetHealthCheckService()->SetServingStatus(v1::Aggregator::service_full_name(), true);
    }
  }

  ~GrpcServer() override {
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  bool is_listening() const { return server_ != nullptr; }
  int port() const override { return port_; }

 private:
  Service service_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& address, Engine& engine) {
  auto server = std::make_unique<GrpcServer>(address, engine);
  if (server->is_listening()) return server;
  return absl::UnavailableError(absl::StrCat("cannot listen on ", address,
                                             ": it is in use, or is not HOST:PORT or unix:PATH"));
}

}  // namespace gpuagg::engine
