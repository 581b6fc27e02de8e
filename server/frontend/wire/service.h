#pragma once

#include <cstdint>

#include "gpuagg/v1/aggregator.pb.h"
#include "server/engine/session.h"
#include "server/frontend/access.h"
#include "server/frontend/wire/wire_transport.h"

// server/frontend connects clients to the engine's sessions.
//
//   wire      the messages of gpuagg.v1.Aggregator, over any transport. A *WireTransport* decodes
//             requests, *ReplyParts* encodes answers, and Serve() calls a method's session.
//   grpc      the gRPC server, which gives each *RPC* a WireTransport and a session
//   metrics   Prometheus's page
//
// The files beside those folders check credentials (access.h) and addresses (address.h).

namespace gpuagg::engine {

inline constexpr char kServiceName[] = "gpuagg.v1.Aggregator";

// In the order of Counters::kMethods.
enum class Method : uint8_t {
  kAggregate,
  kAggregateMany,
  kAggregateScan,
  kPutTable,
  kDropTable,
  kListTables,
  kDescribe,
  kGetStatus,
};

// Reads the method's messages from the session's transport, and writes its replies there. `access`
// is what the client's token allows.
absl::Status Serve(Method method, Access access, Session& session, WireTransport& transport);

// The reply of GetStatus. Fails only if it `measures_devices`, and a device cannot be measured.
absl::StatusOr<v1::GetStatusReply> StatusReplyOf(Engine& engine, bool measures_devices);

}  // namespace gpuagg::engine
