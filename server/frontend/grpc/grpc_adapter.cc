#include "server/frontend/grpc/grpc_adapter.h"

#include <grpc/grpc.h>
#include <grpcpp/server.h>

#include <chrono>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/base/huge_pages.h"
#include "server/base/utf8.h"
#include "server/frontend/grpc/raw_service.grpc.pb.h"
#include "server/frontend/wire/reply_parts.h"
#include "server/frontend/wire/service.h"

namespace gpuagg::engine {
namespace {

using Context = grpc::ServerContext;
using RawStream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// Clients take 8 KiB of trailing metadata, and an error's message is there twice, once escaped.
constexpr size_t kMaxStatusMessageBytes = 1024;
constexpr std::chrono::milliseconds kPollInterval{1};
// A write counts as stalled only after the time that it takes at a megabyte a second.
constexpr std::chrono::microseconds kTimePerByte{1};

std::optional<absl::string_view> HeaderOf(const Context& context, const char* name) {
  const auto header = context.client_metadata().find(name);
  if (header == context.client_metadata().end()) return std::nullopt;
  return absl::string_view(header->second.data(), header->second.size());
}

grpc::Status ToGrpc(const absl::Status& status, Context& context) {
  if (status.ok()) return grpc::Status::OK;
  v1::Error error;
  EncodeError(status, error);
  error.set_message(Abridged(status.message(), kMaxStatusMessageBytes));
  context.AddTrailingMetadata("gpuagg-error-bin", error.SerializeAsString());
  return {static_cast<grpc::StatusCode>(status.code()), error.message()};
}

grpc::ByteBuffer ToBuffer(std::string bytes) {
  auto* const held = new std::string(std::move(bytes));
  const grpc::Slice slice(
      held->data(), held->size(), [](void* done) { delete static_cast<std::string*>(done); }, held);
  return {&slice, 1};
}

// Once the RPC's handler has returned, the stream is gone and only Abort() may be called.
class GrpcTransport final : public WireTransport {
 public:
  GrpcTransport(const Limits& limits, Context& context, RawStream& raw, bool counts_bytes)
      : WireTransport(limits), context_(context), raw_(raw), counts_bytes_(counts_bytes) {}

  void AwaitMessage() override {
    if (!has_message_) has_message_ = raw_.Read(&buffer_);
  }

  bool Write(std::string reply, bool is_last) override {
    if (counts_bytes_) Counters::OfThisThread().sent_bytes.Add(reply.size());
    writing.Start(reply.size() * kTimePerByte);
    // gRPC holds the last message back, to send it with the status.
    grpc::WriteOptions options;
    if (is_last) options.set_last_message();
    const bool is_written = raw_.Write(ToBuffer(std::move(reply)), options);
    if (!is_last) writing.Stop();
    has_written_last_ = is_last;
    return is_written;
  }
  bool has_written_last() const { return has_written_last_; }

  // Asking polls the RPC's completion queue, which takes six threads at a time. With more, a read
  // or a write would be turned away, and would return as if the client had gone.
  absl::Status Interruption() const override {
    const absl::MutexLock lock(&polling_);
    // A shared scan asks for each of a stream's requests, and a poll is a system call.
    if (const Clock::time_point now = Clock::now(); now >= next_poll_) {
      is_cancelled_ = context_.IsCancelled();
      next_poll_ = now + kPollInterval;
    }
    if (!is_cancelled_) return absl::OkStatus();
    return absl::CancelledError("the call was cancelled, or is past its deadline");
  }

  // Not TryCancel(), which cannot say why.
  void Abort(const absl::Status& status) override {
    grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(status.code()),
                                 std::string(status.message()).c_str(), nullptr);
  }

