#include "server/frontend/wire/large_requests.h"

#include <algorithm>
#include <chrono>

#include "server/result/accumulator.h"

namespace gpuagg::engine {
namespace {

// Looking for expired requests takes as long as the lines are.
constexpr std::chrono::milliseconds kLeastTimeBetweenSweeps{10};

}  // namespace

void LargeRequests::Add(StreamRequest& request) {
  const absl::MutexLock lock(&mutex_);
  unfinished_.emplace(request.id, &request);
  Enter(riding_, request);
}

void LargeRequests::Enter(Lane& lane, StreamRequest& request) {
  if (lane.taken < lane.places) return Start(lane, request);
  request.run.ReleaseScratch();
  lane.waiting.push_back(&request);
  if (request.deadline && (!next_deadline_ || *request.deadline < *next_deadline_)) {
    next_deadline_ = request.deadline;
    listener_(nullptr);
  }
}

void LargeRequests::Start(Lane& lane, StreamRequest& request) {
  const bool is_only = places_.empty();
  ++lane.taken;
  places_[&request] = &lane;
  absl::Status status = workers_.Run([this, &request] { Work(request); }, /*is_urgent=*/is_only);
  if (status.ok()) return;
  request.refusal = std::move(status);
  Finish(request);
}

void LargeRequests::Leave(StreamRequest& request) {
  const auto place = places_.extract(&request);
  if (place.empty()) return;
  Lane& lane = *place.mapped();
  --lane.taken;
  if (lane.waiting.empty()) return;
  StreamRequest& next = *lane.waiting.front();
  lane.waiting.pop_front();
  Start(lane, next);
}

void LargeRequests::Work(StreamRequest& request) {
  {
    Accumulator accumulator;
    request.run.Finish(accumulator, [&] { return TryToRunAlone(request); });
  }
  request.run.NoteGroupsFreed();
  const absl::MutexLock lock(&mutex_);
  if (request.run.is_done()) return Finish(request);
  Leave(request);
  request.refusal = request.Interruption();
  request.refusal.ok() ? Enter(alone_, request) : Finish(request);
}

bool LargeRequests::TryToRunAlone(StreamRequest& request) {
  const absl::MutexLock lock(&mutex_);
  if (places_.at(&request) == &alone_) return true;
  if (alone_.taken == alone_.places) return false;
  Leave(request);
  ++alone_.taken;
  places_[&request] = &alone_;
  return true;
}

void LargeRequests::Finish(StreamRequest& request) {
  unfinished_.erase({request.id, &request});
  listener_(&request);
}

void LargeRequests::NoteSent(StreamRequest& request) {
  const absl::MutexLock lock(&mutex_);
  Leave(request);
}

void LargeRequests::Cancel(std::span<const uint64_t> ids) {
  const absl::MutexLock lock(&mutex_);
  bool has_news = false;
  for (const uint64_t id : ids) {
    for (auto entry = unfinished_.lower_bound({id, nullptr});
         entry != unfinished_.end() && entry->first == id; entry = unfinished_.erase(entry)) {
      entry->second->is_cancelled = true;
      has_news = true;
    }
  }
  if (has_news) EndInterrupted();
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
  for (Lane* lane : {&riding_, &alone_}) {
    std::erase_if(lane->waiting, [&](StreamRequest* request) {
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
