#include "server/rpc/server.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/method_handler.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <iostream>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "grpc/health/v1/health.pb.h"
#include "server/core/status.h"
#include "server/core/tally.h"
#include "server/rpc/address.h"
#include "server/rpc/many_stream.h"
#include "server/rpc/open_calls.h"
#include "server/rpc/parse_message.h"
#include "server/rpc/reflection.h"
#include "server/rpc/reply_parts.h"
#include "server/rpc/scan_stream.h"
#include "server/rpc/status_methods.h"
#include "server/rpc/table_methods.h"
#include "server/rpc/unary.h"

namespace gpuagg::engine {
namespace {

constexpr char kService[] = "gpuagg.v1.Aggregator";
// For the last statuses to leave. gRPC would wait for idle connections and health watchers too.
constexpr std::chrono::milliseconds kLinger{200};
// An error travels in trailing metadata, of which clients take 8 KiB; and twice, once escaped.
constexpr size_t kMaxStatusMessageBytes = 1024;
constexpr std::chrono::milliseconds kPollInterval{1};
constexpr int kMaxFrameBytes = (1 << 24) - 1;
// A client whose machine has vanished is noticed after twice this.
constexpr int kKeepaliveMilliseconds = 60'000;

// gRPC runs each call on a thread of its own, from its start to its status.
thread_local OpenCalls::Call* this_call = nullptr;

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

grpc::Status EndCall(const char* method, const absl::Status& status, size_t reply_bytes,
                     grpc::ServerContext& context) {
  const size_t index = std::ranges::find(Tally::kMethods, method) - Tally::kMethods.begin();
  Tally::OfThisThread().rpcs.at(index)[static_cast<size_t>(status.code())].Add();
  this_call->StartWriting(reply_bytes);
  return ToGrpc(status, context);
}

void Flatten(const grpc::ByteBuffer& buffer, std::string& bytes) {
  std::vector<grpc::Slice> slices;
  bytes.clear();
  if (!buffer.Dump(&slices).ok()) return;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices) {
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
}

grpc::ByteBuffer ToBuffer(std::string bytes) {
  auto* const held = new std::string(std::move(bytes));
  const grpc::Slice slice(
      held->data(), held->size(), [](void* done) { delete static_cast<std::string*>(done); }, held);
  return {&slice, 1};
}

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

// Reads raw messages: to a typed stream, one that does not parse looks like the stream's end, and a
// scan would answer for part of its rows.
template <typename Request>
class GrpcStream final : public Stream<Request> {
 public:
  using Raw = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  GrpcStream(const grpc::ServerContext& context, Raw& raw, const Limits& limits)
      : context_(context), raw_(raw), limits_(limits), call_(*this_call) {}

  void AwaitMessage() override {
    if (!has_message_) has_message_ = raw_.Read(&buffer_);
  }
  absl::StatusOr<std::optional<size_t>> Read(Request& request) override {
    if (!has_message_) {
      call_.reading.Start();
      AwaitMessage();
      call_.reading.Stop();
    }
    if (!*std::exchange(has_message_, std::nullopt)) {
      const absl::MutexLock lock(&polling_);
      RETURN_IF_ERROR(InterruptionOf(context_));
      return std::optional<size_t>();
    }
    const size_t bytes = buffer_.Length();
    Tally::OfThisThread().received_bytes.Add(bytes);
    if constexpr (std::is_same_v<Request, std::string>) {
      Flatten(buffer_, request);
      buffer_.Clear();
    } else {
      Flatten(buffer_, flat_);
      buffer_.Clear();
      RETURN_IF_ERROR(ParseMessage(flat_, limits_, request));
    }
    return std::optional(bytes);
  }
  bool Write(std::string reply) override {
    Tally::OfThisThread().sent_bytes.Add(reply.size());
    call_.StartWriting(reply.size());
    const bool is_written = raw_.Write(ToBuffer(std::move(reply)));
    call_.writing.Stop();
    return is_written;
  }
  void SetIdle(bool is_idle) override { is_idle ? call_.idling.Start() : call_.idling.Stop(); }
  // Asking polls the call's completion queue, which takes six threads at a time. With more, a read
  // or a write would be turned away, and would return as if the client had gone.
  absl::Status Interruption() const override {
    const absl::MutexLock lock(&polling_);
    // A shared scan asks for each of the stream's requests, and a poll is a system call.
    if (const auto now = std::chrono::steady_clock::now(); now >= next_poll_) {
      interruption_ = InterruptionOf(context_);
      next_poll_ = now + kPollInterval;
    }
    return interruption_;
  }

