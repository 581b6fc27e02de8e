#include "server/frontend/grpc/grpc_adapter.h"

#include <grpc/grpc.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "server/base/counters.h"
#include "server/base/huge_pages.h"
#include "server/base/out_of_memory.h"
#include "server/base/status.h"
#include "server/base/utf8.h"
#include "server/frontend/wire/reply_parts.h"

namespace gpuagg::engine {
namespace {

using grpc::ByteBuffer;
using RawStream = grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>;

// An error travels in trailing metadata, of which clients take 8 KiB; and twice, once escaped.
constexpr size_t kMaxStatusMessageBytes = 1024;
constexpr std::chrono::milliseconds kPollInterval{1};

// gRPC gives a handler no way to pass this on to the one that it wraps.
thread_local OpenCalls::Call* this_call = nullptr;

absl::Status InterruptionOf(const grpc::ServerContext& context) {
  if (!context.IsCancelled()) return absl::OkStatus();
  return absl::CancelledError("the call was cancelled, or is past its deadline");
}

Service::Caller CallerOf(const grpc::ServerContext& context) {
  Service::Caller caller{.interruption = [&context] { return InterruptionOf(context); }};
  const auto& metadata = context.client_metadata();
  if (const auto header = metadata.find(credentials::kTokenHeader); header != metadata.end()) {
    caller.authorization = {header->second.data(), header->second.size()};
  }
  if (const auto header = metadata.find(credentials::kOwnerKeyHeader); header != metadata.end()) {
    caller.owner = OwnerOf({header->second.data(), header->second.size()});
  }
  return caller;
}

grpc::Status ToGrpc(const absl::Status& status, grpc::ServerContext& context) {
  if (status.ok()) return grpc::Status::OK;
  v1::Error error;
  EncodeError(status, error);
  error.set_message(Abridged(status.message(), kMaxStatusMessageBytes));
  context.AddTrailingMetadata("gpuagg-error-bin", error.SerializeAsString());
  return {static_cast<grpc::StatusCode>(status.code()), error.message()};
}

grpc::Status EndCall(const char* method, const absl::Status& status, size_t reply_bytes,
                     grpc::ServerContext& context) {
  const size_t index = std::ranges::find(Counters::kMethods, method) - Counters::kMethods.begin();
  Counters::OfThisThread().rpcs.at(index)[static_cast<size_t>(status.code())].Add();
  this_call->StartWriting(reply_bytes);
  return ToGrpc(status, context);
}

void Flatten(const ByteBuffer& buffer, std::string& bytes) {
  std::vector<grpc::Slice> slices;
  bytes.clear();
  if (!buffer.Dump(&slices).ok()) return;
  ReserveHugePages(bytes, buffer.Length());
  for (const grpc::Slice& slice : slices) {
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
}

ByteBuffer ToBuffer(std::string bytes) {
  auto* const held = new std::string(std::move(bytes));
  const grpc::Slice slice(
      held->data(), held->size(), [](void* done) { delete static_cast<std::string*>(done); }, held);
  return {&slice, 1};
}

class GrpcStream final : public Stream<std::string> {
 public:
  GrpcStream(const grpc::ServerContext& context, RawStream& raw, const table::Owner& owner)
      : context_(context), raw_(raw), owner_(owner), call_(*this_call) {}

  void AwaitMessage() override {
    if (!has_message_) has_message_ = raw_.Read(&buffer_);
  }
  absl::StatusOr<std::optional<size_t>> Read(std::string& message) override {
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
    Flatten(buffer_, message);
    buffer_.Clear();
    Counters::OfThisThread().received_bytes.Add(message.size());
    return std::optional(message.size());
  }
  bool Write(std::string reply) override {
    Counters::OfThisThread().sent_bytes.Add(reply.size());
    call_.StartWriting(reply.size());
    const bool is_written = raw_.Write(ToBuffer(std::move(reply)));
    call_.writing.Stop();
    return is_written;
  }
  void SetIdle(bool is_idle) override { is_idle ? call_.idling.Start() : call_.idling.Stop(); }
  table::Owner owner() const override { return owner_; }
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
  RawStream& raw_;
  const table::Owner owner_;
  OpenCalls::Call& call_;
  ByteBuffer buffer_;
  std::optional<bool> has_message_;  // once it has been awaited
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

}  // namespace

GrpcAdapter::GrpcAdapter(const engine::Service& service, Gate& gate, OpenCalls& calls)
    : service_(service), gate_(gate), calls_(calls) {
  for (const Method& method : service.methods()) {
    std::visit([&](const auto& serve) { Add(method, serve); }, method.serve);
  }
}

void GrpcAdapter::Add(const Method& method, const engine::Service::Unary& serve) {
  const auto handle = [&method, &serve](GrpcAdapter* adapter, grpc::ServerContext* context,
                                        const ByteBuffer* request, ByteBuffer* reply) {
    const Caller caller = CallerOf(*context);
    std::string request_bytes;
    std::string reply_bytes;
    absl::Status status = adapter->Admit(method, caller);
    if (status.ok()) {
      status = CatchOutOfMemory([&] {
        Flatten(*request, request_bytes);
        return serve(caller, request_bytes, reply_bytes);
      });
    }
    if (status.ok()) *reply = ToBuffer(std::move(reply_bytes));
    return EndCall(method.name, status, reply->Length(), *context);
  };
  Register(method, grpc::internal::RpcMethod::NORMAL_RPC,
           new grpc::internal::RpcMethodHandler<GrpcAdapter, ByteBuffer, ByteBuffer>(handle, this));
}

void GrpcAdapter::Add(const Method& method, const engine::Service::Streaming& serve) {
  const auto handle = [&method, &serve](GrpcAdapter* adapter, grpc::ServerContext* context,
                                        RawStream* raw) {
    const Caller caller = CallerOf(*context);
    GrpcStream stream(*context, *raw, caller.owner);
    absl::Status status = adapter->Admit(method, caller);
    if (status.ok()) status = CatchOutOfMemory([&] { return serve(stream); });
    return EndCall(method.name, status, /*reply_bytes=*/0, *context);
  };
  Register(
      method, grpc::internal::RpcMethod::BIDI_STREAMING,
      new grpc::internal::BidiStreamingHandler<GrpcAdapter, ByteBuffer, ByteBuffer>(handle, this));
}

void GrpcAdapter::Register(const Method& method, grpc::internal::RpcMethod::RpcType kind,
                           grpc::internal::MethodHandler* owned) {
  const std::string& path =
      paths_.emplace_back(absl::StrCat("/", engine::Service::kName, "/", method.name));
  AddMethod(new grpc::internal::RpcServiceMethod(
      path.c_str(), kind, new ListedHandler(calls_, method.may_idle ? nullptr : &gate_, owned)));
}

absl::Status GrpcAdapter::Admit(const Method& method, const Caller& caller) const {
  if (gate_.is_closed()) return Gate::Refusal();
  RETURN_IF_ERROR(this_call->admission());
  return service_.Authorize(caller, method.access);
}

}  // namespace gpuagg::engine
