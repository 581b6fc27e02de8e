#pragma once

#include <string>

#include "server/base/limits.h"
#include "server/engine/transport.h"

namespace gpuagg::engine {

// A transport whose messages are those of proto/gpuagg/v1. It decodes them in place: generated
// classes would copy each column, and scatter a small request over dozens of allocations.
class WireTransport : public Transport {
 public:
  explicit WireTransport(const Limits& limits) : limits_(limits) {}

  absl::Status Decode(absl::string_view bytes, Request& request) const final;
  absl::Status Decode(absl::string_view bytes, ManyMessage& message) const final;
  absl::Status Decode(absl::string_view bytes, ScanMessage& message) const final;
  absl::Status Decode(absl::string_view bytes, PutMessage& message) const final;
  // REQUIRES: `request` is new.
  absl::Status DecodeDescribe(absl::string_view bytes, Request& request, bool& is_resident) const;

  // Sends a serialized reply, and returns false if the client has gone. One thread may write while
  // another reads. If `is_last`, nothing but success may follow, and it need not wait.
  virtual bool Write(std::string reply, bool is_last) = 0;

 protected:
  const Limits& limits_;
};

}  // namespace gpuagg::engine