 private:
  const grpc::ServerContext& context_;
  Raw& raw_;
  const Limits& limits_;
  OpenCalls::Call& call_;
  grpc::ByteBuffer buffer_;
  std::optional<bool> has_message_;  // once it has been awaited
  std::string flat_;
  mutable absl::Mutex polling_;
  mutable absl::Status interruption_ ABSL_GUARDED_BY(polling_);
  mutable std::chrono::steady_clock::time_point next_poll_ ABSL_GUARDED_BY(polling_);
};

// Keeps a call listed, and within the gate if there is one, until its status has been sent.
class ListedHandler final : public grpc::internal::MethodHandler {
 public:
  ListedHandler(OpenCalls& calls, Gate* gate, MethodHandler* owned)
      : calls_(calls), gate_(gate), handler_(owned) {}

  void RunHandler(const HandlerParameter& call) override {
    // Not TryCancel(), which cannot say why.
    OpenCalls::Call listed(calls_, [raw = call.call->call()](const absl::Status& status) {
      grpc_call_cancel_with_status(raw, static_cast<grpc_status_code>(status.code()),
                                   std::string(status.message()).c_str(), nullptr);
    });
    this_call = &listed;
    const bool has_entered = gate_ != nullptr && gate_->Enter();
    // If not, the handler finds the gate closed, and refuses.
    handler_->RunHandler(call);
    if (has_entered) gate_->Leave();
    this_call = nullptr;
  }
  void* Deserialize(grpc_call* call, grpc_byte_buffer* request, grpc::Status* status,
                    void** data) override {
    return handler_->Deserialize(call, request, status, data);
  }

 private:
  OpenCalls& calls_;
  Gate* const gate_;
  const std::unique_ptr<MethodHandler> handler_;
};

// Not the generated service, which would parse and serialize every message itself.
class Service final : public grpc::Service {
 public:
  Service(Engine& engine, const ServerOptions& options)
      : engine_(engine),
        tokens_(options.security.tokens),
        unary_(engine),
        calls_(engine, options.stall_time) {
    AddUnary("Aggregate", Access::kRead, &Service::Aggregate);
    AddStream("AggregateMany", Access::kRead, ServeMany);
    AddStream("AggregateScan", Access::kRead, ServeScan);
    AddStream("PutTable", Access::kWrite, ServePut);
    AddUnary("DropTable", Access::kWrite, &Service::DropTable);
    AddUnary("ListTables", Access::kRead, &Service::ListTables);
    AddUnary("Describe", Access::kRead, &Service::Describe);
    AddUnary("GetStatus", Access::kRead, &Service::GetStatus);
  }

  // Gives each open stream a status. Were its connection just closed, the client would lose the
  // replies that it had yet to read.
  void EndStreams() { calls_.EndAll(Gate::Refusal()); }

 private:
  using Context = grpc::ServerContext;
  using Kind = grpc::internal::RpcMethod::RpcType;

  absl::Status Admit(const Context& context, Access needed) const {
    if (engine_.gate.is_closed()) return Gate::Refusal();
    RETURN_IF_ERROR(this_call->admission());
    if (tokens_.empty()) return absl::OkStatus();
    const auto& metadata = context.client_metadata();
    const auto header = metadata.find(credentials::kTokenHeader);
    if (header == metadata.end()) return tokens_.Check("", needed);
    return tokens_.Check({header->second.data(), header->second.size()}, needed);
  }

  absl::Status Aggregate(const Context& context, const std::string& request, std::string& reply) {
    Tally::OfThisThread().received_bytes.Add(request.size());
    RETURN_IF_ERROR(unary_.Aggregate(
        request, [&context] { return InterruptionOf(context); }, reply));
    Tally::OfThisThread().sent_bytes.Add(reply.size());
    return absl::OkStatus();
  }

  absl::Status DropTable(const Context& /*context*/, const v1::DropTableRequest& request,
                         v1::DropTableReply& /*reply*/) {
    return engine_.tables.Drop(request.table());
  }

  absl::Status ListTables(const Context& /*context*/, const v1::ListTablesRequest& /*request*/,
                          v1::ListTablesReply& reply) {
    engine::ListTables(engine_, reply);
    return absl::OkStatus();
  }

  absl::Status Describe(const Context& /*context*/, const v1::DescribeRequest& request,
                        v1::DescribeReply& reply) {
    return unary_.Describe(request, reply);
  }

  absl::Status GetStatus(const Context& context, const v1::GetStatusRequest& request,
                         v1::GetStatusReply& reply) {
    // Measuring takes the devices' time and memory from everyone else.
    if (request.measure_devices()) RETURN_IF_ERROR(Admit(context, Access::kWrite));
    return engine::GetStatus(engine_, request, reply);
  }

  template <typename Request, typename Reply>
  void AddUnary(const char* method, Access needed,
                absl::Status (Service::*serve)(const Context&, const Request&, Reply&)) {
    // Takes bytes, so that nothing is parsed for a client that is not admitted.
    const auto handle = [method, needed, serve](Service* service, Context* context,
                                                const grpc::ByteBuffer* request,
                                                grpc::ByteBuffer* reply) {
      std::string request_bytes;
      std::string reply_bytes;
      absl::Status status = service->Admit(*context, needed);
      if (status.ok()) {
        Flatten(*request, request_bytes);
        status = service->Serve(serve, *context, request_bytes, reply_bytes);
      }
      if (status.ok()) *reply = ToBuffer(std::move(reply_bytes));
      return EndCall(method, status, reply->Length(), *context);
    };
    Add(method, Kind::NORMAL_RPC,
        new grpc::internal::RpcMethodHandler<Service, grpc::ByteBuffer, grpc::ByteBuffer>(handle,
                                                                                          this));
  }

