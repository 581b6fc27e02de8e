#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "gpuagg/column.h"
#include "gpuagg/request.h"
#include "gpuagg/result.h"
#include "gpuagg/server_status.h"
#include "gpuagg/table.h"
#include "gpuagg/types.h"

// A Client sends Requests to one server. A request is SQL over the ColumnViews that it carries, or
// over a resident table, which a Put has stored. It holds one or more calls, each with its own
// parameters and rows, and is answered by a Result. A Statement packs calls that are submitted one
// by one into few requests. A Scan streams more rows than one request can hold.
namespace gpuagg {

namespace internal {
class Upload;
}  // namespace internal

inline constexpr std::string_view kDefaultAddress = "127.0.0.1:50051";

// Certificates and the key are PEM text.
struct TlsOptions {
  // The authorities that may vouch for the server. Empty means the system's.
  std::string authorities;
  // For a server that asks for a client certificate: both or neither.
  std::string certificate_chain;
  std::string private_key;
  // The name that the server's certificate must hold, if it is not the address's host.
  std::string server_name;
};

// The paths of PEM files, for the members of `TlsOptions`. Any may be empty.
struct TlsFiles {
  std::string authorities;
  std::string certificate_chain;
  std::string private_key;
};

// Fails, naming the file, if one is not what it should be or the key is not the certificate's.
absl::StatusOr<TlsOptions> ReadTlsFiles(const TlsFiles& files);

// Reads a plain text file that holds one token. No error quotes the file.
absl::StatusOr<std::string> ReadTokenFile(const std::string& path);

// How calls that are safe to repeat are retried after an error that `IsRetryable`. Each pause is
// twice the last, less up to half at random.
struct RetryOptions {
  // The first attempt counts, so 1 turns retrying off.
  int max_attempts = 8;
  std::chrono::milliseconds first_backoff{50};
  std::chrono::milliseconds max_backoff{2000};
};

// Set members by name, since later versions add to them.
struct ClientOptions {
  // HOST:PORT or unix:PATH.
  std::string address{kDefaultAddress};
  // Each stream has its own connection and thread, and carries about 1 GB/s.
  int streams = 1;
  // Submitting blocks while this much has been submitted and not yet answered.
  size_t max_pending_bytes = size_t{64} << 20;
  // Set it to the server's limit. A larger request fails with RESOURCE_EXHAUSTED and is never sent.
  size_t max_message_bytes = size_t{64} << 20;
  // Without it, connections are not encrypted.
  std::optional<TlsOptions> tls;
  // A bearer token, sent with every call.
  std::string token;
  // Lets the token leave this machine without TLS. Otherwise calls fail with FAILED_PRECONDITION.
  bool insecure = false;
  RetryOptions retry;
  // If set, a method that is waiting for the server calls it every 20 ms, on the caller's thread.
  // When it returns true, the method cancels its work and fails with CANCELLED. `Submit` and `Wait`
  // do not call it.
  std::function<bool()> is_interrupted;
  // For a program with a way of its own to sleep. If set, a method that has waited 20 ms for the
  // server spends the rest of that wait in calls of this, on the caller's thread. It should return
  // false once `fd` is readable, or sooner; true interrupts the method, as above.
  std::function<bool(int fd)> wait;
  // A long random secret, written like a token. With one, the client puts and drops private tables,
  // which only clients with the same key see. It still reads the shared ones.
  std::string owner_key;
};

// Called exactly once: on one of the client's threads or, for a call that cannot be sent, before
// `Submit` returns. With one stream the client's thread runs one at a time. It should be quick and
// must not throw. It may submit, which then never blocks, and may copy the result to keep it.
// Captures of up to two pointers cost no allocation.
using Callback = absl::AnyInvocable<void(const absl::StatusOr<Result>&)>;

// Identifies a submitted request, for `Client::Cancel`.
enum class RequestId : uint64_t {};

// Prepared SQL, for the highest rate of small calls: those that are waiting travel as one request,
// yet each gets its own result or error. Thread-safe, and cheap to copy.
class Statement {
 public:
  // As `Client::Submit`. Columns and parameters must have the signature's types, in its order;
  // their names are ignored.
  void Submit(absl::Span<const ColumnView> columns, absl::Span<const Value> parameters,
              Callback callback) const;
  // For a resident signature: over the whole table, or over some of its rows.
  void Submit(absl::Span<const Value> parameters, Callback callback) const;
  void SubmitRange(RowRange rows, absl::Span<const Value> parameters, Callback callback) const;

  const Description& description() const;

 private:
  friend class Client;
  struct Impl;

