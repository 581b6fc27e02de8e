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

// One request and one reply at a time for each caller, over a shared connection. Thread-safe.
class UnaryChannel {
 public:
  explicit UnaryChannel(const ClientOptions& options);
  ~UnaryChannel();

  // The method must be safe to repeat.
  absl::StatusOr<std::string> Call(const char* method, const std::string& request);

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

// A series of two-way RPCs, each on a new connection. One thread starts operations and collects
// their events: at most one read and one write (or close) at a time.
class Duplex {
 public:
  enum class Operation : uint8_t { kWake, kStop, kWrite, kRead, kFinish, kTimeout };
  struct Event {
    Operation operation;
    // If false the RPC is over in that direction, and `StartFinish` tells why.
    bool ok;
  };

  Duplex(const ClientOptions& options, const char* method);
  // Cancels an RPC that is still open. No read, write or finish may be under way.
  ~Duplex();

  // Opens an RPC if there is none. gRPC may hold the message past the end of the write.
  void StartWrite(std::shared_ptr<const std::string> message);
  // The same, but takes the message, and leaves an empty buffer to reuse.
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

  // Gives kTimeout if nothing has happened by then.
  Event Next(std::optional<Clock::time_point> deadline);
  // For a caller's own thread: cancels the RPC if the caller interrupts the wait.
  Event Await();

  // After a kRead event, and until the next one.
  std::string_view message() const;
  // After a kFinish event.
  const absl::Status& status() const;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace gpuagg::internal
