#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <string>
#include <utility>

#include "tests/client/cpp/results.h"

namespace gpuagg::test {

// A callback that appends its result's text, so that a second completion shows.
inline Callback Into(std::string& text) {
  return [&text](const absl::StatusOr<Result>& result) { text += Text(result); };
}

// A callback that keeps its result alive, so that two calls share an `Execution` only if they
// shared a request.
inline Callback Keep(absl::StatusOr<Result>& kept) {
  return [&kept](const absl::StatusOr<Result>& result) { kept = result; };
}

inline bool SharedARequest(const absl::StatusOr<Result>& a, const absl::StatusOr<Result>& b) {
  return a.ok() && b.ok() && &a->execution() == &b->execution();
}

// Stops the server's process, and returns once it can answer nothing.
inline void Freeze(const ServerProcess& server) {
  ASSERT_EQ(kill(server.pid(), SIGSTOP), 0);
  siginfo_t info;
  ASSERT_EQ(waitid(P_PID, server.pid(), &info, WSTOPPED), 0);
}

// Keeps a client's only stream busy, so that calls gather until this is destroyed.
class StreamBlocker {
 public:
  explicit StreamBlocker(Client& client) {
    std::promise<void> entered;
    const std::future<void> has_entered = entered.get_future();
    client.Submit({.sql = "select count(*) from t", .row_count = 1},
                  [entered = std::move(entered),
                   released = release_.get_future()](const auto& /*result*/) mutable {
                    entered.set_value();
                    released.wait();
                  });
    has_entered.wait();
  }
  ~StreamBlocker() { release_.set_value(); }

 private:
  std::promise<void> release_;
};

}  // namespace gpuagg::test
