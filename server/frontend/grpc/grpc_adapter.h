#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_builder.h>

#include <memory>

#include "server/engine/engine.h"
#include "server/frontend/access.h"

namespace gpuagg::engine {

// The Aggregator service. Each RPC has a session, and runs on one of gRPC's threads. Call this
// before the process builds any gRPC server. The engine must outlive the service.
std::unique_ptr<grpc::Service> NewAggregatorService(Engine& engine, Tokens tokens);

// Bounds the streams of gRPC's reflection service. They need no token, and each holds a thread.
void LimitReflection(grpc::ServerBuilder& builder);

}  // namespace gpuagg::engine
