#include "server/engine/stream/large_requests.h"

#include <algorithm>
#include <chrono>

#include "server/result/accumulator.h"

namespace gpuagg::engine {
namespace {

// A sweep for expired requests visits every request that waits.
constexpr std::chrono::milliseconds kLeastTimeBetweenSweeps{10};

}  // namespace

void LargeRequests::Add(StreamRequest& request) {
  const absl::MutexLock lock(&mutex_);
  unfinished_.emplace(request.id, &request);
  StartOrWait(request.is_cheap && shared_.taken == shared_.limit ? cheap_ : shared_, request);
}

void LargeRequests::StartOrWait(Permits& permits, StreamRequest& request) {
  if (permits.taken < permits.limit) return Start(permits, request);
  request.run.ReleaseScratch();
  permits.waiting.push_back(&request);
  if (request.deadline && (!next_deadline_ || *request.deadline < *next_deadline_)) {
    next_deadline_ = request.deadline;
    listener_(nullptr);
  }
}

void LargeRequests::Start(Permits& permits, StreamRequest& request) {
  const bool is_only = holders_.empty();
  ++permits.taken;
  holders_[&request] = &permits;
  absl::Status status = workers_.Run([this, &request] { Work(request); }, /*is_urgent=*/is_only);
  if (status.ok()) return;
  request.refusal = std::move(status);
  Finish(request);
}

void LargeRequests::ReleasePermit(StreamRequest& request) {
  const auto holder = holders_.extract(&request);
  if (holder.empty()) return;
  Permits& permits = *holder.mapped();
  --permits.taken;
  if (permits.waiting.empty()) return;
  StreamRequest& next = *permits.waiting.front();
  permits.waiting.pop_front();
  Start(permits, next);
}

void LargeRequests::Work(StreamRequest& request) {
  {
    const PartSink sink = [this, &request](ResultPart& part) { return QueuePart(request, part); };
    Accumulator accumulator;
    request.run.Finish(
        accumulator, [&] { return TryToRunAlone(request); },
        request.streams_result ? &sink : nullptr);
  }
  request.run.NoteGroupsFreed();
  const absl::MutexLock lock(&mutex_);
  if (request.run.is_done()) return Finish(request);
  ReleasePermit(request);
  request.refusal = request.Interruption();
  request.refusal.ok() ? StartOrWait(PermitsToRunAlone(request), request) : Finish(request);
}

absl::Status LargeRequests::QueuePart(StreamRequest& request, ResultPart& part) {
  if (request.parts == nullptr) {
    request.parts = std::make_unique<PartQueue>(limits_.max_result_bytes, request.run.claim(),
                                                request.builder.query().interruption);
  }
  RETURN_IF_ERROR(request.parts->Push(part));
  part_listener_(request);
  return absl::OkStatus();
}

bool LargeRequests::TryToRunAlone(StreamRequest& request) {
  const absl::MutexLock lock(&mutex_);
  Permits& permits = PermitsToRunAlone(request);
  if (holders_.at(&request) == &permits) return true;
  if (permits.taken == permits.limit) return false;
  ReleasePermit(request);
  ++permits.taken;
  holders_[&request] = &permits;
  return true;
}

void LargeRequests::Finish(StreamRequest& request) {
  unfinished_.erase({request.id, &request});
  listener_(&request);
}

void LargeRequests::NoteSent(StreamRequest& request) {
  const absl::MutexLock lock(&mutex_);
  ReleasePermit(request);
}

void LargeRequests::Cancel(std::span<const uint64_t> ids) {
  const absl::MutexLock lock(&mutex_);
  bool has_cancelled = false;
  for (const uint64_t id : ids) {
    for (auto entry = unfinished_.lower_bound({id, nullptr});
         entry != unfinished_.end() && entry->first == id; entry = unfinished_.erase(entry)) {
      entry->second->is_cancelled = true;
      has_cancelled = true;
    }
  }
  if (has_cancelled) EndInterrupted();
}

std::optional<Clock::time_point> LargeRequests::next_deadline() const {
  const absl::MutexLock lock(&mutex_);
  return next_deadline_;
}

void LargeRequests::Expire() {
  const absl::MutexLock lock(&mutex_);
  if (next_deadline_ && Clock::now() >= *next_deadline_) EndInterrupted();
}

void LargeRequests::EndInterrupted() {
  Clock::time_point earliest = Clock::time_point::max();
  for (Permits* permits : {&shared_, &dedicated_, &cheap_}) {
    std::erase_if(permits->waiting, [&](StreamRequest* request) {
      mutex_.AssertHeld();
      request->refusal = request->Interruption();
      if (request->refusal.ok()) {
        earliest = std::min(earliest, request->deadline.value_or(earliest));
        return false;
      }
      Finish(*request);
      return true;
    });
  }
  next_deadline_.reset();
  if (earliest < Clock::time_point::max()) {
    next_deadline_ = std::max(earliest, Clock::now() + kLeastTimeBetweenSweeps);
  }
}

}  // namespace gpuagg::engine
