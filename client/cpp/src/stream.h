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
#include "client/cpp/src/outbox.h"
#include "client/cpp/src/retrier.h"
#include "client/cpp/src/transport.h"

namespace gpuagg::internal {

// A thread that carries parcels from the outbox over an AggregateMany RPC and runs their callbacks.
// It completes every entry that it takes, sending it again under the same id while the retrier
// allows. When the RPC ends, the next message opens another.
class Stream {
 public:
  Stream(const ClientOptions& options, Outbox& outbox, Retrier& retrier);
  // Cancels the calls in flight. The outbox must be closed first.
  ~Stream();

 private:
  enum class State : uint8_t { kUnconnected, kOpen, kEnding, kFinishing };

  void Run();
  bool IsFree() const { return !writing_ && state_ <= State::kOpen && !stopping_; }
  void SendIfFree();
  void SendFromOutbox();
  void SendAgain(Parcel& parcel);
  void NoteWrite();
  Entry* Find(uint64_t id);
  void Handle(Duplex::Event event);
  void Abort(absl::Status cause);
  // False if the reply is to no request in flight.
  bool Deliver(const StreamedReply& reply);
  void DropAnswerIfWasteful();
  void Fail(Parcel& parcel, Entry& entry, const absl::Status& error);
  void Settle(Parcel& parcel, Entry& entry, const absl::StatusOr<Result>& result);
  void FailInFlight(const absl::Status& error);

  Outbox& outbox_;
  Retrier& retrier_;
  Duplex duplex_;

  State state_ = State::kUnconnected;
  bool writing_ = false;
  bool writing_for_outbox_ = false;
  bool reading_ = false;
  bool awaiting_wake_ = false;
  bool stopping_ = false;
  absl::Status abort_cause_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Parcel>> in_flight_;
  // The parcels with entries that await a retry, all of which go at one time.
  std::set<uint64_t> to_retry_;
  Clock::time_point retry_time_;

  // Kept for their memory.
  std::string message_;
  std::vector<uint64_t> cancellations_;
  std::vector<StreamedReply> replies_;
  std::shared_ptr<Answer> answer_;
  bool last_was_large_ = false;
  Outbox::Returns returns_;

  std::thread thread_;
};

}  // namespace gpuagg::internal