  explicit Statement(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

// One query over any amount of data, in memory bounded by its groups. For one thread at a time.
// Once a method fails, all return that error. Destroying an unfinished scan cancels it.
class Scan {
 public:
  Scan(Scan&&) noexcept;
  Scan& operator=(Scan&&) noexcept;
  ~Scan();

  // Sends any number of rows, and blocks while the server is behind. Columns are matched to the
  // schema by name, and those that the SQL does not use may be left out.
  absl::Status Write(absl::Span<const ColumnView> columns);
  // Sends rows that have no columns, for SQL that uses none, such as count(*).
  absl::Status WriteEmptyRows(size_t row_count);
  // Sends states that the same SQL gave, in any order.
  absl::Status Merge(absl::Span<const std::string> partial_states);

  absl::StatusOr<Result> Finish();

 private:
  friend class Client;

  Scan(const ClientOptions& options, const ScanRequest& request);

  std::unique_ptr<internal::Upload> upload_;
};

// Stores a resident table, or changes one, all or nothing. For one thread at a time. Once a method
// fails, all return that error. Destroying a put before `Commit` changes nothing.
class Put {
 public:
  Put(Put&&) noexcept;
  Put& operator=(Put&&) noexcept;
  ~Put();

  // Sends any number of rows, and blocks while the server is behind. Columns are matched to the
  // schema by name. The server's objection to them may come from a later call.
  absl::Status Write(absl::Span<const ColumnView> columns);

  // Once it returns, every new query sees the rows. After UNAVAILABLE the put may or may not have
  // taken effect: repeat it with the same `PutRequest::id`, as `Client::RunPut` does.
  absl::StatusOr<Table> Commit();

 private:
  friend class Client;

  Put(const ClientOptions& options, const PutRequest& request);

  std::unique_ptr<internal::Upload> upload_;
};

// A client of one server. Thread-safe: concurrent calls share messages, and so share launches.
//
// It connects when first used. If the connection is lost or the server is busy, it repeats reads as
// `ClientOptions::retry` says. Until it has reached the server, and again once it has given up on
// it, a call that cannot connect fails at once with UNAVAILABLE.
class Client {
 public:
  explicit Client(ClientOptions options = {});
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  // Completes unanswered calls with CANCELLED; `Wait` first to avoid that.
  // REQUIRES: it is not called from a callback.
  ~Client();

  // Blocks until the answer is there. From a single thread that is a round trip for every call.
  // In a callback it is `AggregateUnary`.
  absl::StatusOr<Result> Aggregate(const Request& request);

  // Copies the request and returns, unless `max_pending_bytes` are pending: then it waits for room.
  RequestId Submit(const Request& request, Callback callback);

  // Asks the server to stop a request, and returns at once. Its callback gets CANCELLED, or the
  // answer if that comes first. Does nothing to a request that has been answered.
  void Cancel(RequestId id);

  // Blocks until no call is pending and every callback has returned.
  // REQUIRES: it is not called from a callback.
  void Wait();

  // As `Aggregate`, by an RPC of its own. The result must fit one message. A server whose queue
  // is full refuses it, where a stream would wait.
  absl::StatusOr<Result> AggregateUnary(const Request& request);

  // Plans SQL without running it.
  absl::StatusOr<Description> Describe(const Signature& signature);

  // The signature must give the type of every parameter. The server keeps no state for a
  // statement, so it outlasts a restart. Its calls fail with CANCELLED once the client is gone.
  // `timeout` is as in `Request`, for each set of calls that travel together.
  absl::StatusOr<Statement> Prepare(const Signature& signature,
                                    std::chrono::milliseconds timeout = {});

  // An error, in the SQL or in connecting, comes from one of the scan's methods. The scan may
  // outlive the client.
  Scan StartScan(const ScanRequest& request);

  // An error comes from one of the put's methods. The put may outlive the client. Each has its own
  // connection, so several can run at once.
  Put StartPut(const PutRequest& request);

  // A whole scan or put, repeated from its start after an error that `IsRetryable`. Each call of
  // `write` must write all the rows. The put takes effect once, however often it is sent.
  absl::StatusOr<Result> RunScan(const ScanRequest& request,
                                 absl::FunctionRef<absl::Status(Scan&)> write);
  absl::StatusOr<Table> RunPut(const PutRequest& request,
                               absl::FunctionRef<absl::Status(Put&)> write);

  // Queries that have started on the table still finish. It is sent once: after UNAVAILABLE the
  // table may or may not be gone.
  absl::Status DropTable(std::string_view table);

  // Lists the resident tables, sorted by name.
  absl::StatusOr<std::vector<Table>> ListTables();
  // Lists only the table with exactly this name, if there is one.
  absl::StatusOr<std::vector<Table>> ListTables(std::string_view name);

  absl::StatusOr<ServerStatus> GetStatus();
  // Like `GetStatus`, and also measures each device's costs. That takes about a second a device,
  // and competes with its work.
  absl::StatusOr<ServerStatus> MeasureDevices();

  // gRPC's health check: OK if the server is serving.
  absl::Status CheckHealth();

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace gpuagg
