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
#include "client/cpp/src/pack.h"
#include "client/cpp/src/transport.h"
#include "gpuagg/client.h"

namespace gpuagg::internal {

// One request, from when it is submitted until it is answered.
struct Entry {
  enum class State : uint8_t { kSent, kAwaitingRetry, kAnswered };

  // Either an ordinary request, already encoded in its parcel's message...
  Callback callback;
  size_t call_count = 0;
  size_t encoded_start = 0;
  size_t encoded_end = 0;
  // ...or calls of a statement, to be encoded when they leave.
  std::shared_ptr<Prepared> prepared;
  std::unique_ptr<Pack> pack;

  State state = State::kSent;
  bool is_cancelled = false;
  int failures = 0;
  // What it counts for against `max_pending_bytes`.
  size_t bytes = 0;
  // The parts so far, of a reply that has several.
  std::shared_ptr<Answer> parts;
};

// The requests of one AggregateManyRequest. A request's id tells its parcel and its entry.
struct Parcel {
  static constexpr int kEntryBits = 16;

  uint64_t IdOf(size_t entry) const { return sequence << kEntryBits | entry; }
  static uint64_t SequenceOf(uint64_t id) { return id >> kEntryBits; }
  static size_t EntryOf(uint64_t id) { return id & ((uint64_t{1} << kEntryBits) - 1); }

  uint64_t sequence = 0;
  // Kept until all are answered, in case some must be sent again.
  std::shared_ptr<std::string> message;
  std::vector<Entry> entries;
  size_t bytes = 0;
  size_t unanswered = 0;
};

// Where calls from every thread gather until a stream is free to take them. There is no timer: a
// lone call leaves at once, and parcels grow with the load. Thread-safe.
class Outbox {
 public:
  // What a stream has finished with, returned together so as to take the lock once.
  struct Returns {
    size_t bytes = 0;
    std::vector<Entry> packs;
    std::vector<std::unique_ptr<Parcel>> parcels;
  };

  explicit Outbox(const ClientOptions& options);

  // Marks this thread as one that runs callbacks. It frees the room that others wait for, so it
  // must never wait for room itself.
  static void EnterStreamThread();
  static bool OnStreamThread();

  // Returns the request's id, or 0 if it has already failed.
  uint64_t Submit(const Request& request, Callback&& callback);
  void Submit(const std::shared_ptr<Prepared>& prepared, const Call& call, Callback&& callback);
  // Queues calls again, without waiting for room.
  void Resubmit(const std::shared_ptr<Prepared>& prepared, std::unique_ptr<Pack> pack);
  // The cancellation follows the request, on whichever stream carries that.
  void Cancel(uint64_t id);

  // Returns a parcel, or else fills the empty `cancellations`; `Written` must follow. With neither,
  // it wakes `stream` later, and `Woken` must come before that asks again.
  std::unique_ptr<Parcel> Take(Duplex& stream, std::vector<uint64_t>& cancellations);
  void Woken();
  void Written();
  // Empties `returns`.
  void Return(Returns& returns);

  void WaitUntilEmpty();

  // From now on streams get nothing, and whatever is submitted is cancelled.
  void Close();
  // For when it is closed and its streams are gone.
  void CancelUnsent();

 private:
  bool WaitForRoom(std::unique_lock<std::mutex>& lock);
  Parcel& ParcelWithRoom(size_t bytes);
  std::unique_ptr<Pack> EmptyPack(const std::shared_ptr<Prepared>& prepared);
  void Charge(Parcel& parcel, Entry& entry, size_t bytes);
  bool HasParcelToTake() const;
  void WakeStreamIfNeeded();
  void Wake(const std::deque<Duplex*>::iterator& idle_stream);
  void TakeCancellations(const Duplex& stream, std::vector<uint64_t>& taken);
  void SubmitAlone(const Prepared& prepared, const Call& call, Callback&& callback);

  const size_t max_pending_bytes_;
  const size_t max_message_bytes_;
  const size_t max_parcel_bytes_;

  std::mutex mutex_;  // guards all below
  std::condition_variable returned_;
  bool closed_ = false;
  size_t pending_bytes_ = 0;
  uint64_t last_sequence_ = 0;
  std::deque<std::unique_ptr<Parcel>> parcels_;  // the last is still being filled
  // By sequence number, every parcel with a request unanswered, and its stream once it has one.
  absl::flat_hash_map<uint64_t, Duplex*> carriers_;
  std::vector<uint64_t> cancellations_;  // ids not yet sent
  std::deque<Duplex*> idle_streams_;
  int waking_streams_ = 0;
  int writing_streams_ = 0;
  std::vector<std::unique_ptr<Parcel>> spare_parcels_;
  std::vector<Entry> spare_packs_;  // of all statements, the oldest first
};

absl::Status ClientClosed();

// Runs and then destroys the entry's callbacks.
void Complete(Entry& entry, const absl::StatusOr<Result>& result);

}  // namespace gpuagg::internal
