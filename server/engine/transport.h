#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/status.h"
#include "server/engine/request.h"
#include "server/exec/query.h"

// What a front end implements in order to use a Session (session.h).

namespace gpuagg::engine {

// Measures how long a session has been idle or stalled. Thread-safe.
class Stopwatch {
 public:
  void Start(Clock::duration delay = {}) {
    since_.store(Clock::now() + delay, std::memory_order_relaxed);
  }
  void Stop() { since_.store(Clock::time_point::max(), std::memory_order_relaxed); }
  // Negative while it is stopped.
  Clock::duration ElapsedAt(Clock::time_point now) const {
    return now - since_.load(std::memory_order_relaxed);
  }

 private:
  std::atomic<Clock::time_point> since_ = Clock::time_point::max();
};

// Brings one client's messages to its session. Only one thread reads at a time, and any thread may
// call the other methods.
class Transport {
 public:
  virtual ~Transport() = default;

  // Blocks until a message has arrived, or until none can.
  virtual void AwaitMessage() = 0;
  // Waits for the next message, and copies it. Returns false once the client has sent its last.
  absl::StatusOr<bool> Read(std::string& message) {
    reading.Start();
    AwaitMessage();
    reading.Stop();
    return CatchOutOfMemory([&] { return TakeMessage(message); });
  }

  // Like Read(), and decodes the bytes into `message`, which views them.
  template <typename Message>
  absl::StatusOr<bool> Read(std::string& bytes, Message& message) {
    ASSIGN_OR_RETURN(const bool has_message, Read(bytes));
    if (has_message) RETURN_IF_ERROR(Decode(bytes, message));
    return has_message;
  }

  // These overwrite their output. If a request fails to decode, its id should still be set.
  virtual absl::Status Decode(absl::string_view bytes, Request& request) const = 0;
  virtual absl::Status Decode(absl::string_view bytes, ManyMessage& message) const = 0;
  virtual absl::Status Decode(absl::string_view bytes, ScanMessage& message) const = 0;
  virtual absl::Status Decode(absl::string_view bytes, PutMessage& message) const = 0;

  // Returns an error once the client has cancelled, has gone, or has been aborted.
  virtual absl::Status Interruption() const = 0;
  // Gives the client this error, and fails the reads and writes that wait. It must not block.
  virtual void Abort(const absl::Status& status) = 0;

  // OpenSessions watches these. The front end runs `writing` while a reply waits for the client.
  Stopwatch writing;
  Stopwatch reading;  // while a message that the session needs has not come
  Stopwatch idling;   // while a stream has nothing unanswered

 private:
  // Like Read(). REQUIRES: AwaitMessage() has returned since the last message was taken.
  virtual absl::StatusOr<bool> TakeMessage(std::string& message) = 0;
};

// Receives a session's answers, from one thread at a time.
class ResultSink {
 public:
  virtual ~ResultSink() = default;

  // The answer is valid only during the call, and plan.result_schema names its columns. An error
  // becomes the request's own. It may block, which stops the session from starting more work.
  virtual absl::Status AddAnswer(uint64_t id, const Answer& answer, const Plan& plan,
                                 bool as_lists) = 0;
};

// The sink of a stream of many requests, where a request can fail while the others go on.
class StreamSink : public ResultSink {
 public:
  // Takes the first rows of a result that is streamed, or the next. AddAnswer() or AddError() ends
  // the result. The notes on AddAnswer() apply.
  virtual absl::Status AddRows(uint64_t id, const Answer& rows, const Plan& plan,
                               bool as_lists) = 0;
  virtual void AddError(uint64_t id, const absl::Status& error) = 0;
  // Sends what has been added, since the next answer may be long in coming.
  virtual void Flush() = 0;

  // While this is set, a sink that sends an answer in parts should call it between them. It may add
  // other answers and flush, so that they need not wait for a long one.
  std::function<void()> between_parts;
};

}  // namespace gpuagg::engine
