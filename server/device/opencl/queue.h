#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "server/device/opencl/opencl.h"

namespace gpuagg::engine {

struct Command {
  const char* name;  // as --trace shows it
  bool is_kernel = false;
  // On the device's clock, in nanoseconds.
  cl_ulong start = 0;
  cl_ulong end = 0;
};

// An in-order queue that keeps each command's event. A command can fail after it was enqueued, and
// those behind it may still run, so no result can be trusted until Wait() has succeeded.
class Queue {
 public:
  static absl::StatusOr<Queue> Make(const cl::Context& context, const cl::Device& device);

  const cl::CommandQueue* operator->() const { return &queue_; }

  // These enqueue a command and return at once.
  absl::Status Write(const char* name, const cl::Buffer& to, size_t offset, size_t bytes,
                     const void* from);
  absl::Status Copy(const cl::Buffer& from, const cl::Buffer& to, size_t to_offset, size_t bytes);
  absl::Status Clear(const cl::Buffer& buffer, size_t offset, size_t bytes);
  absl::Status Launch(const char* name, const cl::Kernel& kernel, size_t groups, size_t group_size);
  absl::Status Unmap(const cl::Buffer& buffer, char* host);

  // These return once the bytes are on the host.
  absl::Status Read(const cl::Buffer& from, size_t offset, size_t bytes, void* to);
  absl::StatusOr<char*> Map(const cl::Buffer& buffer, cl_map_flags flags, size_t bytes);

  // Waits for the commands since the last Wait(), and fails unless all completed. Until the next
  // command, finished() lists them, with the times of the kernels or, if `times_all`, of all.
  absl::Status Wait(bool times_all = false);
  std::span<const Command> finished() const { return commands_; }

 private:
  explicit Queue(cl::CommandQueue queue) : queue_(std::move(queue)) {}

  // Returns the event to pass when enqueueing the command.
  cl::Event* Record(Command command);

  cl::CommandQueue queue_;
  std::vector<cl::Event> events_;
  std::vector<Command> commands_;
};

}  // namespace gpuagg::engine
