#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/engine/engine.h"
#include "server/frontend/access.h"
#include "server/frontend/wire/stream.h"
#include "server/frontend/wire/unary.h"

namespace gpuagg::engine {

// The methods of gpuagg.v1.Aggregator, and who may call them, without gRPC's headers. They take and
// give serialized messages, so that nothing is parsed for a caller that is refused. Thread-safe.
class Service {
 public:
  static constexpr char kName[] = "gpuagg.v1.Aggregator";

  // The other end of one RPC.
  struct Caller {
    absl::string_view authorization;  // the header, if any
    std::function<absl::Status()> interruption;
    table::Owner owner;
  };

  using Unary =
      std::function<absl::Status(const Caller&, absl::string_view request, std::string& reply)>;
  using Streaming = std::function<absl::Status(Stream<std::string>&)>;

  struct Method {
    const char* name;
    Access access;
    std::variant<Unary, Streaming> serve;
    // If so, it enters the gate for each message, and not for the whole RPC.
    bool may_idle = false;
  };

  Service(Engine& engine, Tokens tokens);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  const std::vector<Method>& methods() const { return methods_; }

  // Must pass, with the method's access, before the method is served.
  absl::Status Authorize(const Caller& caller, Access needed) const {
    return tokens_.Check(caller.authorization, needed);
  }

 private:
  absl::Status Aggregate(const Caller& caller, absl::string_view request, std::string& reply);
  absl::Status DropTable(const Caller& caller, const v1::DropTableRequest& request,
                         v1::DropTableReply& reply);
  absl::Status ListTables(const Caller& caller, const v1::ListTablesRequest& request,
                          v1::ListTablesReply& reply);
  absl::Status Describe(const Caller& caller, const v1::DescribeRequest& request,
                        v1::DescribeReply& reply);
  absl::Status GetStatus(const Caller& caller, const v1::GetStatusRequest& request,
                         v1::GetStatusReply& reply);

  // These serve bytes with a function that takes generated messages.
  template <typename Request, typename Reply>
  Unary Parsing(absl::Status (Service::*serve)(const Caller&, const Request&, Reply&));
  template <typename Request>
  Streaming Parsing(absl::Status (*serve)(Engine&, Stream<Request>&));

  Engine& engine_;
  const Tokens tokens_;
  UnaryMethods unary_;
  const std::vector<Method> methods_;
};

}  // namespace gpuagg::engine
