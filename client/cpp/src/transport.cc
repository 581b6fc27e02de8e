#include "client/cpp/src/transport.h"

#include <grpc/grpc.h>
#include <grpcpp/alarm.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/src/decode.h"
#include "client/cpp/src/errors.h"
#include "client/cpp/src/reuse.h"
#include "proto/credentials.h"
#include "proto/status_macros.h"

namespace gpuagg::internal {
namespace {

constexpr char kErrorKey[] = "gpuagg-error-bin";
constexpr int kFrameBytes = 4 << 20;
constexpr int kReadBytes = 256 << 10;
// A server whose machine has vanished is noticed after this, and gRPC's 20 s for an answer.
constexpr int kKeepaliveMilliseconds = 30'000;

absl::Status CheckCredentials(const ClientOptions& options) {
  const std::optional<TlsOptions>& tls = options.tls;
  if (tls && tls->certificate_chain.empty() != tls->private_key.empty()) {
    return absl::InvalidArgumentError("give both a certificate and its key, or neither");
  }
  if (!options.owner_key.empty() && !credentials::CheckToken(options.owner_key).ok()) {
    return absl::InvalidArgumentError("the owner key must be written like a token, such as in hex");
  }
  if (options.token.empty()) return absl::OkStatus();
  if (!tls && !options.insecure && !credentials::IsLoopback(options.address)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the token would travel to ", options.address,
                     " unencrypted; use TLS, or allow that with the insecure option"));
  }
  return credentials::CheckToken(options.token);
}

// Returns null if the options are invalid. That gives a channel that connects to nothing and fails
// each call, and `ToStatus` says why.
std::shared_ptr<grpc::ChannelCredentials> CredentialsOf(const ClientOptions& options) {
  if (!CheckCredentials(options).ok()) return nullptr;
  if (!options.tls) return grpc::InsecureChannelCredentials();
  return grpc::SslCredentials({.pem_root_certs = options.tls->authorities,
                               .pem_private_key = options.tls->private_key,
                               .pem_cert_chain = options.tls->certificate_chain});
}

void AddSecrets(const ClientOptions& options, grpc::ClientContext& context) {
  if (!CheckCredentials(options).ok()) return;
  if (!options.token.empty()) {
    context.AddMetadata(credentials::kTokenHeader, credentials::kTokenPrefix + options.token);
  }
  if (!options.owner_key.empty()) {
    context.AddMetadata(credentials::kOwnerKeyHeader, options.owner_key);
  }
}

// Advice for a connection that the server accepted and then closed, which is all that it does when
// a TLS handshake fails. gRPC tells that from a refused connection only in its text.
const char* HandshakeHint(const ClientOptions& options, const std::string& error) {
  if (!absl::StrContains(error, "failed to connect") || absl::StrContains(error, "refused") ||
      absl::StrContains(error, "No such file")) {
    return "";
  }
  return options.tls ? " (check that it uses TLS, that its certificate is trusted and names this "
                       "host, and whether it needs a client certificate)"
                     : " (check whether it needs TLS)";
}

// A channel that has failed waits out a backoff, and fails every call meanwhile. So each attempt
// after a failure gets a new one.
std::shared_ptr<grpc::Channel> Connect(const ClientOptions& options) {
  // gRPC is never shut down, since its shutdown waits up to ten seconds if a write has lately
  // blocked.
  static std::once_flag started;
  std::call_once(started, grpc_init);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kFrameBytes);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kFrameBytes);
  arguments.SetInt(GRPC_ARG_TCP_READ_CHUNK_SIZE, kReadBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  // An error that quotes the SQL travels in the metadata.
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, kFrameBytes);
  if (options.tls && !options.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls->server_name);
  }
  return grpc::CreateCustomChannel(options.address, CredentialsOf(options), arguments);
}

