#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "gpuagg/client.h"

namespace gpuagg::internal {

using Clock = std::chrono::steady_clock;
using Deadline = std::optional<Clock::time_point>;

absl::Status Interrupted();

// Blocks a caller's thread in the way that `ClientOptions::is_interrupted` and `wait` ask for.
class Waiter {
 public:
  static constexpr std::chrono::milliseconds kPollInterval{20};

  // Blocks until something has happened or the deadline has passed, and returns whether it
  // has happened.
  using Attempt = absl::FunctionRef<bool(Deadline)>;

  explicit Waiter(const ClientOptions& options)
      : is_interrupted_(options.is_interrupted), wait_(options.wait) {}

  // Repeats `attempt` until it succeeds, perhaps on another thread. Returns false if the caller has
  // interrupted it first.
  bool Await(Attempt attempt) const;

  bool IsInterrupted() const { return is_interrupted_ != nullptr && is_interrupted_(); }

 private:
  bool AwaitThroughCaller(Attempt attempt, int event) const;

  const std::function<bool()> is_interrupted_;
  const std::function<bool(int)> wait_;
};

}  // namespace gpuagg::internal
