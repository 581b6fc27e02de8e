#include "client/cpp/src/retrier.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include "client/cpp/src/errors.h"

namespace gpuagg::internal {

std::optional<Clock::duration> Retrier::PauseAfter(const absl::Status& error, int failures) {
  const bool is_unreachable = HasTag(error, ErrorTag::kUnreachable);
  const bool is_last_attempt = failures >= options_.max_attempts;
  if (!is_unreachable) NoteContact();
  if (is_unreachable && is_last_attempt) has_contact_ = false;
  if (is_last_attempt || !has_contact_ || !IsRetryable(error)) return std::nullopt;

  using Seconds = std::chrono::duration<double>;
  const Seconds longest = std::min<Seconds>(
      options_.first_backoff * std::exp2(std::min(failures - 1, 62)), options_.max_backoff);
  // Jitter, so that the clients of a restarted server do not all come back at once.
  thread_local std::minstd_rand random(std::random_device{}());
  const double share = std::uniform_real_distribution(0.5, 1.0)(random);
  return std::chrono::duration_cast<Clock::duration>(longest * share);
}

bool Retrier::Sleep(Clock::duration pause) const {
  const Clock::time_point end = Clock::now() + pause;
  const bool has_slept = waiter_.Await([end](Deadline deadline) {
    std::this_thread::sleep_until(std::min(end, deadline.value_or(end)));
    return Clock::now() >= end;
  });
  return has_slept && !waiter_.IsInterrupted();
}

}  // namespace gpuagg::internal
