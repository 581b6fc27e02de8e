// How the client library fits together:
//
// Client::Submit encodes a request into the SendQueue, where the requests of all threads gather in
// RequestBundles, each of which is sent as one AggregateMany message. The calls of a Statement are
// first gathered into PackedCalls, which count as one request. Each RequestStream is a thread with
// one RPC: it takes bundles from the queue, decodes each reply into an Answer, which a Result
// shares, and runs the callbacks.
//
// A Scan or a Put is an Upload, with an RPC of its own. The remaining methods use a UnaryChannel.
// The Retrier decides which calls are repeated, and the Waiter how a caller's thread blocks.

#include "gpuagg/client.h"

#include <algorithm>
#include <future>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/decode.h"
#include "client/cpp/src/encode.h"
#include "client/cpp/src/errors.h"
#include "client/cpp/src/fetch_status.h"
#include "client/cpp/src/fetch_tables.h"
#include "client/cpp/src/packed_calls.h"
#include "client/cpp/src/request_stream.h"
#include "client/cpp/src/retrier.h"
#include "client/cpp/src/send_queue.h"
#include "client/cpp/src/transport.h"
#include "client/cpp/src/waiter.h"
#include "proto/credentials.h"
#include "proto/status_macros.h"

namespace gpuagg {
namespace {

// Without this SQLSTATE, a missing file's NOT_FOUND would pass for a missing table.
absl::Status InCredentialsFile(absl::Status error) {
  return internal::WithSqlState(std::move(error), internal::kConfigFileError);
}

// Whether the SQL reads a text parameter as a numeric. Such a parameter gets one scale for all the
// calls of a request, so a call with many decimal places would change the other calls' result
// types, and could make them overflow.
bool ReadsNumericFromText(const Signature& signature, const Description& description) {
  for (size_t i = 0; i < description.parameters.size(); ++i) {
    const bool is_text = signature.parameters[i].id == TypeId::kText;
    if (is_text && description.parameters[i].id == TypeId::kNumeric) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<TlsOptions> ReadTlsFiles(const TlsFiles& files) {
  TlsOptions tls;
  if (!files.authorities.empty()) {
    absl::StatusOr<std::string> authorities = credentials::ReadCertificates(files.authorities);
    if (!authorities.ok()) return InCredentialsFile(authorities.status());
    tls.authorities = *std::move(authorities);
  }
  if (!files.certificate_chain.empty() || !files.private_key.empty()) {
    auto identity = credentials::ReadIdentity(files.certificate_chain, files.private_key);
    if (!identity.ok()) return InCredentialsFile(identity.status());
    tls.certificate_chain = std::move(identity->certificate_chain);
    tls.private_key = std::move(identity->private_key);
  }
  return tls;
}

absl::StatusOr<std::string> ReadTokenFile(const std::string& path) {
  const auto tokens = credentials::ReadTokens(path);
  if (!tokens.ok()) return InCredentialsFile(tokens.status());
  if (tokens->size() == 1) return tokens->front().text;
  return InCredentialsFile(absl::InvalidArgumentError(
      absl::StrCat(path, " holds ", tokens->size(), " tokens, and a client's file must hold one")));
}

struct Statement::Impl {
  std::shared_ptr<internal::SendQueue> queue;
  // A request has a range for each of its calls or for none, so the two kinds are packed apart.
  std::shared_ptr<internal::Prepared> prepared;
  std::shared_ptr<internal::Prepared> ranged;
  Description description;
};

Statement::Statement(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

void Statement::Submit(absl::Span<const ColumnView> columns, absl::Span<const Value> parameters,
                       Callback callback) const {
  impl_->queue->Submit(impl_->prepared, {.columns = columns, .parameters = parameters},
                       std::move(callback));
}

void Statement::Submit(absl::Span<const Value> parameters, Callback callback) const {
  Submit({}, parameters, std::move(callback));
}

void Statement::SubmitRange(RowRange rows, absl::Span<const Value> parameters,
                            Callback callback) const {
  impl_->queue->Submit(impl_->ranged, {.parameters = parameters, .range = rows},
                       std::move(callback));
}

const Description& Statement::description() const { return impl_->description; }

struct Client::Impl {
  explicit Impl(ClientOptions given)
      : options(std::move(given)),
        waiter(options),
        retrier(options),
        unary(options),
        queue(std::make_shared<internal::SendQueue>(options)) {}

  // The threads start on first use, since many clients only describe and scan.
  const std::shared_ptr<internal::SendQueue>& StartedQueue() {
    std::call_once(streams_started, [this] {
      for (int i = 0; i < std::max(options.streams, 1); ++i) {
        streams.push_back(std::make_unique<internal::RequestStream>(options, *queue, retrier));
      }
    });
    return queue;
  }

  absl::StatusOr<std::string> Read(const char* method, const std::string& request) {
    return retrier.Run([&] { return unary.Call(method, request); });
  }

  absl::StatusOr<ServerStatus> FetchStatus(bool measures) {
    return retrier.Run([&] { return internal::FetchStatus(unary, measures); });
  }

  void Close() {
    queue->Close();
    streams.clear();
    queue->CancelUnsent();
  }

  const ClientOptions options;
  const internal::Waiter waiter;
  internal::Retrier retrier;
  internal::UnaryChannel unary;
  const std::shared_ptr<internal::SendQueue> queue;
  std::once_flag streams_started;
  std::vector<std::unique_ptr<internal::RequestStream>> streams;
};

Client::Client(ClientOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Client::Client(Client&&) noexcept = default;

// Callbacks may use the client while it closes, so it is closed before `impl_` changes.
Client& Client::operator=(Client&& other) noexcept {
  if (impl_ != nullptr && this != &other) impl_->Close();
  impl_ = std::move(other.impl_);
  return *this;
}

Client::~Client() {
  if (impl_ != nullptr) impl_->Close();
}

absl::StatusOr<Result> Client::Aggregate(const Request& request) {
  // In a callback, waiting for a stream would block the thread that must deliver the answer.
  if (internal::SendQueue::OnStreamThread()) return AggregateUnary(request);
  std::promise<absl::StatusOr<Result>> promise;
  std::future<absl::StatusOr<Result>> future = promise.get_future();
  const RequestId id =
      Submit(request, [promise = std::move(promise)](const absl::StatusOr<Result>& result) mutable {
        promise.set_value(result);
      });
  const bool is_answered = impl_->waiter.Await([&future](internal::Deadline deadline) {
    return !deadline || future.wait_until(*deadline) == std::future_status::ready;
  });
  if (is_answered) return future.get();
  Cancel(id);
  return internal::Interrupted();
}

RequestId Client::Submit(const Request& request, Callback callback) {
  return RequestId{impl_->StartedQueue()->Submit(request, std::move(callback))};
}

void Client::Cancel(RequestId id) { impl_->queue->Cancel(static_cast<uint64_t>(id)); }

void Client::Wait() { impl_->queue->WaitUntilEmpty(); }

absl::StatusOr<Result> Client::AggregateUnary(const Request& request) {
  const absl::StatusOr<size_t> bytes = internal::Measure(request, impl_->options.max_message_bytes);
  if (!bytes.ok()) return bytes.status();
  std::string message;
  message.reserve(*bytes);
  internal::EncodeRequest(request, 0, message);
  const auto reply = impl_->Read("/gpuagg.v1.Aggregator/Aggregate", message);
  if (!reply.ok()) return reply.status();
  auto answer = std::make_shared<internal::Answer>();
  const absl::StatusOr<bool> more = internal::DecodePart(*reply, *answer);
  if (!more.ok()) return more.status();
  if (*more) return internal::MalformedReply();
  return internal::ResultAccess::Make(std::move(answer), internal::CallCount(request));
}

absl::StatusOr<Description> Client::Describe(const Signature& signature) {
  if (signature.resident && !signature.schema.empty()) {
    return absl::InvalidArgumentError("a resident signature takes its schema from the table");
  }
  absl::Status valid =
      internal::ValidateStrings(signature.sql, signature.schema, signature.time_zone);
  if (!valid.ok()) return valid;
  std::string message;
  internal::EncodeSignature(signature, message);
  const auto reply = impl_->Read("/gpuagg.v1.Aggregator/Describe", message);
  if (!reply.ok()) return reply.status();
  return internal::DecodeDescription(*reply);
}

absl::StatusOr<Statement> Client::Prepare(const Signature& signature,
                                          std::chrono::milliseconds timeout) {
  absl::StatusOr<Description> description = Describe(signature);
  if (!description.ok()) return description.status();
  if (description->parameters.size() > signature.parameters.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the signature gives no type for $", signature.parameters.size() + 1));
  }
  if (signature.schema.empty() && !signature.resident) {
    return absl::InvalidArgumentError(
        "a statement needs a resident table, or a column to tell its calls' row counts");
  }
  const auto prepare = [&] {
    auto prepared = std::make_shared<internal::Prepared>(signature, timeout);
    prepared->may_be_packed = !ReadsNumericFromText(signature, *description);
    return prepared;
  };
  return Statement(std::make_shared<const Statement::Impl>(
      Statement::Impl{impl_->StartedQueue(), prepare(), prepare(), *std::move(description)}));
}

Scan Client::StartScan(const ScanRequest& request) { return {impl_->options, request}; }

Put Client::StartPut(const PutRequest& request) { return {impl_->options, request}; }

absl::StatusOr<Result> Client::RunScan(const ScanRequest& request,
                                       absl::FunctionRef<absl::Status(Scan&)> write) {
  return impl_->retrier.Run([&]() -> absl::StatusOr<Result> {
    Scan scan = StartScan(request);
    RETURN_IF_ERROR(write(scan));
    return scan.Finish();
  });
}

absl::StatusOr<Table> Client::RunPut(const PutRequest& request,
                                     absl::FunctionRef<absl::Status(Put&)> write) {
  const std::string id = request.id.empty() ? NewPutId() : std::string(request.id);
  PutRequest named = request;
  named.id = id;
  return impl_->retrier.Run([&]() -> absl::StatusOr<Table> {
    Put put = StartPut(named);
    RETURN_IF_ERROR(write(put));
    return put.Commit();
  });
}

absl::Status Client::DropTable(std::string_view table) {
  RETURN_IF_ERROR(internal::ValidateTableName(table));
  std::string message;
  internal::EncodeDrop(table, message);
  // The shared channel resends a call if its connection broke, and a second drop might remove what
  // another client has put since the first. A new channel sends it once.
  internal::UnaryChannel channel(impl_->options);
  return channel.Call("/gpuagg.v1.Aggregator/DropTable", message).status();
}

absl::StatusOr<std::vector<Table>> Client::ListTables() {
  return impl_->retrier.Run(
      [&] { return internal::FetchTables(impl_->unary, impl_->options, ""); });
}

absl::StatusOr<std::vector<Table>> Client::ListTables(std::string_view name) {
  RETURN_IF_ERROR(internal::ValidateTableName(name));
  if (name.empty()) return std::vector<Table>();
  return impl_->retrier.Run(
      [&] { return internal::FetchTables(impl_->unary, impl_->options, name); });
}

absl::StatusOr<ServerStatus> Client::GetStatus() { return impl_->FetchStatus(/*measures=*/false); }

absl::StatusOr<ServerStatus> Client::MeasureDevices() {
  return impl_->FetchStatus(/*measures=*/true);
}

absl::Status Client::CheckHealth() {
  const auto reply = impl_->unary.Call("/grpc.health.v1.Health/Check", "");
  return reply.ok() ? internal::DecodeHealth(*reply) : reply.status();
}

}  // namespace gpuagg
