#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/owner.h"

namespace gpuagg::engine {

// A two-way RPC, without gRPC's headers. One thread may read while another writes.
// A Request is a generated message, or a string for its bytes.
template <typename Request>
class Stream {
 public:
  virtual ~Stream() = default;

  // Blocks until Read() would not.
  virtual void AwaitMessage() {}
  // Returns the message's size on the wire, or nullopt once the client has sent its last.
  virtual absl::StatusOr<std::optional<size_t>> Read(Request& request) = 0;
  // Returns false if the client has gone.
  virtual bool Write(std::string serialized_reply) = 0;
  // An error once the RPC is cancelled or past its deadline. Any thread may ask.
  virtual absl::Status Interruption() const = 0;
  // While idle, the RPC may be ended to make room for another. It starts as not idle, and then
  // counts as stalled while Read() waits.
  virtual void SetIdle(bool /*is_idle*/) {}
  // Whom the client acts for.
  virtual table::Owner owner() const { return {}; }
};

}  // namespace gpuagg::engine
