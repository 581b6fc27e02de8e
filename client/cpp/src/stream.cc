#include "client/cpp/src/stream.h"

#include <utility>

#include "client/cpp/src/reuse.h"

namespace gpuagg::internal {
namespace {

// Errors that one call's data can bring on a whole request: text that is not UTF-8, a numeric past
// its precision, a result past the limit.
bool MayBeOneCallsFault(const absl::Status& error) {
  return absl::IsInvalidArgument(error) || absl::IsOutOfRange(error) ||
         absl::IsResourceExhausted(error) || absl::IsUnimplemented(error);
}

}  // namespace

Stream::Stream(const ClientOptions& options, Outbox& outbox)
    : outbox_(outbox),
      duplex_(options, "/gpuagg.v1.Aggregator/AggregateMany"),
      thread_([this] { Run(); }) {}

Stream::~Stream() {
  duplex_.Stop();
  thread_.join();
}

void Stream::Run() {
  Outbox::EnterStreamThread();
  while (!stopping_ || state_ != State::kUnconnected) {
    SendIfFree();
    Handle(duplex_.Next());
    if (state_ == State::kEnding && !writing_ && !reading_) {
      state_ = State::kFinishing;
      duplex_.StartFinish();
    }
  }
}

void Stream::SendIfFree() {
  if (writing_ || awaiting_wake_ || state_ > State::kOpen) return;
  std::unique_ptr<Parcel> parcel = outbox_.Take(duplex_, message_);
  if (parcel != nullptr) {
    for (size_t i = 0; i < parcel->entries.size(); ++i) {
      if (Pack* pack = parcel->entries[i].pack.get()) pack->Encode(parcel->IdOf(i), message_);
    }
    parcel->unanswered = parcel->entries.size();
    const uint64_t sequence = parcel->sequence;
    in_flight_.emplace(sequence, std::move(parcel));
  } else if (message_.empty()) {
    awaiting_wake_ = true;
    return;
  }
  writing_ = true;
  duplex_.StartWrite(message_);
  if (state_ == State::kUnconnected) {
    state_ = State::kOpen;
    reading_ = true;
    duplex_.StartRead();
  }
}

void Stream::Handle(Duplex::Event event) {
  switch (event.operation) {
    case Duplex::Operation::kWake:
      awaiting_wake_ = false;
      outbox_.Woken();
      break;
    case Duplex::Operation::kStop:
      stopping_ = true;
      Abort(ClientClosed());
      break;
    case Duplex::Operation::kWrite:
      writing_ = false;
      outbox_.Written();
      if (!event.ok) state_ = State::kEnding;
      break;
    case Duplex::Operation::kRead:
      if (!event.ok) {
        reading_ = false;
        state_ = State::kEnding;
        break;
      }
      duplex_.StartRead();
      if (!SplitReplies(duplex_.message(), replies_)) Abort(MalformedReply());
      for (const StreamedReply& reply : replies_) {
        if (!Deliver(reply)) Abort(MalformedReply());
      }
      outbox_.Return(returns_);
      break;
    case Duplex::Operation::kFinish:
      state_ = State::kUnconnected;
      abort_cause_.Update(duplex_.status());
      abort_cause_.Update(absl::UnavailableError("the server ended the stream"));
      FailInFlight(std::exchange(abort_cause_, absl::OkStatus()));
      break;
  }
}

void Stream::Abort(absl::Status cause) {
  abort_cause_.Update(std::move(cause));
  duplex_.Cancel();
}

bool Stream::Deliver(const StreamedReply& reply) {
  const auto found = in_flight_.find(Parcel::SequenceOf(reply.id));
  if (found == in_flight_.end()) return false;
  Parcel& parcel = *found->second;
  const size_t index = Parcel::EntryOf(reply.id);
  if (index >= parcel.entries.size() || parcel.entries[index].answered) return false;
  Entry& entry = parcel.entries[index];

  if (entry.parts != nullptr) {
    answer_ = std::move(entry.parts);
  } else {
    MakeExclusive(answer_);
    answer_->Clear();
  }
  const absl::StatusOr<bool> more = DecodePart(reply.bytes, *answer_);
  if (!more.ok()) {
    Settle(entry, more.status());
  } else if (*more) {
    entry.parts = std::move(answer_);
    return true;
  } else {
    const size_t calls = entry.pack != nullptr ? entry.pack->call_count() : entry.call_count;
    Settle(entry, ResultAccess::Make(answer_, calls));
  }
  DropAnswerIfWasteful();

  if (--parcel.unanswered == 0) {
    returns_.parcels.push_back(std::move(found->second));
    in_flight_.erase(found);
  }
  return true;
}

// The memory of a large result is kept while large ones follow, since faulting in new pages would
// take them longer than the network does.
void Stream::DropAnswerIfWasteful() {
  constexpr size_t kMaxSmallRows = size_t{1} << 16;
  constexpr size_t kMaxKeptBytes = size_t{64} << 20;
  const bool was_large = std::exchange(last_was_large_, answer_->item_count() > kMaxSmallRows);
  if (last_was_large_ ? answer_->bytes() > kMaxKeptBytes : was_large) answer_ = nullptr;
}

void Stream::Settle(Entry& entry, const absl::StatusOr<Result>& result) {
  entry.answered = true;
  returns_.bytes += entry.bytes;
  if (entry.pack != nullptr && entry.pack->call_count() > 1 && state_ != State::kUnconnected &&
      MayBeOneCallsFault(result.status())) {
    // Halving finds the call at fault, and gets the others their answers.
    std::unique_ptr<Pack> rest = entry.pack->Split();
    outbox_.Resubmit(entry.prepared, std::move(entry.pack));
    outbox_.Resubmit(entry.prepared, std::move(rest));
    return;
  }
  Complete(entry, result);
  if (entry.pack != nullptr) {
    returns_.packs.push_back(
        {.prepared = std::move(entry.prepared), .pack = std::move(entry.pack)});
  }
}

void Stream::FailInFlight(const absl::Status& error) {
  for (auto& [sequence, parcel] : in_flight_) {
    for (Entry& entry : parcel->entries) {
      if (!entry.answered) Settle(entry, error);
    }
    returns_.parcels.push_back(std::move(parcel));
  }
  in_flight_.clear();
  outbox_.Return(returns_);
}

}  // namespace gpuagg::internal
