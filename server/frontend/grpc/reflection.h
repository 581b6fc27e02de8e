#pragma once

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace gpuagg::engine {

// Bounds the streams of gRPC's reflection service. They need no token, and each holds a thread.
void LimitReflection(grpc::ServerBuilder& builder);

}  // namespace gpuagg::engine
