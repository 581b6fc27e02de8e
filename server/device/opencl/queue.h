#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/device/opencl/opencl.h"

namespace gpuagg::engine {

struct Command {
  enum class Kind : uint8_t {
    kWrite,
    kClear,
    kKernel,
    kSpecialKernel,
    kRead,
    kPoolWrite,
    kMap,
    kUnmap
  };

  Kind kind;
  // On the device's clock, in nanoseconds.
  cl_ulong start = 0;
  cl_ulong end = 0;

  bool is_kernel() const { return kind == Kind::kKernel || kind == Kind::kSpecialKernel; }
};

// An in-order queue that keeps each command's event. A command can fail after it was enqueued, and
// those behind it may still run, so only their events show that a launch can be trusted.
class Queue {
 public:
  explicit Queue(cl::CommandQueue queue) : queue_(std::move(queue)) {}

  const cl::CommandQueue* operator->() const { return &queue_; }

  // The event to pass when enqueueing a command of this kind.
  cl::Event* Record(Command::Kind kind);

  // Waits for the recorded commands, and fails unless all completed. Returns them with the times of
  // the kernels or of all, until the next call.
  absl::StatusOr<std::span<const Command>> Settle(bool times_all);

 private:
  cl::CommandQueue queue_;
  std::vector<cl::Event> events_;
  std::vector<Command> commands_;
};

}  // namespace gpuagg::engine
