#pragma once

#include <string>
#include <utility>
#include <vector>

#include "server/frontend/wire/service.h"

namespace gpuagg::engine {

// A client that sends serialized messages, keeps the replies, and cancels at its deadline.
class ScriptedTransport final : public WireTransport {
 public:
  explicit ScriptedTransport(const Limits& limits, std::vector<std::string> messages = {},
                             Clock::time_point deadline = Clock::time_point::max())
      : WireTransport(limits), messages_(std::move(messages)), deadline_(deadline) {}

  absl::Status Call(Engine& engine, Method method) {
    ASSIGN_OR_RETURN(const auto session, Session::Open(engine, *this));
    return Serve(method, Access::kReadWrite, *session, *this);
  }

  void AwaitMessage() override {}
  bool Write(std::string reply, bool /*is_last*/) override {
    replies.push_back(std::move(reply));
    return true;
  }
  absl::Status Interruption() const override {
    return Clock::now() < deadline_ ? absl::OkStatus() : absl::CancelledError("past the deadline");
  }
  void Abort(const absl::Status& /*status*/) override {}

  std::vector<std::string> replies;

 private:
  absl::StatusOr<bool> TakeMessage(std::string& message) override {
    if (next_ == messages_.size()) return false;
    message = messages_[next_++];
    return true;
  }

  const std::vector<std::string> messages_;
  size_t next_ = 0;
  const Clock::time_point deadline_;
};

}  // namespace gpuagg::engine
