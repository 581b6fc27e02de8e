#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/engine/transport.h"

// server/engine takes requests from any front end to their answers. It has no protocol type.
//
// A *Session* is one operation of one client, such as one gRPC call. It reads *messages* from a
// *Transport*, which decodes them into *Requests* (request.h), and it writes answers to a
// *ResultSink* (transport.h). All sessions share the *Engine* (engine.h). A request is:
//
//   admitted   request_queue.h   it waits for a *reservation* of its bytes in the queue
//   planned    query_builder.h   it is checked, and becomes a Query with a cached plan
//   run        request_run.h     the executor answers it, unless it times out or is cancelled
//   accounted  engine.h          its outcome and its times go to the metrics
//
// A *stream* (stream/stream.h) has many requests under way at once, and coalesces the small ones
// into shared jobs. *OpenSessions* (open_sessions.h) bounds the sessions, aborts those that stall,
// and drains them when the server stops.

namespace gpuagg::engine {

// Serves one operation, on the caller's thread. Keep it until the client has been sent the outcome,
// so that a server which is stopping waits for that.
class Session {
 public:
  // Fails if the server is stopping or has too many sessions. `owner` is whom the client acts for.
  // The engine and the transport must outlive the session.
  static absl::StatusOr<std::unique_ptr<Session>> Open(Engine& engine, Transport& transport,
                                                       const table::Owner& owner = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Answers one request. If the queue is full, it fails and does not wait.
  absl::Status Aggregate(absl::string_view encoded_request, ResultSink& sink);
  // Reads ManyMessages until the client is done, and returns once all their requests are answered.
  absl::Status AggregateMany(StreamSink& sink);
  // Reads ScanMessages until the client is done, and gives one answer for all their rows.
  absl::Status AggregateScan(ResultSink& sink);
  // Plans the request for its schema, or for the resident table that it names, and runs nothing.
  absl::StatusOr<PlanCache::PlanPointer> Describe(const Request& request, bool is_resident);

  // Reads PutMessages until the client is done, and commits all their rows or none.
  absl::StatusOr<table::VersionPointer> PutTable();
  absl::Status DropTable(const std::string& name) { return engine_.tables.Drop(name, owner_); }
  // The visible table that has this name, if any; or all of them, if the name is empty.
  std::vector<table::VersionPointer> ListTables(absl::string_view name) const;

  // The engine has the counters, limits and devices that make up the server's status.
  Engine& engine() const { return engine_; }
  const table::Owner& owner() const { return owner_; }

 private:
  Session(Engine& engine, Transport& transport, const table::Owner& owner)
      : engine_(engine), transport_(transport), owner_(owner) {}

  // Runs the work of one request, and accounts for it.
  absl::Status RunAccounted(absl::FunctionRef<absl::StatusOr<Execution>()> work);
  absl::StatusOr<Execution> RunSingle(absl::string_view encoded_request, ResultSink& sink);
  absl::StatusOr<Execution> RunScan(ResultSink& sink);

  Engine& engine_;
  Transport& transport_;
  const table::Owner owner_;
  bool counts_as_work_ = true;  // for OpenSessions; a stream counts each message instead
};

}  // namespace gpuagg::engine
