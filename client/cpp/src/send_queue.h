#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/cpp/src/answer.h"
#include "client/cpp/src/packed_calls.h"
#include "client/cpp/src/transport.h"
#include "gpuagg/client.h"

namespace gpuagg::internal {

// An entry of a RequestBundle: one request, from when it is submitted until it is answered.
struct PendingRequest {
  enum class State : uint8_t { kSent, kAwaitingRetry, kAnswered };

  // Set for an ordinary request, which is already encoded in its bundle's message.
  Callback callback;
  size_t call_count = 0;
  size_t encoded_start = 0;
  size_t encoded_end = 0;
  // Set instead for the calls of a statement, which are encoded when they are sent.
  std::shared_ptr<Prepared> prepared;
  std::unique_ptr<PackedCalls> packed;

  State state = State::kSent;
  bool is_cancelled = false;
  int failures = 0;
  // The bytes that it counts against `max_pending_bytes`.
  size_t bytes = 0;
  // The parts received so far, if the reply has several.
  std::shared_ptr<Answer> parts;
};

// The requests of one AggregateManyRequest. A request's id is the bundle's sequence number and the
// index of the request's entry.
struct RequestBundle {
  static constexpr int kEntryBits = 16;

  uint64_t IdOf(size_t entry) const { return sequence << kEntryBits | entry; }
  static uint64_t SequenceOf(uint64_t id) { return id >> kEntryBits; }
  static size_t EntryOf(uint64_t id) { return id & ((uint64_t{1} << kEntryBits) - 1); }

  uint64_t sequence = 0;
  // The encoded requests. They are kept until all are answered, in case some must be sent again.
  std::shared_ptr<std::string> message;
  std::vector<PendingRequest> entries;
  size_t bytes = 0;
  size_t unanswered = 0;
};

// Holds the requests of every thread until a stream is free to send them. There is no timer: a lone
// request leaves at once, and bundles grow with the load. Thread-safe.
class SendQueue {
 public:
  // The bytes and buffers that a stream has finished with. They are returned together, so that the
  // lock is taken once.
  struct Returns {
    size_t bytes = 0;
    std::vector<PendingRequest> packed_entries;
    std::vector<std::unique_ptr<RequestBundle>> bundles;
  };

  explicit SendQueue(const ClientOptions& options);

  // Marks this thread as one that runs callbacks. It frees the room that others wait for, so it
  // must never wait for room itself.
  static void EnterStreamThread();
  static bool OnStreamThread();

  // Returns the request's id, or 0 if it has already failed.
  uint64_t Submit(const Request& request, Callback&& callback);
  void Submit(const std::shared_ptr<Prepared>& prepared, const Call& call, Callback&& callback);
  // Queues calls again, without waiting for room.
  void Resubmit(const std::shared_ptr<Prepared>& prepared, std::unique_ptr<PackedCalls> packed);
  // Sends a cancellation after the request, on the same stream.
  void Cancel(uint64_t id);

  // Gives a stream its next message: it returns a bundle, or else fills `cancellations`. The stream
  // calls Written() once it has sent that. If there is nothing to send, `stream` is woken later,
  // and calls Woken() before it calls Take() again. REQUIRES: `cancellations` is empty.
  std::unique_ptr<RequestBundle> Take(BidiRpc& stream, std::vector<uint64_t>& cancellations);
  void Woken();
  void Written();
  // Frees room in the queue and keeps the buffers for reuse. Leaves `returns` empty.
  void Return(Returns& returns);

  void WaitUntilEmpty();

  // From now on streams get nothing, and whatever is submitted is cancelled.
  void Close();
  // Fails the requests that no stream has taken. REQUIRES: Close() was called, and the streams are
  // destroyed.
  void CancelUnsent();

 private:
  bool WaitForRoom(std::unique_lock<std::mutex>& lock);
  RequestBundle& BundleWithRoom(size_t bytes);
  std::unique_ptr<PackedCalls> EmptyPackedCalls(const std::shared_ptr<Prepared>& prepared);
  void Charge(RequestBundle& bundle, PendingRequest& entry, size_t bytes);
  bool HasBundleToTake() const;
  void WakeStreamIfNeeded();
  void Wake(const std::deque<BidiRpc*>::iterator& idle_stream);
  void TakeCancellations(const BidiRpc& stream, std::vector<uint64_t>& taken);
  void SubmitAlone(const Prepared& prepared, const Call& call, Callback&& callback);

  const size_t max_pending_bytes_;
  const size_t max_message_bytes_;
  const size_t max_bundle_bytes_;

  std::mutex mutex_;  // guards all below
  std::condition_variable returned_;
  bool closed_ = false;
  size_t pending_bytes_ = 0;
  uint64_t last_sequence_ = 0;
  std::deque<std::unique_ptr<RequestBundle>> bundles_;  // the last is still being filled
  // By sequence number, every bundle with a request unanswered, and its stream once it has one.
  absl::flat_hash_map<uint64_t, BidiRpc*> stream_of_bundle_;
  std::vector<uint64_t> cancellations_;  // ids not yet sent
  std::deque<BidiRpc*> idle_streams_;
  int waking_streams_ = 0;
  int writing_streams_ = 0;
  std::vector<std::unique_ptr<RequestBundle>> spare_bundles_;
  std::vector<PendingRequest> spare_packed_entries_;  // of all statements, the oldest first
};

absl::Status ClientClosed();

// Runs and then destroys the entry's callbacks.
void Complete(PendingRequest& entry, const absl::StatusOr<Result>& result);

}  // namespace gpuagg::internal
