#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/src/waiter.h"
#include "gpuagg/client.h"

// gRPC, carrying messages that are already encoded. No other part of the client includes it.
namespace gpuagg::internal {

// Makes unary RPCs, over one connection that all callers share. Thread-safe.
class UnaryChannel {
 public:
  explicit UnaryChannel(const ClientOptions& options);
  ~UnaryChannel();

  // If the connection of an earlier call has broken, it sends the request again on a new one.
  // REQUIRES: the method is safe to repeat, or this is the channel's first call.
  absl::StatusOr<std::string> Call(const char* method, const std::string& request);

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

// A series of bidirectional streaming RPCs, each on a new connection. One thread starts operations
// and collects their events: at most one read and one write (or close) at a time.
class BidiRpc {
 public:
  enum class Operation : uint8_t { kWake, kStop, kWrite, kRead, kFinish, kTimeout };
  struct Event {
    Operation operation;
    // If false the RPC is over in that direction, and `StartFinish` tells why.
    bool ok;
  };

  BidiRpc(const ClientOptions& options, const char* method);
  // Cancels an RPC that is still open. REQUIRES: no read, write or finish is under way.
  ~BidiRpc();

  // Opens an RPC if there is none. gRPC may hold the message past the end of the write.
  void StartWrite(std::shared_ptr<const std::string> message);
  // Like the overload above, but takes the bytes of `message`, and leaves it an empty buffer.
  void StartWrite(std::string& message);
  // Ends this side's messages; its event is kWrite.
  void StartClose();
  void StartRead();
  void StartFinish();
  // Makes the operations under way fail soon.
  void Cancel();
  // Causes a kWake event. From any thread, but not again until that event has been collected.
  void Wake();
  // Causes a kStop event. From any thread, once.
  void Stop();

  // Waits for the next event. Gives kTimeout if there is none by the deadline.
  Event Next(std::optional<Clock::time_point> deadline);
  // Like Next(), on the thread of the library's caller. Cancels the RPC if that caller interrupts.
  Event Await();

  // The message of the last kRead event. It is valid until the next one.
  std::string_view message() const;
  // The RPC's status. REQUIRES: a kFinish event has been collected.
  const absl::Status& status() const;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace gpuagg::internal
