#include "client/cpp/src/request_stream.h"

#include <utility>

#include "client/cpp/src/encode.h"
#include "client/cpp/src/reuse.h"

namespace gpuagg::internal {
namespace {

// Whether one call's data could have failed the whole request with this error, as text that is not
// UTF-8 does, or a numeric past its precision, or a result past the limit.
bool MayBeOneCallsFault(const absl::Status& error) {
  if (IsRetryable(error)) return false;
  return absl::IsInvalidArgument(error) || absl::IsOutOfRange(error) ||
         absl::IsResourceExhausted(error) || absl::IsUnimplemented(error);
}

}  // namespace

RequestStream::RequestStream(const ClientOptions& options, SendQueue& queue, Retrier& retrier)
    : queue_(queue),
      retrier_(retrier),
      rpc_(options, "/gpuagg.v1.Aggregator/AggregateMany"),
      thread_([this] { Run(); }) {}

RequestStream::~RequestStream() {
  rpc_.Stop();
  thread_.join();
}

void RequestStream::Run() {
  SendQueue::EnterStreamThread();
  while (!stopping_ || state_ != State::kUnconnected) {
    SendIfFree();
    const bool awaits_retry = IsFree() && !to_retry_.empty();
    Handle(rpc_.Next(awaits_retry ? std::optional(retry_time_) : std::nullopt));
    if (state_ == State::kEnding && !writing_ && !reading_) {
      state_ = State::kFinishing;
      rpc_.StartFinish();
    }
  }
  FailInFlight(ClientClosed());
}

void RequestStream::SendIfFree() {
  if (!IsFree()) return;
  if (!to_retry_.empty() && Clock::now() >= retry_time_) {
    return SendAgain(*in_flight_.at(to_retry_.extract(to_retry_.begin()).value()));
  }
  const bool is_backing_off = !to_retry_.empty() && state_ == State::kUnconnected;
  if (!awaiting_wake_ && !is_backing_off) SendFromQueue();
}

void RequestStream::SendFromQueue() {
  cancellations_.clear();
  std::unique_ptr<RequestBundle> bundle = queue_.Take(rpc_, cancellations_);
  if (bundle == nullptr && cancellations_.empty()) {
    awaiting_wake_ = true;
    return;
  }
  for (const uint64_t id : cancellations_) {
    if (PendingRequest* entry = Find(id)) entry->is_cancelled = true;
    EncodeCancellation(id, message_);
  }
  // PackedCalls can be encoded again for a retry, so a bundle that has nothing else need not keep
  // its message, and uses this thread's buffer, which is in the cache.
  const bool keeps_message = bundle != nullptr && !bundle->message->empty();
  std::string& message = keeps_message ? *bundle->message : message_;
  for (size_t i = 0; bundle != nullptr && i < bundle->entries.size(); ++i) {
    if (PackedCalls* packed = bundle->entries[i].packed.get())
      packed->Encode(bundle->IdOf(i), message);
  }
  keeps_message ? rpc_.StartWrite(bundle->message) : rpc_.StartWrite(message_);
  writing_for_queue_ = true;
  NoteWrite();
  if (bundle == nullptr) return;
  bundle->unanswered = bundle->entries.size();
  const uint64_t sequence = bundle->sequence;
  in_flight_.emplace(sequence, std::move(bundle));
}

void RequestStream::SendAgain(RequestBundle& bundle) {
  for (size_t i = 0; i < bundle.entries.size(); ++i) {
    PendingRequest& entry = bundle.entries[i];
    if (entry.state != PendingRequest::State::kAwaitingRetry) continue;
    entry.state = PendingRequest::State::kSent;
    if (entry.packed != nullptr) entry.packed->Encode(bundle.IdOf(i), message_);
    message_.append(*bundle.message, entry.encoded_start, entry.encoded_end - entry.encoded_start);
  }
  rpc_.StartWrite(message_);
  NoteWrite();
}

void RequestStream::NoteWrite() {
  writing_ = true;
  if (state_ == State::kUnconnected) {
    state_ = State::kOpen;
    reading_ = true;
    rpc_.StartRead();
  }
}

void RequestStream::Handle(BidiRpc::Event event) {
  switch (event.operation) {
    case BidiRpc::Operation::kWake:
      awaiting_wake_ = false;
      queue_.Woken();
      break;
    case BidiRpc::Operation::kStop:
      stopping_ = true;
      Abort(ClientClosed());
      break;
    case BidiRpc::Operation::kWrite:
      writing_ = false;
      if (std::exchange(writing_for_queue_, false)) queue_.Written();
      if (!event.ok) state_ = State::kEnding;
      break;
    case BidiRpc::Operation::kRead:
      if (!event.ok) {
        reading_ = false;
        state_ = State::kEnding;
        break;
      }
      rpc_.StartRead();
      retrier_.NoteContact();
      if (!SplitReplies(rpc_.message(), replies_)) Abort(MalformedReply());
      for (const StreamedReply& reply : replies_) {
        if (!Deliver(reply)) Abort(MalformedReply());
      }
      queue_.Return(returns_);
      break;
    case BidiRpc::Operation::kFinish:
      state_ = State::kUnconnected;
      abort_cause_.Update(rpc_.status());
      abort_cause_.Update(absl::UnavailableError("the server ended the stream"));
      FailInFlight(std::exchange(abort_cause_, absl::OkStatus()));
      break;
    case BidiRpc::Operation::kTimeout:
      break;
  }
}

void RequestStream::Abort(absl::Status cause) {
  abort_cause_.Update(std::move(cause));
  rpc_.Cancel();
}

PendingRequest* RequestStream::Find(uint64_t id) {
  const auto found = in_flight_.find(RequestBundle::SequenceOf(id));
  if (found == in_flight_.end()) return nullptr;
  std::vector<PendingRequest>& entries = found->second->entries;
  return RequestBundle::EntryOf(id) < entries.size() ? &entries[RequestBundle::EntryOf(id)]
                                                     : nullptr;
}

bool RequestStream::Deliver(const StreamedReply& reply) {
  const auto found = in_flight_.find(RequestBundle::SequenceOf(reply.id));
  if (found == in_flight_.end()) return false;
  RequestBundle& bundle = *found->second;
  const size_t index = RequestBundle::EntryOf(reply.id);
  if (index >= bundle.entries.size()) return false;
  PendingRequest& entry = bundle.entries[index];
  if (entry.state != PendingRequest::State::kSent) return false;

  if (entry.parts != nullptr) {
    answer_ = std::move(entry.parts);
  } else {
    MakeExclusive(answer_);
    answer_->Clear();
  }
  const absl::StatusOr<bool> more = DecodePart(reply.bytes, *answer_);
  if (!more.ok()) {
    Fail(bundle, entry, more.status());
  } else if (*more) {
    entry.parts = std::move(answer_);
    return true;
  } else {
    const size_t calls = entry.packed != nullptr ? entry.packed->call_count() : entry.call_count;
    Finish(bundle, entry, ResultAccess::Make(answer_, calls));
  }
  DropAnswerIfWasteful();

  if (bundle.unanswered == 0) {
    returns_.bundles.push_back(std::move(found->second));
    in_flight_.erase(found);
  }
  return true;
}

// The memory of a large result is kept while large ones follow, since faulting in new pages would
// take them longer than the network does.
void RequestStream::DropAnswerIfWasteful() {
  constexpr size_t kMaxSmallRows = size_t{1} << 16;
  constexpr size_t kMaxKeptBytes = size_t{64} << 20;
  const bool was_large = std::exchange(last_was_large_, answer_->item_count() > kMaxSmallRows);
  if (last_was_large_ ? answer_->bytes() > kMaxKeptBytes : was_large) answer_ = nullptr;
}

void RequestStream::Fail(RequestBundle& bundle, PendingRequest& entry, const absl::Status& error) {
  entry.parts = nullptr;
  if (entry.is_cancelled && IsRetryable(error)) {
    return Finish(bundle, entry, absl::CancelledError("the request was cancelled"));
  }
  const std::optional<Clock::duration> pause = retrier_.PauseAfter(error, ++entry.failures);
  if (!pause) return Finish(bundle, entry, error);
  entry.state = PendingRequest::State::kAwaitingRetry;
  if (to_retry_.empty()) retry_time_ = Clock::now() + *pause;
  to_retry_.insert(bundle.sequence);
}

void RequestStream::Finish(RequestBundle& bundle, PendingRequest& entry,
                           const absl::StatusOr<Result>& result) {
  entry.state = PendingRequest::State::kAnswered;
  --bundle.unanswered;
  returns_.bytes += entry.bytes;
  if (entry.packed != nullptr && entry.packed->call_count() > 1 && state_ != State::kUnconnected &&
      MayBeOneCallsFault(result.status())) {
    // Halving finds the call at fault, and gets the others their answers.
    std::unique_ptr<PackedCalls> rest = entry.packed->Split();
    queue_.Resubmit(entry.prepared, std::move(entry.packed));
    queue_.Resubmit(entry.prepared, std::move(rest));
    return;
  }
  Complete(entry, result);
  if (entry.packed != nullptr) {
    returns_.packed_entries.push_back(
        {.prepared = std::move(entry.prepared), .packed = std::move(entry.packed)});
  }
}

// Fails every unanswered request. That includes those that await a retry, or each would wait out
// the outage in turn.
void RequestStream::FailInFlight(const absl::Status& error) {
  to_retry_.clear();
  for (auto bundle = in_flight_.begin(); bundle != in_flight_.end();) {
    for (PendingRequest& entry : bundle->second->entries) {
      if (entry.state != PendingRequest::State::kAnswered) Fail(*bundle->second, entry, error);
    }
    if (bundle->second->unanswered > 0) {
      ++bundle;
    } else {
      returns_.bundles.push_back(std::move(bundle->second));
      in_flight_.erase(bundle++);
    }
  }
  queue_.Return(returns_);
}

}  // namespace gpuagg::internal