  template <typename Request, typename Reply>
  absl::Status Serve(absl::Status (Service::*serve)(const Context&, const Request&, Reply&),
                     const Context& context, const std::string& request_bytes,
                     std::string& reply_bytes) {
    if constexpr (std::is_same_v<Request, std::string>) {
      return (this->*serve)(context, request_bytes, reply_bytes);
    } else {
      Request request;
      Reply reply;
      RETURN_IF_ERROR(ParseMessage(request_bytes, engine_.limits, request));
      RETURN_IF_ERROR((this->*serve)(context, request, reply));
      reply_bytes = reply.SerializeAsString();
      return absl::OkStatus();
    }
  }

  template <typename Request>
  void AddStream(const char* method, Access needed,
                 absl::Status (*serve)(Engine&, Stream<Request>&)) {
    const auto handle = [method, needed, serve](Service* service, Context* context,
                                                typename GrpcStream<Request>::Raw* raw) {
      GrpcStream<Request> stream(*context, *raw, service->engine_.limits);
      absl::Status status = service->Admit(*context, needed);
      if (status.ok()) status = serve(service->engine_, stream);
      return EndCall(method, status, /*reply_bytes=*/0, *context);
    };
    Add(method, Kind::BIDI_STREAMING,
        new grpc::internal::BidiStreamingHandler<Service, grpc::ByteBuffer, grpc::ByteBuffer>(
            handle, this));
  }

  void Add(const char* method, Kind kind, grpc::internal::MethodHandler* handler) {
    // That stream may idle for ever, so it enters the gate for each message instead.
    Gate* const gate = absl::string_view(method) == "AggregateMany" ? nullptr : &engine_.gate;
    handler = new ListedHandler(calls_, gate, handler);
    const std::string& path = paths_.emplace_back(absl::StrCat("/", kService, "/", method));
    AddMethod(new grpc::internal::RpcServiceMethod(path.c_str(), kind, handler));
  }

  std::deque<std::string> paths_;
  Engine& engine_;
  const Tokens tokens_;
  UnaryMethods unary_;
  OpenCalls calls_;
};

class GrpcServer final : public Server {
 public:
  GrpcServer(const std::string& address, Engine& engine, const ServerOptions& options)
      : supervisor_(engine.supervisor),
        gate_(engine.gate),
        shutdown_time_(options.shutdown_time),
        service_(engine, options) {
    // Never undone: gRPC's own shutdown waits up to ten seconds if a write has lately blocked.
    grpc_init();
    grpc::EnableDefaultHealthCheckService(true);
    grpc::health::v1::HealthCheckRequest::descriptor();  // links it in, for reflection
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, CredentialsOf(options.security), &port_);
    builder.RegisterService(&service_);
    builder.SetMaxReceiveMessageSize(static_cast<int>(engine.limits.max_message_bytes));
    LimitReflection(builder);
    // gRPC would inflate a message before it checks its size, or this server its token.
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
    // Otherwise two servers can share a port unnoticed.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxFrameBytes);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                               static_cast<int>(engine.limits.max_connection_streams));
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMilliseconds);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    // Clients may keep their own connections alive, as often as they like.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    // With fewer, gRPC starts and ends a thread for nearly every call.
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return;
    supervisor_.OnHealth([health = server_->GetHealthCheckService()](bool is_healthy) {
      health->SetServingStatus(kService, is_healthy);
      health->SetServingStatus("", is_healthy);
    });
  }

  ~GrpcServer() override {
    supervisor_.OnHealth(nullptr);
    if (server_ == nullptr) return;
    gate_.Close();
    server_->GetHealthCheckService()->Shutdown();
    if (!gate_.AwaitEmpty(Clock::now() + absl::ToChronoNanoseconds(shutdown_time_))) {
      std::cerr << "gpuagg-server: ending the calls that are still unanswered\n";
    }
    service_.EndStreams();
    server_->Shutdown(std::chrono::system_clock::now() + kLinger);
  }

  bool is_listening() const { return server_ != nullptr; }
  int port() const override { return port_; }

 private:
  Supervisor& supervisor_;
  Gate& gate_;
  const absl::Duration shutdown_time_;
  Service service_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& address, Engine& engine,
                                                      const ServerOptions& options) {
  RETURN_IF_ERROR(CheckFree(address));
  auto server = std::make_unique<GrpcServer>(address, engine, options);
  if (server->is_listening()) return server;
  return absl::UnavailableError(absl::StrCat(
      "cannot listen on ", address, ": it is in use, or is not open to this user and machine"));
}

}  // namespace gpuagg::engine
