#pragma once

#include <atomic>

namespace gpuagg::engine::table {

// Settles who comes first to the rows of a table with `order_by`: a request whose answer depends on
// their numbers, or a merge that would change those. After such a request only a put may move the
// rows, so that two requests with no put between them never disagree. Thread-safe.
class RowNumbers {
 public:
  // For a request. Returns false if a merge came first: the catalog then has a later version.
  [[nodiscard]] bool Fix() { return Become(State::kFixed); }
  // For a merge, which must then publish its version. Returns false if a request came first.
  [[nodiscard]] bool Retire() { return Become(State::kRetired); }

 private:
  enum class State { kUnread, kFixed, kRetired };

  bool Become(State wanted) {
    State state = state_;
    if (state == State::kUnread && state_.compare_exchange_strong(state, wanted)) return true;
    return state == wanted;
  }

  std::atomic<State> state_ = State::kUnread;
};

}  // namespace gpuagg::engine::table
