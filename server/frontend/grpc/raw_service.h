#pragma once

#include <grpcpp/support/byte_buffer.h>

namespace gpuagg::v1 {

// The message type of raw_service.proto. gRPC passes a ByteBuffer through without parsing it.
using RawMessage = grpc::ByteBuffer;

}  // namespace gpuagg::v1
