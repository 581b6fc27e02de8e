#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/cpp/src/answer.h"
#include "client/cpp/src/decode.h"
#include "client/cpp/src/retrier.h"
#include "client/cpp/src/send_queue.h"
#include "client/cpp/src/transport.h"

namespace gpuagg::internal {

// A thread that sends bundles from the queue over an AggregateMany RPC and runs their callbacks.
// It completes every request that it takes, sending it again under the same id while the retrier
// allows. When the RPC ends, the next message opens another.
class RequestStream {
 public:
  RequestStream(const ClientOptions& options, SendQueue& queue, Retrier& retrier);
  // Cancels the calls in flight. REQUIRES: the queue is closed.
  ~RequestStream();

 private:
  enum class State : uint8_t { kUnconnected, kOpen, kEnding, kFinishing };

  void Run();
  bool IsFree() const { return !writing_ && state_ <= State::kOpen && !stopping_; }
  void SendIfFree();
  void SendFromQueue();
  void SendAgain(RequestBundle& bundle);
  void NoteWrite();
  PendingRequest* Find(uint64_t id);
  void Handle(BidiRpc::Event event);
  void Abort(absl::Status cause);
  // Passes a reply to its request. Returns false if no such request is in flight.
  bool Deliver(const StreamedReply& reply);
  void DropAnswerIfWasteful();
  void Fail(RequestBundle& bundle, PendingRequest& entry, const absl::Status& error);
  void Finish(RequestBundle& bundle, PendingRequest& entry, const absl::StatusOr<Result>& result);
  void FailInFlight(const absl::Status& error);

  SendQueue& queue_;
  Retrier& retrier_;
  BidiRpc rpc_;

  State state_ = State::kUnconnected;
  bool writing_ = false;
  bool writing_for_queue_ = false;
  bool reading_ = false;
  bool awaiting_wake_ = false;
  bool stopping_ = false;
  absl::Status abort_cause_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<RequestBundle>> in_flight_;
  // The bundles that have requests to send again. All are sent at `retry_time_`.
  std::set<uint64_t> to_retry_;
  Clock::time_point retry_time_;

  // Scratch space, whose memory is reused.
  std::string message_;
  std::vector<uint64_t> cancellations_;
  std::vector<StreamedReply> replies_;
  std::shared_ptr<Answer> answer_;
  bool last_was_large_ = false;
  SendQueue::Returns returns_;

  std::thread thread_;
};

}  // namespace gpuagg::internal
