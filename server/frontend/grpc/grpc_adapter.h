#pragma once

#include <grpcpp/impl/service_type.h>

#include <deque>
#include <string>

#include "absl/status/status.h"
#include "server/engine/gate.h"
#include "server/frontend/grpc/open_calls.h"
#include "server/frontend/wire/service.h"

namespace gpuagg::engine {

// Hands gRPC's calls to a Service as bytes, and turns its answers into gRPC's. Each call runs on a
// thread of its own. The generated service will not do: it parses and serializes every message.
class GrpcAdapter final : public grpc::Service {
 public:
  // All three must outlive it.
  GrpcAdapter(const engine::Service& service, Gate& gate, OpenCalls& calls);

 private:
  using Method = engine::Service::Method;
  using Caller = engine::Service::Caller;

  void Add(const Method& method, const engine::Service::Unary& serve);
  void Add(const Method& method, const engine::Service::Streaming& serve);
  void Register(const Method& method, grpc::internal::RpcMethod::RpcType kind,
                grpc::internal::MethodHandler* owned);
  absl::Status Admit(const Method& method, const Caller& caller) const;

  const engine::Service& service_;
  Gate& gate_;
  OpenCalls& calls_;
  std::deque<std::string> paths_;  // gRPC keeps pointers to them
};

}  // namespace gpuagg::engine
