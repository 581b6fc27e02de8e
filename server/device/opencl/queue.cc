#include "server/device/opencl/queue.h"

#include "absl/cleanup/cleanup.h"
#include "server/base/status.h"

namespace gpuagg::engine {

cl::Event* Queue::Record(Command::Kind kind) {
  if (events_.empty()) commands_.clear();
  commands_.push_back({kind});
  return &events_.emplace_back();
}

absl::StatusOr<std::span<const Command>> Queue::Settle(bool times_all) {
  const absl::Cleanup forget = [this] { events_.clear(); };
  RETURN_IF_ERROR(Check(cl::WaitForEvents(events_), "clWaitForEvents"));
  for (size_t i = 0; i < commands_.size(); ++i) {
    Command& command = commands_[i];
    if (!times_all && !command.is_kernel()) continue;
    RETURN_IF_ERROR(Check(events_[i].getProfilingInfo(CL_PROFILING_COMMAND_START, &command.start),
                          "clGetEventProfilingInfo"));
    RETURN_IF_ERROR(Check(events_[i].getProfilingInfo(CL_PROFILING_COMMAND_END, &command.end),
                          "clGetEventProfilingInfo"));
  }
  return std::span<const Command>(commands_);
}

}  // namespace gpuagg::engine
