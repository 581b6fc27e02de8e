#include "server/engine/open_sessions.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace gpuagg::engine {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(250);
// Replaces the stall time under pressure, which is while others wait for room or are refused it.
constexpr std::chrono::seconds kUnreadTimeUnderPressure{2};
// A session that sends nothing is aborted only under pressure: its rows may come from a slow query.
constexpr std::chrono::seconds kSilentTimeUnderPressure{10};
// A stream that has idled for less is just between two messages.
constexpr std::chrono::milliseconds kLeastIdleTime{500};
// When a session is refused for their number, one idle stream is aborted for this many allowed.
constexpr size_t kSessionsPerIdleStreamAborted = 16;

absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

}  // namespace

OpenSessions::OpenSessions(size_t limit, absl::Duration stall_time, const RequestQueue& queue,
                           const WorkingMemory& memory)
    : limit_(limit),
      stall_time_(absl::ToChronoNanoseconds(stall_time)),
      queue_(queue),
      memory_(memory),
      watcher_([this] { Watch(); }) {}

OpenSessions::~OpenSessions() {
  stops_watching_.Notify();
  watcher_.join();
}

absl::Status OpenSessions::Add(Transport& transport) {
  const absl::MutexLock lock(&mutex_);
  if (is_closed_) return ShuttingDown();
  if (count_ == limit_) {
    AbortIdlest(limit_ / kSessionsPerIdleStreamAborted + 1);
    return WithSqlState(
        Busy(absl::StrCat("the server has ", limit_, " calls under way, which is its limit")),
        sql_state::kTooManyConnections);
  }
  transports_.insert(&transport);
  ++count_;
  ++work_;
  return absl::OkStatus();
}

void OpenSessions::Remove(Transport& transport) {
  const absl::MutexLock lock(&mutex_);
  count_ -= transports_.erase(&transport);
}

absl::Status OpenSessions::BeginWork() {
  const absl::MutexLock lock(&mutex_);
  if (is_closed_) return ShuttingDown();
  ++work_;
  return absl::OkStatus();
}

void OpenSessions::EndWork(size_t count) {
  const absl::MutexLock lock(&mutex_);
  work_ -= count;
}

void OpenSessions::Close() {
  const absl::MutexLock lock(&mutex_);
  is_closed_ = true;
}

bool OpenSessions::Drain(absl::Duration time) {
  const auto has_no_work = [this] {
    mutex_.AssertReaderHeld();
    return work_ == 0;
  };
  const absl::MutexLock lock(&mutex_);
  const bool is_in_time = mutex_.AwaitWithTimeout(absl::Condition(&has_no_work), time);
  for (Transport* transport : transports_) transport->Abort(ShuttingDown());
  return is_in_time;
}

void OpenSessions::Watch() {
  uint64_t refusals = 0;
  while (!stops_watching_.WaitForNotificationWithTimeout(kTick)) {
    const absl::MutexLock lock(&mutex_);
    if (needs_memory_.exchange(false)) {
      for (Transport* transport : transports_) transport->Abort(OutOfMemory());
    }
    const uint64_t earlier = std::exchange(refusals, queue_.refusals() + memory_.refusals());
    AbortStalled(refusals != earlier || queue_.has_waiters() || count_ == limit_);
  }
}

void OpenSessions::AbortStalled(bool is_under_pressure) {
  const Clock::time_point now = Clock::now();
  const auto at_most = [&](Clock::duration time) { return std::min(stall_time_, time); };
  const Clock::duration unread =
      is_under_pressure ? at_most(kUnreadTimeUnderPressure) : stall_time_;
  const Clock::duration silent = at_most(kSilentTimeUnderPressure);
  const auto error = [](const char* fault, Clock::duration time) {
    return absl::UnavailableError(fault + absl::FormatDuration(absl::FromChrono(time)));
  };
  for (Transport* transport : transports_) {
    if (transport->writing.ElapsedAt(now) > unread) {
      transport->Abort(error("the client has not read its replies for ", unread));
    } else if (is_under_pressure && transport->reading.ElapsedAt(now) > silent) {
      transport->Abort(
          error("the server is short of room, and the client has sent nothing for ", silent));
    }
  }
}

// The client of an idle stream can open another, and loses nothing.
void OpenSessions::AbortIdlest(size_t count) {
  const Clock::time_point now = Clock::now();
  std::vector<std::pair<Clock::duration, Transport*>> idle;
  for (Transport* transport : transports_) {
    const Clock::duration time = transport->idling.ElapsedAt(now);
    if (time > kLeastIdleTime) idle.emplace_back(time, transport);
  }
  std::ranges::sort(idle, std::greater());
  idle.resize(std::min(count, idle.size()));
  for (const auto& [time, transport] : idle) {
    transport->Abort(
        absl::UnavailableError("the stream was idle, and the server needed its place"));
  }
}

}  // namespace gpuagg::engine
