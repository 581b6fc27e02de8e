#pragma once

#include <atomic>
#include <optional>

#include "absl/status/status.h"
#include "client/cpp/src/waiter.h"
#include "gpuagg/client.h"

namespace gpuagg::internal {

// Decides, for all the calls of one client, whether and when to try again. Thread-safe.
class Retrier {
 public:
  explicit Retrier(const ClientOptions& options) : options_(options.retry), waiter_(options) {}

  // The server has answered, so a connection that fails from now on is worth waiting for.
  void NoteContact() { has_contact_.store(true, std::memory_order_relaxed); }

  // How long to pause before a call's next attempt, or nullopt if there is to be none.
  std::optional<Clock::duration> PauseAfter(const absl::Status& error, int failures);

  // Calls `attempt`, which returns a StatusOr, until it succeeds or is not worth repeating.
  template <typename Attempt>
  auto Run(const Attempt& attempt) -> decltype(attempt()) {
    for (int failures = 1;; ++failures) {
      auto outcome = attempt();
      const std::optional<Clock::duration> pause = PauseAfter(outcome.status(), failures);
      if (!pause) return outcome;
      if (!Sleep(*pause)) return Interrupted();
    }
  }

 private:
  // Returns false if the caller interrupts the pause.
  bool Sleep(Clock::duration pause) const;

  const RetryOptions options_;
  const Waiter waiter_;
  std::atomic<bool> has_contact_ = false;
};

}  // namespace gpuagg::internal