absl::Status ToStatus(const grpc::Status& status, const grpc::ClientContext& context,
                      grpc::Channel& channel, const ClientOptions& options) {
  if (status.ok()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckCredentials(options));
  const auto& metadata = context.GetServerTrailingMetadata();
  if (const auto error = metadata.find(kErrorKey); error != metadata.end()) {
    return DecodeError({error->second.data(), error->second.size()});
  }
  // A server that shuts down cancels its RPCs.
  if (status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::CANCELLED) {
    const std::string cause =
        absl::StrCat("no connection to a server at ", options.address, ": ", status.error_message(),
                     HandshakeHint(options, status.error_message()));
    // A channel that had a connection and lost it is idle instead.
    if (channel.GetState(false) < GRPC_CHANNEL_TRANSIENT_FAILURE)
      return absl::UnavailableError(cause);
    return WithTag(absl::UnavailableError(cause), ErrorTag::kUnreachable);
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

void Flatten(grpc::ByteBuffer& buffer, std::string& out) {
  out.clear();
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) return;
  out.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices) {
    out.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
  buffer.Clear();
}

grpc::ByteBuffer Share(std::shared_ptr<const std::string> bytes) {
  using Reference = std::shared_ptr<const std::string>;
  const std::string& lent = *bytes;
  const grpc::Slice slice(
      const_cast<char*>(lent.data()), lent.size(),
      [](void* held) { delete static_cast<Reference*>(held); }, new Reference(std::move(bytes)));
  return {&slice, 1};
}

// Waits for the queue's next event, and returns its tag, or null at the deadline.
void* NextTag(grpc::CompletionQueue& queue, std::optional<Clock::time_point> deadline, bool& ok) {
  gpr_timespec until = gpr_inf_future(GPR_CLOCK_MONOTONIC);
  if (deadline) {
    const std::chrono::nanoseconds left = *deadline - Clock::now();
    until =
        gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(left.count(), GPR_TIMESPAN));
  }
  void* tag = nullptr;
  return queue.AsyncNext(&tag, &ok, until) == grpc::CompletionQueue::GOT_EVENT ? tag : nullptr;
}

void Drain(grpc::CompletionQueue& queue) {
  queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
  }
}

}  // namespace

struct UnaryChannel::Impl {
  absl::StatusOr<std::string> Call(const std::shared_ptr<grpc::Channel>& on, const char* method,
                                   const std::string& request) const {
    const grpc::Slice slice(request);
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    AddSecrets(options, context);
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto call = grpc::GenericStub(on).PrepareUnaryCall(&context, method,
                                                             grpc::ByteBuffer(&slice, 1), &queue);
    call->StartCall();
    call->Finish(&reply, &status, &status);
    bool ok = false;
    const bool was_interrupted =
        !waiter.Await([&](Deadline deadline) { return NextTag(queue, deadline, ok) != nullptr; });
    if (was_interrupted) context.TryCancel();
    Drain(queue);
    if (was_interrupted) return Interrupted();
    if (!status.ok()) return ToStatus(status, context, *on, options);
    std::string bytes;
    Flatten(reply, bytes);
    return bytes;
  }

  const ClientOptions options;
  const Waiter waiter{options};
  std::mutex mutex;
  std::shared_ptr<grpc::Channel> channel;  // guarded by `mutex`
};

UnaryChannel::UnaryChannel(const ClientOptions& options) : impl_(new Impl{options}) {}

UnaryChannel::~UnaryChannel() = default;

absl::StatusOr<std::string> UnaryChannel::Call(const char* method, const std::string& request) {
  std::unique_lock lock(impl_->mutex);
  std::shared_ptr<grpc::Channel> channel = impl_->channel;
  lock.unlock();
  if (channel != nullptr) {
    // An idle connection learns only now that its server has been restarted.
    absl::StatusOr<std::string> reply = impl_->Call(channel, method, request);
    if (!absl::IsUnavailable(reply.status())) return reply;
  }
  channel = Connect(impl_->options);
  absl::StatusOr<std::string> reply = impl_->Call(channel, method, request);
  lock.lock();
  impl_->channel = absl::IsUnavailable(reply.status()) ? nullptr : std::move(channel);
  return reply;
}

struct BidiRpc::Impl {
  struct Rpc {
    std::shared_ptr<grpc::Channel> channel;
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call;
    grpc::Status status;
    bool was_interrupted = false;
    Clock::time_point next_poll = Clock::now() + Waiter::kPollInterval;
  };

  void* Tag(Operation operation) { return &operations[static_cast<size_t>(operation)]; }

