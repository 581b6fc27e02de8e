#include "client/cpp/src/waiter.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <stop_token>
#include <thread>

#include "absl/cleanup/cleanup.h"

namespace gpuagg::internal {

absl::Status Interrupted() { return absl::CancelledError("the call was interrupted"); }

bool Waiter::Await(Attempt attempt) const {
  const bool polls = is_interrupted_ != nullptr || wait_ != nullptr;
  while (!attempt(polls ? Deadline(Clock::now() + kPollInterval) : std::nullopt)) {
    if (IsInterrupted()) return false;
    if (const int event = wait_ != nullptr ? eventfd(0, EFD_CLOEXEC) : -1; event >= 0) {
      const absl::Cleanup closer = [event] { close(event); };
      return AwaitThroughCaller(attempt, event);
    }
  }
  return true;
}

// gRPC makes progress only while some thread waits in it, so a helper thread does while the
// caller sleeps in `wait_`. Most waits end within kPollInterval, and start no thread.
bool Waiter::AwaitThroughCaller(Attempt attempt, int event) const {
  std::atomic<bool> is_done = false;
  {
    const std::jthread helper([&](const std::stop_token& stop) {
      while (!is_done && !stop.stop_requested()) is_done = attempt(Clock::now() + kPollInterval);
      eventfd_write(event, 1);
    });
    while (!is_done && !wait_(event)) {
    }
  }
  return is_done;
}

}  // namespace gpuagg::internal
