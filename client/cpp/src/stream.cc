#include "client/cpp/src/stream.h"

#include <utility>

#include "client/cpp/src/encode.h"
#include "client/cpp/src/reuse.h"

namespace gpuagg::internal {
namespace {

// Errors that one call's data can bring on a whole request: text that is not UTF-8, a numeric past
// its precision, a result past the limit.
bool MayBeOneCallsFault(const absl::Status& error) {
  if (IsRetryable(error)) return false;
  return absl::IsInvalidArgument(error) || absl::IsOutOfRange(error) ||
         absl::IsResourceExhausted(error) || absl::IsUnimplemented(error);
}

}  // namespace

Stream::Stream(const ClientOptions& options, Outbox& outbox, Retrier& retrier)
    : outbox_(outbox),
      retrier_(retrier),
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
    const bool awaits_retry = IsFree() && !to_retry_.empty();
    Handle(duplex_.Next(awaits_retry ? std::optional(retry_time_) : std::nullopt));
    if (state_ == State::kEnding && !writing_ && !reading_) {
      state_ = State::kFinishing;
      duplex_.StartFinish();
    }
  }
  FailInFlight(ClientClosed());
}

void Stream::SendIfFree() {
  if (!IsFree()) return;
  if (!to_retry_.empty() && Clock::now() >= retry_time_) {
    return SendAgain(*in_flight_.at(to_retry_.extract(to_retry_.begin()).value()));
  }
  const bool is_backing_off = !to_retry_.empty() && state_ == State::kUnconnected;
  if (!awaiting_wake_ && !is_backing_off) SendFromOutbox();
}

void Stream::SendFromOutbox() {
  cancellations_.clear();
  std::unique_ptr<Parcel> parcel = outbox_.Take(duplex_, cancellations_);
  if (parcel == nullptr && cancellations_.empty()) {
    awaiting_wake_ = true;
    return;
  }
  for (const uint64_t id : cancellations_) {
    if (Entry* entry = Find(id)) entry->is_cancelled = true;
    EncodeCancellation(id, message_);
  }
  // Packs can be encoded again, so a parcel of them alone borrows this thread's warm buffer.
  const bool keeps_message = parcel != nullptr && !parcel->message->empty();
  std::string& message = keeps_message ? *parcel->message : message_;
  for (size_t i = 0; parcel != nullptr && i < parcel->entries.size(); ++i) {
    if (Pack* pack = parcel->entries[i].pack.get()) pack->Encode(parcel->IdOf(i), message);
  }
  keeps_message ? duplex_.StartWrite(parcel->message) : duplex_.StartWrite(message_);
  writing_for_outbox_ = true;
  NoteWrite();
  if (parcel == nullptr) return;
  parcel->unanswered = parcel->entries.size();
  const uint64_t sequence = parcel->sequence;
  in_flight_.emplace(sequence, std::move(parcel));
}

void Stream::SendAgain(Parcel& parcel) {
  for (size_t i = 0; i < parcel.entries.size(); ++i) {
    Entry& entry = parcel.entries[i];
    if (entry.state != Entry::State::kAwaitingRetry) continue;
    entry.state = Entry::State::kSent;
    if (entry.pack != nullptr) entry.pack->Encode(parcel.IdOf(i), message_);
    message_.append(*parcel.message, entry.encoded_start, entry.encoded_end - entry.encoded_start);
  }
  duplex_.StartWrite(message_);
  NoteWrite();
}

void Stream::NoteWrite() {
  writing_ = true;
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
      if (std::exchange(writing_for_outbox_, false)) outbox_.Written();
      if (!event.ok) state_ = State::kEnding;
      break;
    case Duplex::Operation::kRead:
      if (!event.ok) {
        reading_ = false;
        state_ = State::kEnding;
        break;
      }
      duplex_.StartRead();
      retrier_.NoteContact();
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
    case Duplex::Operation::kTimeout:
      break;
  }
}

void Stream::Abort(absl::Status cause) {
  abort_cause_.Update(std::move(cause));
  duplex_.Cancel();
}

Entry* Stream::Find(uint64_t id) {
  const auto found = in_flight_.find(Parcel::SequenceOf(id));
  if (found == in_flight_.end()) return nullptr;
  std::vector<Entry>& entries = found->second->entries;
  return Parcel::EntryOf(id) < entries.size() ? &entries[Parcel::EntryOf(id)] : nullptr;
}

bool Stream::Deliver(const StreamedReply& reply) {
  const auto found = in_flight_.find(Parcel::SequenceOf(reply.id));
  if (found == in_flight_.end()) return false;
  Parcel& parcel = *found->second;
  const size_t index = Parcel::EntryOf(reply.id);
  if (index >= parcel.entries.size()) return false;
  Entry& entry = parcel.entries[index];
  if (entry.state != Entry::State::kSent) return false;

  if (entry.parts != nullptr) {
    answer_ = std::move(entry.parts);
  } else {
    MakeExclusive(answer_);
    answer_->Clear();
  }
  const absl::StatusOr<bool> more = DecodePart(reply.bytes, *answer_);
  if (!more.ok()) {
    Fail(parcel, entry, more.status());
  } else if (*more) {
    entry.parts = std::move(answer_);
    return true;
  } else {
    const size_t calls = entry.pack != nullptr ? entry.pack->call_count() : entry.call_count;
    Settle(parcel, entry, ResultAccess::Make(answer_, calls));
  }
  DropAnswerIfWasteful();

  if (parcel.unanswered == 0) {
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

void Stream::Fail(Parcel& parcel, Entry& entry, const absl::Status& error) {
  entry.parts = nullptr;
  if (entry.is_cancelled && IsRetryable(error)) {
    return Settle(parcel, entry, absl::CancelledError("the request was cancelled"));
  }
  const std::optional<Clock::duration> pause = retrier_.PauseAfter(error, ++entry.failures);
  if (!pause) return Settle(parcel, entry, error);
  entry.state = Entry::State::kAwaitingRetry;
  if (to_retry_.empty()) retry_time_ = Clock::now() + *pause;
  to_retry_.insert(parcel.sequence);
}

void Stream::Settle(Parcel& parcel, Entry& entry, const absl::StatusOr<Result>& result) {
  entry.state = Entry::State::kAnswered;
  --parcel.unanswered;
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

// Those that were waiting for a retry have failed too, or each would wait out the outage in turn.
void Stream::FailInFlight(const absl::Status& error) {
  to_retry_.clear();
  for (auto parcel = in_flight_.begin(); parcel != in_flight_.end();) {
    for (Entry& entry : parcel->second->entries) {
      if (entry.state != Entry::State::kAnswered) Fail(*parcel->second, entry, error);
    }
    if (parcel->second->unanswered > 0) {
      ++parcel;
    } else {
      returns_.parcels.push_back(std::move(parcel->second));
      in_flight_.erase(parcel++);
    }
  }
  outbox_.Return(returns_);
}

}  // namespace gpuagg::internal
