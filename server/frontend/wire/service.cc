#include "server/frontend/wire/service.h"

#include <optional>
#include <utility>

#include "server/base/counters.h"
#include "server/base/status.h"
#include "server/frontend/wire/many_stream.h"
#include "server/frontend/wire/parse_message.h"
#include "server/frontend/wire/scan_stream.h"
#include "server/frontend/wire/status_methods.h"
#include "server/frontend/wire/table_methods.h"

namespace gpuagg::engine {
namespace {

// To gRPC's own typed stream, a message that does not parse looks like the stream's end, and a scan
// would answer for part of its rows.
template <typename Request>
class ParsingStream final : public Stream<Request> {
 public:
  ParsingStream(Stream<std::string>& raw, const Engine& engine) : raw_(raw), engine_(engine) {}

  absl::StatusOr<std::optional<size_t>> Read(Request& request) override {
    ASSIGN_OR_RETURN(const std::optional<size_t> size, raw_.Read(bytes_));
    if (size) RETURN_IF_ERROR(ParseMessage(bytes_, engine_.limits, request));
    if (!engine_.MayKeepBuffer(bytes_.capacity())) std::string().swap(bytes_);
    return size;
  }
  bool Write(std::string reply) override { return raw_.Write(std::move(reply)); }
  absl::Status Interruption() const override { return raw_.Interruption(); }
  table::Owner owner() const override { return raw_.owner(); }

 private:
  Stream<std::string>& raw_;
  const Engine& engine_;
  std::string bytes_;
};

}  // namespace

Service::Service(Engine& engine, Tokens tokens)
    : engine_(engine),
      tokens_(std::move(tokens)),
      unary_(engine),
      methods_{
          {"Aggregate", Access::kRead, Unary(std::bind_front(&Service::Aggregate, this))},
          {"AggregateMany", Access::kRead, Streaming(std::bind_front(ServeMany, std::ref(engine))),
           /*may_idle=*/true},
          {"AggregateScan", Access::kRead, Parsing(ServeScan)},
          {"PutTable", Access::kWrite, Parsing(ServePut)},
          {"DropTable", Access::kWrite, Parsing(&Service::DropTable)},
          {"ListTables", Access::kRead, Parsing(&Service::ListTables)},
          {"Describe", Access::kRead, Parsing(&Service::Describe)},
          {"GetStatus", Access::kRead, Parsing(&Service::GetStatus)},
      } {}

absl::Status Service::Aggregate(const Caller& caller, absl::string_view request,
                                std::string& reply) {
  Counters::OfThisThread().received_bytes.Add(request.size());
  RETURN_IF_ERROR(unary_.Aggregate(request, caller.interruption, reply, caller.owner));
  Counters::OfThisThread().sent_bytes.Add(reply.size());
  return absl::OkStatus();
}

absl::Status Service::DropTable(const Caller& caller, const v1::DropTableRequest& request,
                                v1::DropTableReply& /*reply*/) {
  return engine_.tables.Drop(request.table(), caller.owner);
}

absl::Status Service::ListTables(const Caller& caller, const v1::ListTablesRequest& request,
                                 v1::ListTablesReply& reply) {
  engine::ListTables(engine_, caller.owner, request, reply);
  return absl::OkStatus();
}

absl::Status Service::Describe(const Caller& caller, const v1::DescribeRequest& request,
                               v1::DescribeReply& reply) {
  return unary_.Describe(request, reply, caller.owner, caller.interruption);
}

absl::Status Service::GetStatus(const Caller& caller, const v1::GetStatusRequest& request,
                                v1::GetStatusReply& reply) {
  // Measuring takes the devices' time and memory from everyone else.
  if (request.measure_devices()) RETURN_IF_ERROR(Authorize(caller, Access::kWrite));
  return engine::GetStatus(engine_, request, reply);
}

template <typename Request, typename Reply>
Service::Unary Service::Parsing(absl::Status (Service::*serve)(const Caller&, const Request&,
                                                               Reply&)) {
  return [this, serve](const Caller& caller, absl::string_view bytes, std::string& reply_bytes) {
    Request request;
    Reply reply;
    RETURN_IF_ERROR(ParseMessage(bytes, engine_.limits, request));
    RETURN_IF_ERROR((this->*serve)(caller, request, reply));
    reply_bytes = reply.SerializeAsString();
    return absl::OkStatus();
  };
}

template <typename Request>
Service::Streaming Service::Parsing(absl::Status (*serve)(Engine&, Stream<Request>&)) {
  return [this, serve](Stream<std::string>& raw) {
    ParsingStream<Request> stream(raw, engine_);
    return serve(engine_, stream);
  };
}

}  // namespace gpuagg::engine
