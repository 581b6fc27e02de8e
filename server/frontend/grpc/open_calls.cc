#include "server/frontend/grpc/open_calls.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(250);
// In place of the stall time, while others are waiting for memory or are refused it.
constexpr std::chrono::seconds kPatienceWhenShort{2};
// Only then is a scan or a put ended for sending nothing. Its rows may come from a slow query.
constexpr std::chrono::seconds kSilenceWhenShort{10};
// A megabyte a second.
constexpr std::chrono::microseconds kSlowestByte{1};
// A stream that has idled for less is between two messages.
constexpr std::chrono::milliseconds kLeastIdleTime{500};
// When a call is refused for their number, up to this share of the limit is freed.
constexpr size_t kCallsPerIdleStreamEnded = 16;

}  // namespace

OpenCalls::Call::Call(OpenCalls& calls, std::function<void(const absl::Status&)> end)
    : calls_(calls), end_(std::move(end)) {
  const size_t limit = calls.engine_.limits.max_streams;
  const absl::MutexLock lock(&calls.mutex_);
  calls.calls_.insert(this);
  if (calls.engine_.streams < limit) {
    ++calls.engine_.streams;
    return;
  }
  admission_ = Busy(absl::StrCat("the server has ", limit, " calls under way, which is its limit"));
  calls.EndIdlest(limit / kCallsPerIdleStreamEnded + 1);
}

OpenCalls::Call::~Call() {
  const absl::MutexLock lock(&calls_.mutex_);
  calls_.calls_.erase(this);
  if (admission_.ok()) --calls_.engine_.streams;
}

void OpenCalls::Call::StartWriting(size_t bytes) { writing.Start(bytes * kSlowestByte); }

OpenCalls::OpenCalls(Engine& engine, absl::Duration stall_time)
    : engine_(engine),
      stall_time_(absl::ToChronoNanoseconds(stall_time)),
      watcher_([this] { Watch(); }) {}

OpenCalls::~OpenCalls() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
    wake_.Signal();
  }
  watcher_.join();
}

void OpenCalls::EndAll(const absl::Status& status) {
  const absl::MutexLock lock(&mutex_);
  for (const Call* call : calls_) call->end_(status);
}

void OpenCalls::Watch() {
  uint64_t refusals = 0;
  const absl::MutexLock lock(&mutex_);
  while (!is_stopping_) {
    wake_.WaitWithTimeout(&mutex_, kTick);
    const uint64_t earlier =
        std::exchange(refusals, engine_.queue.refusals() + engine_.working_memory.refusals());
    const bool is_short = refusals != earlier || engine_.queue.has_waiters() ||
                          engine_.streams == engine_.limits.max_streams;
    EndStalled(is_short);
  }
}

void OpenCalls::EndStalled(bool is_short) {
  const Clock::time_point now = Clock::now();
  const Clock::duration deafness =
      is_short ? std::min<Clock::duration>(stall_time_, kPatienceWhenShort) : stall_time_;
  const Clock::duration silence = std::min<Clock::duration>(stall_time_, kSilenceWhenShort);
  const auto end = [](const Call& call, const char* fault, Clock::duration time) {
    call.end_(
        absl::UnavailableError(absl::StrCat(fault, absl::FormatDuration(absl::FromChrono(time)))));
  };
  for (const Call* call : calls_) {
    if (call->writing.ElapsedAt(now) > deafness) {
      end(*call, "the client has not read its replies for ", deafness);
    } else if (is_short && call->reading.ElapsedAt(now) > silence) {
      end(*call, "the server is short of room, and the client has sent nothing for ", silence);
    }
  }
}

void OpenCalls::EndIdlest(size_t count) {
  const Clock::time_point now = Clock::now();
  std::vector<std::pair<Clock::duration, const Call*>> idle;
  for (const Call* call : calls_) {
    const Clock::duration time = call->idling.ElapsedAt(now);
    if (time > kLeastIdleTime) idle.emplace_back(time, call);
  }
  std::ranges::sort(idle, std::greater());
  idle.resize(std::min(count, idle.size()));
  for (const auto& [time, call] : idle) {
    call->end_(absl::UnavailableError("the stream was idle, and the server needed its place"));
  }
}

}  // namespace gpuagg::engine