  const ClientOptions options;
  const char* const method;
  const Waiter waiter{options};
  std::array<Operation, 5> operations = {Operation::kWake, Operation::kStop, Operation::kWrite,
                                         Operation::kRead, Operation::kFinish};
  grpc::CompletionQueue queue;
  grpc::Alarm wake;
  grpc::Alarm stop;
  std::unique_ptr<Rpc> rpc;
  std::shared_ptr<std::string> outgoing;
  grpc::ByteBuffer incoming;
  std::string message;
  absl::Status status;
};

BidiRpc::BidiRpc(const ClientOptions& options, const char* method)
    : impl_(new Impl{options, method}) {}

BidiRpc::~BidiRpc() {
  Cancel();
  impl_->rpc = nullptr;
  Drain(impl_->queue);
}

void BidiRpc::StartWrite(std::shared_ptr<const std::string> message) {
  if (impl_->rpc == nullptr) {
    impl_->rpc = std::make_unique<Impl::Rpc>();
    Impl::Rpc& rpc = *impl_->rpc;
    rpc.channel = Connect(impl_->options);
    AddSecrets(impl_->options, rpc.context);
    // The headers leave with the first message, and so have no event of their own.
    rpc.context.set_initial_metadata_corked(true);
    rpc.call =
        grpc::GenericStub(rpc.channel).PrepareCall(&rpc.context, impl_->method, &impl_->queue);
    rpc.call->StartCall(nullptr);
  }
  impl_->rpc->call->Write(Share(std::move(message)), impl_->Tag(Operation::kWrite));
}

void BidiRpc::StartWrite(std::string& message) {
  MakeExclusive(impl_->outgoing);
  impl_->outgoing->swap(message);
  message.clear();
  StartWrite(impl_->outgoing);
}

void BidiRpc::StartClose() { impl_->rpc->call->WritesDone(impl_->Tag(Operation::kWrite)); }

void BidiRpc::StartRead() {
  impl_->rpc->call->Read(&impl_->incoming, impl_->Tag(Operation::kRead));
}

void BidiRpc::StartFinish() {
  impl_->rpc->call->Finish(&impl_->rpc->status, impl_->Tag(Operation::kFinish));
}

void BidiRpc::Cancel() {
  if (impl_->rpc != nullptr) impl_->rpc->context.TryCancel();
}

void BidiRpc::Wake() {
  impl_->wake.Set(&impl_->queue, gpr_inf_past(GPR_CLOCK_MONOTONIC), impl_->Tag(Operation::kWake));
}

void BidiRpc::Stop() {
  impl_->stop.Set(&impl_->queue, gpr_inf_past(GPR_CLOCK_MONOTONIC), impl_->Tag(Operation::kStop));
}

BidiRpc::Event BidiRpc::Next(std::optional<Clock::time_point> deadline) {
  bool ok = false;
  void* const tag = NextTag(impl_->queue, deadline, ok);
  if (tag == nullptr) return {Operation::kTimeout, true};
  const Operation operation = *static_cast<Operation*>(tag);
  if (operation == Operation::kRead && ok) Flatten(impl_->incoming, impl_->message);
  if (operation == Operation::kFinish) {
    const Impl::Rpc& rpc = *impl_->rpc;
    impl_->status = rpc.was_interrupted && !rpc.status.ok()
                        ? Interrupted()
                        : ToStatus(rpc.status, rpc.context, *rpc.channel, impl_->options);
    impl_->rpc = nullptr;
  }
  return {operation, ok};
}

BidiRpc::Event BidiRpc::Await() {
  Impl::Rpc& rpc = *impl_->rpc;
  if (rpc.was_interrupted) return Next(std::nullopt);
  // A series of short waits must notice an interruption too.
  const bool is_due = Clock::now() >= rpc.next_poll;
  if (is_due) rpc.next_poll = Clock::now() + Waiter::kPollInterval;
  Event event{};
  const auto has_event = [&](Deadline deadline) {
    event = Next(deadline);
    return event.operation != Operation::kTimeout;
  };
  if (!(is_due && impl_->waiter.IsInterrupted()) && impl_->waiter.Await(has_event)) return event;
  rpc.was_interrupted = true;
  Cancel();
  return Next(std::nullopt);
}

std::string_view BidiRpc::message() const { return impl_->message; }

const absl::Status& BidiRpc::status() const { return impl_->status; }

}  // namespace gpuagg::internal