 private:
  absl::StatusOr<bool> TakeMessage(std::string& message) override {
    if (!*std::exchange(has_message_, std::nullopt)) {
      // A cancelled RPC must not pass for one that has sent its last message, so poll at once.
      {
        const absl::MutexLock lock(&polling_);
        next_poll_ = {};
      }
      RETURN_IF_ERROR(Interruption());
      return false;
    }
    const size_t bytes = buffer_.Length();
    if (bytes > limits_.max_message_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("a message of ", bytes, " bytes is larger than max_message_bytes, which is ",
                       limits_.max_message_bytes));
    }
    std::vector<grpc::Slice> slices;
    if (!buffer_.Dump(&slices).ok()) return absl::InternalError("gRPC cannot read a message");
    buffer_.Clear();
    message.clear();
    ReserveHugePages(message, bytes);
    for (const grpc::Slice& slice : slices) {
      message.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    }
    if (counts_bytes_) Counters::OfThisThread().received_bytes.Add(bytes);
    return true;
  }

  Context& context_;
  RawStream& raw_;
  const bool counts_bytes_;
  bool has_written_last_ = false;
  grpc::ByteBuffer buffer_;
  std::optional<bool> has_message_;  // set once a message has been awaited
  mutable absl::Mutex polling_;
  mutable bool is_cancelled_ ABSL_GUARDED_BY(polling_) = false;
  mutable Clock::time_point next_poll_ ABSL_GUARDED_BY(polling_);
};

// gRPC sends an RPC's status after its handler has returned, and a session must stay open until
// then. So the handler leaves these on its thread, and SessionCloser destroys them.
thread_local std::optional<GrpcTransport> this_transport;
thread_local std::unique_ptr<Session> this_session;

class SessionCloser final : public grpc::Server::GlobalCallbacks {
 public:
  void PreSynchronousRequest(Context* /*context*/) override {}
  void PostSynchronousRequest(Context* /*context*/) override {
    this_session.reset();
    this_transport.reset();
  }
};

class AggregatorService final : public v1::raw::Aggregator::Service {
 public:
  AggregatorService(Engine& engine, Tokens tokens) : engine_(engine), tokens_(std::move(tokens)) {}

#define GPUAGG_RPC(name)                                         \
  grpc::Status name(Context* context, RawStream* raw) override { \
    return Handle(Method::k##name, *context, *raw);              \
  }
  GPUAGG_RPC(Aggregate)
  GPUAGG_RPC(AggregateMany)
  GPUAGG_RPC(AggregateScan)
  GPUAGG_RPC(PutTable)
  GPUAGG_RPC(DropTable)
  GPUAGG_RPC(ListTables)
  GPUAGG_RPC(Describe)
  GPUAGG_RPC(GetStatus)
#undef GPUAGG_RPC

 private:
  grpc::Status Handle(Method method, Context& context, RawStream& raw) {
    GrpcTransport& transport = this_transport.emplace(engine_.limits, context, raw,
                                                      /*counts_bytes=*/method <= Method::kPutTable);
    const absl::Status status = CatchOutOfMemory([&]() -> absl::Status {
      const auto key = HeaderOf(context, credentials::kOwnerKeyHeader);
      ASSIGN_OR_RETURN(this_session,
                       Session::Open(engine_, transport, key ? OwnerOf(*key) : table::Owner()));
      ASSIGN_OR_RETURN(const Access access,
                       tokens_.Check(HeaderOf(context, credentials::kTokenHeader).value_or("")));
      return Serve(method, access, *this_session, transport);
    });
    auto& rpcs = Counters::OfThisThread().rpcs.at(static_cast<size_t>(method));
    rpcs[static_cast<size_t>(status.code())].Add();
    if (!transport.has_written_last()) transport.writing.Start();  // the status can stall too
    return ToGrpc(status, context);
  }

  Engine& engine_;
  const Tokens tokens_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewAggregatorService(Engine& engine, Tokens tokens) {
  static std::once_flag once;
  std::call_once(once, [] { grpc::Server::SetGlobalCallbacks(new SessionCloser); });
  return std::make_unique<AggregatorService>(engine, std::move(tokens));
}

}  // namespace gpuagg::engine
